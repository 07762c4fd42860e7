"""What stands in for a parallel model's `forward`: it finds each call's program, and runs it."""

import contextlib
import functools
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from .. import _patterns
from .._frameworks.arguments import Chunks
from ..compiler import Sharding
from ..report import Report
from ..sharding import Mesh, NamedSharding, P, PartitionSpec
from . import _collectives, _grid, _private, _state
from ._agreement import Ranks
from ._calls import Call
from ._capture import ATTRIBUTE_PREFIX, Capture, Request, capture
from ._collectives import Blocks
from ._graph import Value, draw_seed
from ._planning import Plan
from ._progress import Progress
from ._ranks_planning import RanksPlanner, list_axes
from ._running import RankProgram, Run, Runnable, StepFunction
from ._sharder import Sharder
from ._step import Step
from ._storage import Storage
from ._transports import ProcessGroups, order_groups
from ._watching import Settings, list_settings, refusing_other_generators
from ._weights import allocate_weights, shard_weights

# How many programs are kept, for as many sizes and modes.
_MAX_PROGRAMS = 256


def get_device(device_type: str) -> torch.device:
    if device_type == "cpu":
        return torch.device("cpu")
    return torch.device(device_type, torch.get_device_module(device_type).current_device())


def _describe_constant(value: Any) -> str:
    """An object's default text has its address, which differs between ranks."""
    is_plain = repr(value) == object.__repr__(value) or callable(value)
    if not is_plain:
        return repr(value)
    name: str = getattr(value, "__qualname__", type(value).__qualname__)
    return f"{name}({list_settings(value)})"


