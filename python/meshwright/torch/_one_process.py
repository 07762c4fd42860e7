"""`compile`: all devices of a plan, run in turn in this process."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, fx

from .._frameworks.arguments import Chunks
from ..compiler import Sharding
from ..errors import CheckError, RunError
from ..program import Program
from ..report import Report
from ..sharding import Mesh
from ..topology import Topology
from . import _collectives, _grid, _private, _state
from ._calls import Call
from ._capture import Capture, Request, capture
from ._collectives import Blocks
from ._comparison import compare
from ._graph import Evaluator, Value, draw_seed, make_dense
from ._planning import Plan, check_options
from ._progress import Progress
from ._rebuilding import Rebuilder
from ._sharder import Sharder
from ._step import Step
from ._transports import OneProcess
from ._watching import Settings

_MAX_VARIANTS = 32


class _Interpreter(fx.Interpreter):  # type: ignore[misc]
    def __init__(self, built: Rebuilder) -> None:
        super().__init__(built.root, graph=built.graph)
        self.extra_traceback, self._places = False, built.places

    def run_node(self, node: fx.Node) -> Any:
        try:
            return super().run_node(node)
        except (RuntimeError, IndexError, ValueError) as error:
            place = self._places.get(node)
            raise RunError(
                f"{place.line or place.module}: {error}" if place else str(error)
            ) from error


@dataclass
class _Variant:
    step: Step
    plan: Plan
    device: torch.device
    # The module's attributes that were no longer what they had been at first.
    changes: dict[str, str]

    @cached_property
    def _transport(self) -> OneProcess:
        return OneProcess(self.plan.program.mesh.size)

    @cached_property
    def _built(self) -> Rebuilder:
        built = Rebuilder(self.step, self.plan, self._transport, self.device)
        joined: list[list[Any]] = []
        for blocks, port in zip(built.results, self.plan.program.results, strict=True):
            dims = _grid.resolve_spec(port.sharding.mesh, port.sharding.spec, len(port.shape))
            whole = self.step.results[len(joined)].shape
            joined.append(_collectives.join_whole(self._transport, blocks, dims, whole))
        built.graph.output([[part.node for part in parts] for parts in joined])
        return built

    def run(self, seed: Tensor, tensors: Sequence[Tensor]) -> list[list[Tensor]]:
        """Returns each result as every device sees it once it is joined."""
        mesh, positions, blocks = self.plan.program.mesh, self._transport.positions, []
        for value, spec, tensor in zip(
            self.step.arguments, self.plan.argument_specs, tensors, strict=True
        ):
            parts, chunks = (
                [make_dense(tensor, value.order)] * mesh.size,
                self.step.chunks.get(value),
            )
            whole = Blocks(
                parts, [value.shape] * mesh.size, value.shape, value.dtype, value.order, chunks
            )
            split = _collectives.split_whole(
                whole, _grid.resolve_spec(mesh, spec, tensor.dim()), positions
            )
            if spec.unreduced:
                pending = _grid.resolve(mesh, spec.unreduced)
                split = _collectives.make_pending(split, pending, spec.combiner, positions)
            blocks += split.get_padded() if chunks else split.parts
        with torch.no_grad(), _private.without_autocast():
            results: list[list[Tensor]] = _Interpreter(self._built).run(seed, *blocks)
        return results


def _get_modes(module: torch.nn.Module) -> list[bool]:
    return [part.training for part in module.modules()]


def _get_trained(module: torch.nn.Module) -> list[str]:
    return [name for name, value in module.named_parameters() if value.requires_grad]


class ShardedModule:
    """What `compile` returns. It is called like the module, and returns whole tensors."""

    def __init__(self, module: torch.nn.Module, call: Call, grad: Any, sharder: Sharder) -> None:
        self._module, self._call, self._grad, self._sharder = module, call, grad, sharder
        self._modes, self._trained = _get_modes(module), _get_trained(module)
        if grad and not self._trained:
            raise ValueError("the module has no parameter that requires a gradient")
        tensors = _state.get_state(module) | call.tensors
        self._types = {name: Value.like(tensor) for name, tensor in tensors.items()}
        real = (tensor.device for tensor in tensors.values() if not tensor.is_meta)
        self._device = next(real, torch.device("cpu"))
        self._autocast = (
            self._device.type,
            torch.get_autocast_dtype(self._device.type),
            torch.is_autocast_enabled(self._device.type),
        )
        self._settings = Settings()
        # One for each way that the model's questions about its inputs have been answered.
        self._variants: list[_Variant] = []
        first = self._find_variant(call, draw_seed(peek=True))
        self.program: Program = first.plan.program
        self._versions = list(map(_private.get_version, first.step.capture.constants))

    @property
    def report(self) -> Report:
        return self.program.report

    def _compute_loss(self, output: Any) -> Tensor:
        loss = self._grad(output) if callable(self._grad) else getattr(output, "loss", output)
        if not torch.is_tensor(loss) or loss.numel() != 1:
            raise ValueError(
                "grad=True needs a module that returns a scalar, or something with a scalar "
                "`loss`; or pass as grad a function that computes one from the output"
            )
        return loss

    def _plan(self, captured: Capture) -> _Variant:
        step = self._sharder.make_step(captured, self._sharder.specs, is_distributed=False)
        specs: Sequence[Sharding] = [self._sharder.specs.get(name) for name in self._types]
        if self._variants:
            specs = self._variants[0].plan.argument_specs
        plan = self._sharder.planner.plan(step, specs, [None] * len(step.results), {})
        return _Variant(step, plan, self._device, self._settings.list_changes())

    def _find_variant(self, call: Call, seed: Tensor) -> _Variant:
        inputs = {name: self._types[name] for name in call.tensors}
        loss = self._compute_loss if self._grad else None
        fetch = call.tensors.__getitem__
        request = Request(self._module, self._module, call, self._device, seed, inputs, fetch, loss)
        changes = self._settings.list_changes()
        for variant in self._variants:
            if variant.changes == changes and variant.step.capture.holds_for(request):
                return variant
        with Progress(type(self._module).__name__) as progress:
            with torch.autocast(*self._autocast), self._settings.watching(self._module):
                captured = capture(request)
            progress.phase = "planning"
            self._variants.append(self._plan(captured))
        del self._variants[1:-_MAX_VARIANTS]
        return self._variants[-1]

    def _find_change(self) -> str | None:
        """Returns what the trace took for granted, and is no longer so."""
        module, captured = self._module, self._variants[0].step.capture
        if self._modes != _get_modes(module):
            return "the module has changed between train() and eval()"
        if captured.state.keys() != _state.get_state(module).keys():
            return "the module has other parameters, buffers or ties now"
        if self._grad and self._trained != _get_trained(module):
            return "other parameters require a gradient now"
        if name := captured.find_replaced(module):
            return f"'{name}' has been replaced, and is not a buffer"
        if self._versions != list(map(_private.get_version, captured.constants)):
            return "a tensor has changed that is neither a parameter, a buffer nor an argument"
        return None

    def _prepare(self, args: Any, kwargs: Any) -> tuple[_Variant, Tensor, list[Tensor]]:
        if change := self._find_change():
            raise ValueError(f"{change}; compile it again")
        call, first = Call(self._module.forward, args, kwargs), self._call
        if call.constants != first.constants or call.tensors.keys() != first.tensors.keys():
            raise TypeError(
                f"the module was compiled for the tensors {list(first.tensors)} and the constants "
                f"{first.constants}, not {list(call.tensors)} and {call.constants}"
            )
        given = _state.get_state(self._module) | call.tensors
        for name, value in self._types.items():
            if given[name].dtype != value.dtype:
                raise TypeError(f"'{name}' must hold {value.dtype}, not {given[name].dtype}")
            if given[name].shape != value.shape:
                raise ValueError(
                    f"'{name}' must have the shape {value.shape}, not {tuple(given[name].shape)}"
                )
            if given[name].is_meta:
                raise RunError(f"'{name}' is on the meta device, so there is only a report")
        variant = self._find_variant(call, seed := draw_seed(peek=True))
        captured = variant.step.capture
        if captured.is_random:
            draw_seed(peek=False)
        return (
            variant,
            seed,
            [given[name].detach() for name in (*captured.state, *captured.forward.inputs)],
        )

    def check(self, *args: Any, **kwargs: Any) -> dict[str, str]:
        """Compares every device's results with those of the unsharded graph on these arguments.

        Returns a verdict on each result, or raises `CheckError`.
        """
        variant, seed, tensors = self._prepare(args, kwargs)
        step, captured = variant.step, variant.step.capture
        if captured.is_random:
            raise CheckError("random numbers depend on the plan; compile the module after eval()")
        known = {
            value: tensor.detach for value, tensor in zip(step.arguments, tensors, strict=True)
        }
        with torch.no_grad(), _private.without_autocast():
            expected = list(map(Evaluator(known, seed).compute, captured.values))
        return compare(captured.describe_results(), variant.run(seed, tensors), expected)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Returns the output; with `grad`, the output and the gradients by name."""
        variant, seed, tensors = self._prepare(args, kwargs)
        captured, results = variant.step.capture, (parts[0] for parts in variant.run(seed, tensors))
        outputs, updates = captured.forward.name_results(results)
        gradients, later_updates = captured.backward.name_results(results)
        for name, value in (updates | later_updates).items():
            self._module.get_buffer(name).data.copy_(value)
        _state.set_attributes(self._module, captured.settings)
        output = captured.output.make(list(map(outputs.get, captured.output.names)))
        # As in PyTorch, a parameter that the loss does not depend on has none.
        return (output, dict.fromkeys(self._trained) | gradients) if self._grad else output


