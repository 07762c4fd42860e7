"""One call of a module, and its backward pass, as a graph for one device."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from ..errors import MeshwrightError
from . import _private, _state
from ._calls import Call, Output
from ._graph import Evaluator, Node, Value, find_needed, replace_all
from ._kernels import Constant
from ._places import find_current_line, find_failed_line, refuse
from ._private import FunctionalTensor
from ._recorder import DataDependenceError, Guard, Recorder
from ._tracing import Functionalization, Substitution, tracing

ATTRIBUTE_PREFIX = "self."

# Given the names of a call's differentiable outputs and their tensors, those that get a tangent.
ChooseTangents: TypeAlias = Callable[[Mapping[str, Tensor]], list[str]]


@dataclass(frozen=True)
class Request:
    """A call to capture. Its backward pass starts from `loss` or from `tangents`, if at all."""

    module: torch.nn.Module
    forward: Callable[..., Any]
    call: Call
    device: torch.device
    seed: Tensor
    # The inputs as whole tensors: their shapes, and what fetches one if the model looks at it.
    inputs: Mapping[str, Value]
    fetch: Callable[[str], Tensor]
    loss: Callable[[Any], Tensor] | None = None
    tangents: ChooseTangents | None = None
    # Tensors that were the module's parameters once, and that a list may still hold.
    former: Mapping[int, str] = field(default_factory=dict)
    # Whether a tensor that the call leaves in an attribute is an output, such as `self.mlp.aux`.
    has_attribute_outputs: bool = False

    def make_evaluator(self, inputs: Mapping[str, Value]) -> Evaluator:
        real = (name for name, tensor in self.call.tensors.items() if not tensor.is_meta)
        return Evaluator({inputs[name]: partial(self.fetch, name) for name in real}, self.seed)


@dataclass
class Pass:
    """What the forward or the backward pass takes beside the state, and what it gives."""

    inputs: dict[str, Value] = field(default_factory=dict)
    # The outputs, or the gradients of parameters and inputs.
    results: dict[str, Value] = field(default_factory=dict)
    # The new contents of buffers.
    updates: dict[str, Value] = field(default_factory=dict)
    checks: list[Value] = field(default_factory=list)

    @property
    def values(self) -> list[Value]:
        return [*self.results.values(), *self.updates.values(), *self.checks]

    def name_results(
        self, tensors: Iterator[Tensor]
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Takes a tensor for each of `values`, and returns the results and the updates."""
        results = {name: next(tensors) for name in self.results}
        updates = {name: next(tensors) for name in self.updates}
        for _ in self.checks:
            next(tensors)
        return results, updates


@dataclass
class Capture:
    nodes: list[Node]
    state: dict[str, Value]
    parameters: set[str]
    forward: Pass
    backward: Pass
    output: Output
    # The attributes that are outputs too.
    assigned: list[str]
    # The numbers and texts that the call leaves in attributes.
    settings: dict[str, Any]
    # The outputs that require a gradient.
    differentiable: list[str]
    guards: list[Guard]
    # The module's attributes that the graph reads as constants, and all such tensors.
    attributes: dict[str, Tensor]
    constants: list[Tensor]
    device: torch.device
    # Holding them keeps their identities from being used again.
    other_arguments: list[Any]

    @property
    def argument_names(self) -> list[str]:
        tangents = (f"gradient of {name}" for name in self.backward.inputs)
        return [*self.state, *self.forward.inputs, *tangents]

    @property
    def values(self) -> list[Value]:
        return self.forward.values + self.backward.values

    @cached_property
    def is_random(self) -> bool:
        asked = find_needed([v for g in self.guards for v in g.question.operands], lambda _: False)
        return any(node.salt is not None for node in (*self.nodes, *asked))

    def describe_results(self) -> list[str]:
        names = []
        for stage, kind in ((self.forward, "the output"), (self.backward, "the gradient of")):
            names += [f'{kind} "{name}"' for name in stage.results]
            names += [f'the buffer "{name}"' for name in stage.updates]
            names += ["a check"] * len(stage.checks)
        return names

    def describe_ops(self) -> dict[str, str]:
        """For telling whether two ranks have captured the same."""

        def describe(argument: Any) -> Any:
            return argument.shape if isinstance(argument, Value) else argument.type

        def get_name(node: Node) -> str:
            if isinstance(node.target, Constant):
                return f"a constant with the checksum {_state.compute_checksum(node.target.tensor)}"
            return node.name

        return {
            f"op {number}, in {node.place.module},": get_name(node)
            + repr(
                replace_all((Value, torch.device), describe, (*node.args, *node.kwargs.values()))
            )
            for number, node in enumerate(self.nodes)
        }

    def find_replaced(self, module: torch.nn.Module) -> str | None:
        """Returns an attribute that is no longer the tensor which the graph reads."""
        now = _state.get_attributes(module) if self.attributes else {}
        return next(
            (name for name, old in self.attributes.items() if now.get(name) is not old), None
        )

    def holds_for(self, request: Request) -> bool:
        """Whether the model would get the same answers about these inputs."""
        evaluator = request.make_evaluator(self.forward.inputs) if self.guards else None
        return not evaluator or all(guard.holds(evaluator) for guard in self.guards)

    def keep_outputs(self, names: Collection[str]) -> None:
        """The others will be `None`."""
        self.forward.results = {n: v for n, v in self.forward.results.items() if n in names}
        self.remove_dead_nodes()

    def remove_dead_nodes(self) -> None:
        live = set(find_needed(self.values, lambda _: False))
        self.nodes = [node for node in self.nodes if node in live]