class ParallelCall:
    def __init__(
        self,
        model: torch.nn.Module,
        device_mesh: DeviceMesh,
        call: Call,
        shardings: Mapping[str, Sharding] | None,
        chunks: Mapping[str, Chunks] | None,
        outputs: Sequence[str] | None,
        options: Mapping[str, Any],
    ) -> None:
        names = device_mesh.mesh_dim_names or [f"axis{n}" for n in range(device_mesh.ndim)]
        device_mesh = order_groups(device_mesh, names)
        self._mesh = Mesh(dict(zip(names, device_mesh.shape, strict=True)))
        self._model, self._forward, self._device_mesh = model, model.forward, device_mesh
        self._device = get_device(device_mesh.device_type)
        self._transport = ProcessGroups(device_mesh)
        self.ranks = Ranks(
            self._mesh, self._transport.ranks, dist.get_backend(device_mesh.get_group(0))
        )
        self._require_one_model()
        tensors = dict(model.named_parameters()) | call.tensors
        self._sharder = Sharder(model, tensors, self._mesh, shardings, chunks, options)
        self._patterns, self._outputs = shardings or {}, outputs
        # A plan file's specs say exactly how the weights are stored.
        self._is_planned = "layouts" in options
        self._batch_axes = options.get("batch_axes")
        self._storages: dict[str, Storage] = {}
        self._former: list[tuple[weakref.ref[Tensor], str]] = []
        self._settings = Settings()
        self._programs: dict[object, list[Runnable]] = {}
        # The outputs that got a tangent last time, by those that could have.
        self._tangents: dict[tuple[str, ...], list[str]] = {}

    def __deepcopy__(self, _: object) -> NoReturn:
        raise TypeError("a copy of a parallel model would run the original; copy the model first")

    def _require_one_model(self) -> None:
        state = _state.get_state(self._model)
        types = {f"'{name}'": f"{t.dtype} {tuple(t.shape)}" for name, t in state.items()}
        self.ranks.require_equal("models", types)
        checksums = {
            f"the checksum of '{name}'": _state.compute_checksum(t) for name, t in state.items()
        }
        advice = "; call torch.manual_seed with one seed on all of them before making the model"
        self.ranks.require_equal("weights", checksums, advice)

    @property
    def _sharding_axes(self) -> Sequence[str]:
        return self._mesh.axis_names

    def _make_storage(self, plan: Plan, number: int, like: Value) -> Storage:
        (position,), spec = self._transport.positions, plan.program.arguments[number].sharding.spec
        return Storage(self._device_mesh, self._mesh, position, spec, like)

    def _make_program(self, step: Step, plan: Plan) -> Runnable:
        return RankProgram(step, plan, self._transport, self._device)

    def _get_input_spec(self, name: str, rank: int) -> PartitionSpec:
        matching = (
            spec for pattern, spec in self._patterns.items() if _patterns.matches(name, pattern)
        )
        spec = next(matching, None)
        spec = spec.spec if isinstance(spec, NamedSharding) else spec
        if spec is None or not rank:
            return P(self._batch_axes or tuple(self._sharding_axes[:1])) if rank else P()
        if len(spec) > rank or P.UNCONSTRAINED in list(spec) or spec.unreduced:
            raise ValueError(f"{spec} does not say how the ranks' parts of '{name}' make the whole")
        return spec

    def _get_setting(self) -> dict[str, object]:
        """All that a capture depends on beside the call's arguments."""
        kind = self._device.type
        return {
            "the gradient mode": torch.is_grad_enabled(),
            "autocast": torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind),
            "training": tuple(part.training for part in self._model.modules()),
        }

    @contextlib.contextmanager
    def _restoring(self, setting: Mapping[str, Any]) -> Iterator[None]:
        def set_modes(modes: Any) -> None:
            for part, mode in zip(self._model.modules(), modes, strict=True):
                part.training = mode

        before, autocast = self._get_setting(), setting["autocast"]
        set_modes(setting["training"])
        try:
            with torch.autocast(self._device.type, autocast or None, bool(autocast)):
                yield
        finally:
            set_modes(before["training"])

    def _choose_tangents(self, outputs: Mapping[str, Tensor]) -> list[str]:
        """Guesses from which outputs the backward pass will start, unless it has been seen."""
        kept = self._keep_outputs(list(outputs))
        returned = [name for name in kept if not name.startswith(ATTRIBUTE_PREFIX)]
        scalars = [name for name in returned if not outputs[name].dim()]
        guess = [name for name in scalars if name == "loss"] or scalars or returned
        guess += [name for name in kept if name not in returned and not outputs[name].dim()]
        return self._tangents.get(tuple(kept)) or guess or kept

    def _keep_outputs(self, names: Sequence[str]) -> list[str]:
        patterns = ["*"] if self._outputs is None else self._outputs
        return [name for name in names if any(_patterns.matches(name, p) for p in patterns)]

    def _make_request(self, call: Call, state: Mapping[str, Tensor]) -> tuple[object, Request]:
        """Agrees on the call with the other ranks. Returns what its programs are kept under."""
        tensors = call.tensors
        signature = self._get_setting() | {
            **{f"'{name}'": _describe_constant(value) for name, value in call.constants.items()},
            **{f"'{name}'": (t.dtype, t.dim(), t.requires_grad) for name, t in tensors.items()},
            **self._settings.list_changes(),
            "the state": tuple((name, t.dtype, t.requires_grad) for name, t in state.items()),
        }
        layouts = {
            name: _grid.resolve_spec(self._mesh, self._get_input_spec(name, t.dim()), t.dim())
            for name, t in tensors.items()
        }
        shapes, seed = self.ranks.agree_on_call(
            signature, tensors, layouts, int(draw_seed(peek=True))
        )
        inputs = {n: Value(shapes[n], t.dtype, tuple(range(t.dim()))) for n, t in tensors.items()}

        @functools.cache
        def fetch(name: str) -> Tensor:
            own, value, dims = tensors[name].detach(), inputs[name], layouts[name]
            padded = tuple(
                _grid.get_block(0, *dim)[1] for dim in zip(dims, value.shape, strict=True)
            )
            blocks = Blocks([own], [tuple(own.shape)], padded, value.dtype, value.order)
            whole: Tensor = _collectives.join_whole(self._transport, blocks, dims, value.shape)[0]
            return whole

        former = {id(old): name for ref, name in self._former if (old := ref()) is not None}
        tangents = self._choose_tangents if torch.is_grad_enabled() else None
        seeds = torch.tensor(seed, device="cpu")
        request = Request(
            self._model,
            self._forward,
            call,
            self._device,
            seeds,
            inputs,
            fetch,
            None,
            tangents,
            former,
            has_attribute_outputs=True,
        )
        buffers = tuple(
            tuple(t.shape) for t in state.values() if not isinstance(t, torch.nn.Parameter)
        )
        objects = tuple(id(v) for v in call.constants.values() if _describe_constant(v) != repr(v))
        return (tuple(signature.items()), tuple(shapes.items()), buffers, objects), request

    def _plan_step(self, step: Step) -> Plan:
        given = step.capture.forward.inputs.items()
        inputs = {name: self._get_input_spec(name, len(value.shape)) for name, value in given}
        ranks = RanksPlanner(self._sharder.planner, step, inputs)
        if self._storages:
            return ranks.plan({}, {name: each.spec for name, each in self._storages.items()})
        if self._is_planned:
            return ranks.plan({}, self._sharder.specs)
        return ranks.plan_storably(self._sharder.specs)

    def _capture(self, request: Request) -> Capture:
        with self._settings.watching(self._model), refusing_other_generators():
            captured = capture(request)
        names = list(captured.forward.results)
        if not self._storages:
            for pattern in self._outputs or ():
                _patterns.find(pattern, names, "output")
        if self._storages and (added := captured.parameters - self._storages.keys()):
            raise ValueError(f"'{min(added)}' is newer than the plan; add it before parallelize")
        captured.keep_outputs(self._keep_outputs(names))
        captured.differentiable = self._keep_outputs(captured.differentiable)
        return captured

    def _compile(self, request: Request) -> tuple[Step, Plan]:
        with Progress(type(self._model).__name__, is_shown=self.ranks.is_first) as progress:
            captured = self.ranks.run_on_all(lambda: self._capture(request))
            specs = {n: self._get_input_spec(n, len(v.shape)) for n, v in request.inputs.items()}
            step = self._sharder.make_step(captured, specs, is_distributed=True)
            self.ranks.require_equal("models", captured.describe_ops())
            progress.phase = "planning"
            return step, self.ranks.run_on_first(lambda: self._plan_step(step).read())

    def _find_program(self, key: object, request: Request) -> Runnable:
        # The last that was used goes to the end, and the first gives way.
        programs = self._programs[key] = self._programs.pop(key, [])
        for program in programs:
            captured = program.step.capture
            expected = self._tangents.get(
                tuple(captured.differentiable), list(captured.backward.inputs)
            )
            is_current = expected == list(captured.backward.inputs) and not captured.find_replaced(
                self._model
            )
            if is_current and captured.holds_for(request):
                return program
        programs.append(self._make_program(*self._compile(request)))
        while sum(map(len, self._programs.values())) > _MAX_PROGRAMS:
            oldest = next(iter(self._programs))
            self._programs[oldest] = self._programs[oldest][1:]
            if not self._programs[oldest]:
                del self._programs[oldest]
        return programs[-1]

    def set_up(self, call: Call, pretrained: str | os.PathLike[str] | None) -> Report:
        """Plans the example call, and shards the model's weights."""
        with torch.enable_grad():
            key, request = self._make_request(call, state := _state.get_state(self._model))
            step, plan = self._compile(request)
        captured = step.capture
        for number, (name, value) in enumerate(captured.state.items()):
            if name in captured.parameters:
                self._storages[name] = self._make_storage(plan, number, value)
                self._former.append((weakref.ref(state[name]), name))
        del state
        weights = self._model, self._storages, self._device
        if self.ranks.is_fake:
            allocate_weights(*weights)
        else:
            self.ranks.run_on_all(lambda: shard_weights(*weights, request.seed, pretrained))
        attributes = _state.get_attributes(self._model)
        if empty := next((n for n in captured.attributes if attributes[n].is_meta), None):
            raise ValueError(f"'{empty}' is on the meta device, and is not a buffer")
        if not any(tensor.is_meta for tensor in captured.constants):
            self._programs[key] = [self._make_program(step, plan)]
        return plan.program.report

    def _get_block(self, name: str, tensor: Tensor) -> Tensor:
        if name not in self._storages:
            return tensor
        if not isinstance(tensor, DTensor) or tensor.placements != self._storages[name].placements:
            raise ValueError(
                f"'{name}' has been replaced since parallelize, and is laid out otherwise now"
            )
        return tensor.to_local()

    def _count_parts(self, specs: Sequence[PartitionSpec]) -> int:
        return _grid.count_devices(_grid.resolve(self._mesh, list_axes(specs)))

    def _run(self, compiler: Any, args: Any, kwargs: Any) -> Any:
        call = Call(self._forward, args, kwargs).to(self._device)
        state, setting = _state.get_state(self._model), self._get_setting()
        key, request = self._make_request(call, state)
        program = self._find_program(key, request)
        captured = program.step.capture
        if captured.is_random:
            draw_seed(peek=False)

        def replan(outputs: list[str]) -> Runnable:
            self._tangents[tuple(captured.differentiable)] = outputs
            with self._restoring(setting):
                return self._find_program(key, request)

        tensors, updated = (
            state | call.tensors,
            captured.forward.updates | captured.backward.updates,
        )
        with torch.no_grad():
            blocks = {
                n: t.clone() if n in updated else self._get_block(n, t) for n, t in tensors.items()
            }
        specs = {name: self._get_input_spec(name, t.dim()) for name, t in call.tensors.items()}
        # As with DDP, a rank's own part of an input gets the gradient of that rank's loss.
        wrappers: dict[str, Callable[[Tensor], Tensor]] = {
            name: self._storages[name].wrap
            if name in self._storages
            else functools.partial(torch.mul, other=self._count_parts([specs.get(name, P())]))
            for name, tensor in tensors.items()
            if tensor.requires_grad and captured.differentiable
        }
        share = 1 / self._count_parts(list(specs.values()))
        find_any = self.ranks.find_any
        run = Run(
            program, self._model, request.seed, blocks, wrappers, share, replan, find_any, compiler
        )
        returned = StepFunction.apply(run, *(tensors[name] for name in wrappers))
        outputs = dict(zip(captured.forward.results, returned, strict=True))
        assigned = {name: outputs.get(ATTRIBUTE_PREFIX + name) for name in captured.assigned}
        _state.set_attributes(self._model, assigned | captured.settings)
        return captured.output.make(list(map(outputs.get, captured.output.names)))

    def make_forward(self) -> Callable[..., Any]:
        """Under `torch.compile`, only this rank's graphs are compiled."""
        run = torch.compiler.disable(self._run)

        @functools.wraps(self._forward)
        def forward(*args: Any, **kwargs: Any) -> Any:
            return run(_private.get_frame_compiler(), args, kwargs)

        skipped: Callable[..., Any] = torch.compiler.disable(forward, recursive=False)
        return skipped