def compile(
    module: torch.nn.Module,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    mesh: Mesh | Topology | None = None,
    shardings: Mapping[str, Sharding] | None = None,
    chunks: Mapping[str, Chunks] | None = None,
    grad: bool | Callable[[Any], Any] = False,
    cuts: Sequence[str] | None = None,
    **options: Any,
) -> ShardedModule:
    """Shards a module, to see its plan and to run all its devices in this process.

    Args:
        module: A `torch.nn.Module`, in the mode in which it will run.
        args: Example arguments. Tensors fix shapes and types, and other values are constants.
        kwargs: The same by keyword.
        mesh: The devices, unless the option `devices` asks the search for a mesh.
        shardings: Partition specs by name pattern, for parameters, buffers and the arguments of
            `forward`. A tied weight answers to all its names.
        chunks: By name pattern, a fused dimension and its number of chunks or their sizes.
        grad: Also run PyTorch's backward pass, for each parameter that requires a gradient. The
            loss is the output, its attribute `loss`, or what this function makes of it.
        cuts: With `stages`, patterns of the modules after which a stage ends.
        options: Those of `meshwright.compile`, such as `auto=True`.
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    mesh = mesh.mesh if isinstance(mesh, Topology) else mesh
    if not isinstance(mesh, Mesh | None):
        raise TypeError(f"mesh must be a Mesh or a Topology, not {mesh!r}")
    check_options("compile", options)
    call = Call(module.forward, args, kwargs or {})
    tensors = _state.get_state(module) | call.tensors
    sharder = Sharder(module, tensors, mesh, shardings, chunks, options | {"cuts": cuts})
    return ShardedModule(module, call, grad, sharder)