class _Tracer:
    def __init__(self, request: Request, recorder: Recorder, mode: Functionalization) -> None:
        self._request, self._recorder, self._mode = request, recorder, mode
        self._real = _state.get_state(request.module)
        self._buffers = [name for name, _ in request.module.named_buffers()]
        self._traced: dict[str, Tensor] = {}
        self._contents: dict[str, Value] = {}

    def _add(self, value: Value, device: torch.device, requires_grad: bool = False) -> Tensor:
        fake = self._recorder.add_argument(value, device)
        return FunctionalTensor.to_functional(fake).requires_grad_(requires_grad)

    def _read(self, tensor: Tensor) -> Value:
        if not isinstance(tensor, FunctionalTensor):
            tensor = tensor.clone()
        if isinstance(tensor, FunctionalTensor):
            tensor = _private.unwrap_functional(tensor)
        return self._recorder.get_value(tensor)

    def _add_arguments(self, real: Mapping[str, Tensor]) -> dict[str, Value]:
        request = self._request
        for name, tensor in real.items():
            value = request.inputs.get(name) or Value.like(tensor)
            is_trained = tensor.requires_grad and (name in self._real or bool(request.tangents))
            self._traced[name] = self._add(value, request.device, is_trained)
            self._contents[name] = self._read(self._traced[name])
        return {name: self._contents[name] for name in real}

    def _finish(self, results: dict[str, Value], inputs: dict[str, Value]) -> Pass:
        """Collects what the pass has done to the state."""
        updates = {}
        for name, traced in self._traced.items():
            if name in self._buffers:
                now = self._request.module.get_buffer(name)
                if not torch.is_tensor(now) or (now.shape, now.dtype) != (
                    traced.shape,
                    traced.dtype,
                ):
                    raise ValueError(f"the module changes the shape or type of '{name}'")
                if (value := self._read(now)) is not self._contents[name]:
                    updates[name] = self._contents[name] = value
            elif write := self._mode.find_write(traced):
                reason = f"it changes '{name}' in place, and only buffers may change"
                raise refuse(f"cannot import '{write[0]}': {reason}", write[1])
        checks, self._recorder.checks = self._recorder.checks, []
        return Pass(inputs, results, updates, checks)

    def _differentiate(self, roots: list[Tensor], tangents: dict[str, Tensor]) -> Pass:
        with _private.without_autocast():
            torch.autograd.backward(roots, list(tangents.values()) or None)
        gradients = {
            name: self._read(traced.grad)
            for name, traced in self._traced.items()
            if traced.requires_grad and traced.grad is not None
        }
        return self._finish(gradients, {name: self._read(t) for name, t in tangents.items()})

    def run(self) -> Capture:
        request, recorder, module = self._request, self._recorder, self._request.module
        if clashes := request.inputs.keys() & self._real.keys():
            raise ValueError(f"'{min(clashes)}' names both an input and a weight of the module")
        state, inputs = self._add_arguments(self._real), self._add_arguments(request.call.tensors)
        recorder.evaluator = request.make_evaluator(inputs)
        names = {id(tensor): name for name, tensor in self._real.items()} | dict(request.former)
        swaps = {identity: self._traced[name] for identity, name in names.items()}
        _state.replace_state(module, swaps)
        attributes = _state.get_attributes(module)

        args, kwargs = request.call.make_arguments({name: self._traced[name] for name in inputs})
        with Substitution(swaps):
            returned = request.forward(*args, **kwargs)
            loss = request.loss(returned) if request.loss else None
        output = Output(returned)
        named = {
            name: swaps.get(id(tensor), tensor)
            for name, tensor in zip(output.names, output.tensors, strict=True)
        }
        now = _state.get_attributes(module) if request.has_attribute_outputs else {}
        assigned = [n for n, v in now.items() if torch.is_tensor(v) and v is not attributes.get(n)]
        named |= {ATTRIBUTE_PREFIX + name: now[name] for name in assigned}
        trained = [tensor for tensor in recorder.constants.values() if tensor.requires_grad]
        if trained and request.tangents:
            raise ValueError(
                f"the model reads a tensor of the shape {tuple(trained[0].shape)} that requires a "
                "gradient, and is neither its parameter nor an argument"
            )
        gradients = [(tensor, tensor.grad) for tensor in trained if tensor.is_leaf]
        forward = self._finish({name: self._read(t) for name, t in named.items()}, inputs)
        differentiable = {name: tensor for name, tensor in named.items() if tensor.requires_grad}

        recorder.is_backward, backward = True, Pass()
        if loss is not None and loss.requires_grad:
            for name, tensor in self._real.items():
                for hook in _private.get_hooks(tensor).values():
                    self._traced[name].register_hook(hook)
            backward = self._differentiate([loss], {})
        elif request.tangents and differentiable:
            roots = {name: named[name] for name in request.tangents(differentiable)}
            tangents = {name: self._add(Value.like(t), t.device) for name, t in roots.items()}
            backward = self._differentiate(list(roots.values()), tangents)
        for tensor, gradient in gradients:
            tensor.grad = gradient

        read = {name: v for name, v in attributes.items() if id(v) in recorder.constants}
        for name, value in _state.get_attributes(module).items():
            if read.get(name, value) is not value:
                raise ValueError(f"the module reads and replaces '{name}'; make it a buffer")
        settings = {
            name: value
            for name, value in _state.get_attributes(module).items()
            if isinstance(value, int | float | str) and value is not attributes.get(name)
        }
        parameters = state.keys() - set(self._buffers)
        constants = list(recorder.constants.values())
        return Capture(
            recorder.nodes,
            state,
            parameters,
            forward,
            backward,
            output,
            assigned,
            settings,
            list(differentiable),
            recorder.guards,
            read,
            constants,
            request.device,
            list(request.call.constants.values()),
        )


