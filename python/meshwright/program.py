"""A compiled program: its IR, its report, and running and checking it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _compiler, _devices, _patterns, _worker
from ._checks import check_type, to_int64
from .array import ShardedArray
from .errors import CheckError, MeshwrightWarning
from .picture import Picture, draw
from .report import Report
from .sharding import Mesh
from .signature import Port

Inputs: TypeAlias = Mapping[str, ArrayLike | ShardedArray]

# The stages after `mw-pipeline`. Each is also the text that runs it.
_LOWERINGS = ("mw-bufferize", "mw-lower-to-nccl", "mw-cpu-pipeline")
_DEFAULT_TIMEOUT = 600.0


@dataclass(frozen=True)
class Run:
    """The results of a run, and its costs on the device where each is largest."""

    results: tuple[ShardedArray, ...]
    bytes_sent: float
    calls: dict[str, int]
    peak_bytes: int


def _convert(value: ArrayLike | ShardedArray, port: Port) -> NDArray[Any]:
    """Floats may be rounded, as in JAX. Nothing else may change."""
    array = np.asarray(value)
    fits = len(array.shape) == len(port.shape) and all(
        expected in (None, actual) for expected, actual in zip(port.shape, array.shape, strict=True)
    )
    if not fits:
        raise ValueError(f"'{port.name}' must have the shape {port.shape}, not {array.shape}")
    is_float = port.dtype.kind not in "biu"
    if not np.can_cast(array.dtype, np.float64 if is_float else np.int64, "same_kind"):
        raise TypeError(f"'{port.name}' must hold {port.dtype}, not {array.dtype}")
    converted = array.astype(port.dtype, copy=False)
    if not is_float and not np.array_equal(converted, array):
        raise ValueError(f"'{port.name}' has values that {port.dtype} cannot hold")
    return converted


def _list_types(ports: tuple[Port, ...]) -> list[str]:
    return [f"{port.dtype}{list(port.shape)}" for port in ports]


def _check_timeout(timeout: float) -> float:
    if not timeout > 0:
        raise ValueError(f"the timeout must be a positive number of seconds, not {timeout}")
    return float(timeout)


class Program:
    """What `meshwright.compile` returns. Machine code is made at the first run."""

    def __init__(
        self, compiled: _compiler.Compiled, pipeline: Mapping[str, str], grad: bool
    ) -> None:
        self._compiled = compiled
        self._pipeline = pipeline
        self._grad = grad
        self._executable: _worker.Resident[int] | None = None
        self.mesh: Mesh = compiled.mesh
        self.arguments: tuple[Port, ...] = compiled.arguments
        self.results: tuple[Port, ...] = compiled.results
        self.stages: tuple[str, ...] = ("input", *compiled.passes, *_LOWERINGS)
        self._positions = {port.name: index for index, port in enumerate(self.arguments)}
        # The parameter of each result that is a gradient. A front end adds those it imports.
        params = [port.name for port in self.arguments if port.is_param and grad]
        self._gradients = dict(enumerate(params, start=1))

    def __getstate__(self) -> dict[str, Any]:
        # A copy makes its own machine code.
        return {**vars(self), "_executable": None}

    def __repr__(self) -> str:
        ports = [
            *(f"  {port}" for port in self.arguments),
            *(f"  -> {port}" for port in self.results),
        ]
        return "\n".join([f"Program on {self.mesh}", *ports])

    def ir(self, stage: str | None = None, *, locations: bool = False) -> str:
        """Returns the IR after one of `stages`. By default: one device's program, on tensors."""
        if stage in self._compiled.passes:
            return _worker.compiler.call(
                _compiler.print_after, self._compiled.annotated, self._pipeline, stage, locations
            )
        source, lowerings = self._compiled.partitioned, ""
        if stage == "input":
            source = self._compiled.annotated
        elif stage in _LOWERINGS:
            lowerings = ",".join(_LOWERINGS[: _LOWERINGS.index(stage) + 1])
        elif stage is not None:
            raise ValueError(f"there is no stage {stage!r}; choose from {', '.join(self.stages)}")
        return _worker.compiler.call(_compiler.transform, source, lowerings, locations)[0]

    @cached_property
    def report(self) -> Report:
        return Report(self._compiled.partitioned)

    def draw(self, *patterns: str) -> Picture:
        """Draws the tiles of the arguments and results that match, or of all."""
        ports = [*self.arguments, *self.results]
        names = [port.name for port in ports]
        tensors = {}
        for pattern in patterns or ["*"]:
            for index in _patterns.find(pattern, names, "argument or result"):
                port = ports[index]
                shape = [extent for extent in port.shape if extent is not None]
                if len(shape) < len(port.shape):
                    raise ValueError(f"cannot draw '{port.name}', whose shape is dynamic")
                tensors.update(port._list_parts(port.name, shape))
        return draw(tensors)

    def _load(self) -> _worker.Resident[int]:
        if not self._executable or self._executable.is_lost:
            self._executable = _worker.devices.call(_devices.load, self._compiled.partitioned)
        return self._executable

    def _bind(self, inputs: Inputs) -> dict[int, ArrayLike | ShardedArray]:
        if not isinstance(inputs, Mapping):
            raise TypeError(f"inputs are a dictionary by name, not a {type(inputs).__name__}")
        for name in inputs:
            if name not in self._positions:
                advice = _patterns.suggest(str(name), list(self._positions))
                raise TypeError(f"the program has no argument {name!r}; {advice}")
        return {self._positions[name]: value for name, value in inputs.items()}

    def _place(self, inputs: dict[int, _devices.Input]) -> dict[str, ShardedArray]:
        placed = _worker.devices.call(_devices.place, self._load(), inputs)
        ports = [self.arguments[index] for index in inputs]
        return {
            port.name: ShardedArray(array, port) for port, array in zip(ports, placed, strict=True)
        }

    def put(self, inputs: Inputs) -> dict[str, ShardedArray]:
        """Splits some arguments over the devices, to be used in many calls.

        An array that is sharded in another way is joined and split again.
        """
        bound = self._bind(inputs)
        return self._place(
            {index: _convert(bound[index], self.arguments[index]) for index in bound}
        )

    def random_inputs(self, seed: int = 0) -> dict[str, ShardedArray]:
        """Returns the arguments that `mw-run --seed` uses."""
        seed = to_int64(seed, "the seed", 0)
        return self._place(dict.fromkeys(range(len(self.arguments)), seed))

    def _run(self, bound: dict[int, ArrayLike | ShardedArray], timeout: float) -> Run:
        missing = [port.name for index, port in enumerate(self.arguments) if index not in bound]
        if missing:
            raise TypeError(f"missing argument(s): {', '.join(map(repr, missing))}")
        executable = self._load()
        inputs: list[_devices.Input] = []
        for index, port in enumerate(self.arguments):
            value = bound[index]
            inputs.append(
                value._resident if isinstance(value, ShardedArray) else _convert(value, port)
            )
        placed, traffic = _worker.devices.call(_devices.run, executable, inputs, timeout)
        results = tuple(map(ShardedArray, placed, self.results))
        return Run(results, traffic["bytes_sent"], traffic["calls"], traffic["peak_bytes"])

    def run(self, inputs: Inputs, *, timeout: float = _DEFAULT_TIMEOUT) -> Run:
        """Runs every device once. `timeout` limits a device's wait in one collective."""
        return self._run(self._bind(inputs), _check_timeout(timeout))

    def __call__(
        self, /, *args: ArrayLike | ShardedArray, **named: ArrayLike | ShardedArray
    ) -> Any:
        """Returns the result or a tuple of them; with `grad`, the loss and gradients by name."""
        bound = self._bind(named)
        if len(args) > len(self.arguments):
            raise TypeError(f"the program takes {len(self.arguments)} argument(s), not {len(args)}")
        for index, value in enumerate(args):
            if index in bound:
                raise TypeError(f"the argument '{self.arguments[index].name}' is given twice")
            bound[index] = value
        results = self._run(bound, _DEFAULT_TIMEOUT).results
        if self._grad:
            return results[0], {name: results[index] for index, name in self._gradients.items()}
        return results[0] if len(results) == 1 else results

    def _verify_reference(self, reference: "Program") -> None:
        check_type(reference, Program, "the reference")
        if reference._compiled.came_partitioned:
            raise ValueError(
                "the reference must be compiled from a program that is not partitioned"
            )
        for kind, own, theirs in (
            ("arguments", self.arguments, reference.arguments),
            ("results", self.results, reference.results),
        ):
            if _list_types(own) != _list_types(theirs):
                raise ValueError(
                    f"the reference has the {kind} {_list_types(theirs)}, but the program has "
                    f"{_list_types(own)}"
                )

    def check(
        self,
        inputs: Inputs | None = None,
        *,
        seed: int = 0,
        rtol: float | None = None,
        atol: float = 0.0,
        allow_nonfinite: bool = False,
        reference: "Program | None" = None,
        timeout: float = _DEFAULT_TIMEOUT,
    ) -> dict[str, str]:
        """Compares with the unsharded program, as `mw-run --check` does.

        Arguments that `inputs` lacks are random. Returns a verdict on each result, or raises
        `CheckError`, as it also does if NaN or infinities leave it nothing to compare.
        A program that came partitioned needs a `reference`, whose unsharded source it is
        compared with.
        """
        if not (atol >= 0 and (rtol is None or rtol >= 0)):
            raise ValueError(f"a tolerance must be at least 0, not rtol={rtol} and atol={atol}")
        seed = to_int64(seed, "the seed", 0)
        bound = self._bind({} if inputs is None else inputs)
        executable = self._load()
        arguments: list[_devices.Input] = [
            _convert(bound[index], port) if index in bound else seed
            for index, port in enumerate(self.arguments)
        ]
        timeout = _check_timeout(timeout)
        if reference is not None:
            self._verify_reference(reference)
        source = reference or self
        if source._compiled.came_partitioned:
            warnings.warn(
                "no value is checked, only that replicas agree: the program came partitioned; "
                "pass reference=meshwright.compile(unsharded)",
                MeshwrightWarning,
                stacklevel=2,
            )
            dtypes = [port.dtype for port in self.results]
            verdicts = _worker.devices.call(
                _devices.check_replicas, executable, arguments, timeout, dtypes
            )
        else:
            verdicts = _worker.devices.call(
                _devices.check,
                executable,
                _worker.devices.call(
                    _devices.load_unsharded, source._compiled.annotated, source._grad
                ),
                arguments,
                timeout,
                None if rtol is None else float(rtol),
                float(atol),
                bool(allow_nonfinite),
            )
        return self._conclude(verdicts, source._gradients)

    def _conclude(
        self, verdicts: list[tuple[bool, str]], gradients: Mapping[int, str]
    ) -> dict[str, str]:
        texts = {}
        for index, (port, (_, text)) in enumerate(zip(self.results, verdicts, strict=True)):
            suffix = f" [the gradient of '{gradients[index]}']" if index in gradients else ""
            texts[port.name] = text + suffix
        if all(passes for passes, _ in verdicts):
            return texts
        lines = [f"{name}: {text}" for name, text in texts.items()]
        if any(text.startswith("NOT CHECKED") for passes, text in verdicts if not passes):
            lines.append(
                "pass inputs on which every result has finite values (random ones lie in "
                "[-1, 1]), or allow_nonfinite=True to Program.check"
            )
        raise CheckError("\n".join(lines))