def _trace(request: Request) -> Capture:
    recorder = Recorder(request.device, request.seed)
    has_backward = bool(request.loss or request.tangents)
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(has_backward),
        _private.without_saving_hooks(),
        _state.restoring(request.module),
        recorder.places.following(request.module),
        tracing(recorder) as mode,
    ):
        captured = _Tracer(request, recorder, mode).run()
    captured.remove_dead_nodes()
    return captured


def _trace_either_way(request: Request) -> Capture:
    try:
        return _trace(request)
    except DataDependenceError as error:
        # Models ask whether they are being exported, and then avoid looking at their data.
        with _private.pretend_to_export():
            try:
                return _trace(request)
            except (DataDependenceError, MeshwrightError):
                raise
            except Exception:
                raise error from None


def capture(request: Request) -> Capture:
    """Traces the model as it runs eagerly, or failing that as it does when it is exported."""
    try:
        return _trace_either_way(request)
    except MeshwrightError:
        raise
    except Exception as error:
        line = find_failed_line(error)
        if isinstance(error, DataDependenceError):
            raise refuse(str(error), line or find_current_line()) from None
        if not line and isinstance(error, TypeError | ValueError):
            raise
        message = f"cannot capture the model: {type(error).__name__}: {error}"
        raise refuse(message, line or find_current_line()) from error
