"""Writes down the ops that run on fake tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from . import _kernels, _private
from ._decompositions import DECOMPOSITIONS
from ._graph import Evaluator, Node, UnknownValueError, Value, find_all, find_needed, replace_all
from ._places import PlaceTracker, find_current_line, refuse
from ._private import FakeTensor, FakeTensorMode, OpOverload

aten = torch.ops.aten

_IDENTITIES = (aten.alias.default, aten.detach.default)
_LITERALS = (aten.lift_fresh.default, aten.lift_fresh_copy.default)


class DataDependenceError(Exception):
    """The model's Python code, or a shape, depends on what only a run can tell."""


@dataclass(frozen=True)
class Guard:
    """What the model has asked about its inputs. The graph holds while the answer does."""

    question: Node
    answer: object

    def holds(self, evaluator: Evaluator) -> bool:
        return _summarize(evaluator.run(self.question)) == self.answer


def _summarize(returned: Any) -> object:
    """Python sees a tensor's shape, and a number's value. As text, NaN equals itself."""
    return repr(replace_all(torch.Tensor, lambda tensor: tuple(tensor.shape), returned))


def _bind(op: OpOverload, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Spells out the positional arguments that a call has left to their defaults."""
    args, kwargs = list(args), dict(kwargs)
    for parameter in _private.get_schema(op).arguments[len(args) :]:
        if not parameter.kwarg_only:
            args.append(kwargs.pop(parameter.name, parameter.default_value))
    return tuple(args), kwargs


class Recorder(FakeTensorMode):  # type: ignore[misc]
    """A fake mode that appends a node for each op. Ops that write must be gone by then."""

    def __init__(self, device: torch.device, seed: torch.Tensor) -> None:
        super().__init__(static_shapes=True)
        self.device = device
        self.nodes: list[Node] = []
        self.guards: list[Guard] = []
        # The results of ops that are there only to raise an error.
        self.checks: list[Value] = []
        # The real tensors that ops have read, other than literals.
        self.constants: dict[int, torch.Tensor] = {}
        self.places = PlaceTracker()
        self.evaluator = Evaluator({}, seed)
        self.is_backward = False
        # What the decomposition of a loss leaves for that of its gradient, by the logits.
        self.softmax_terms: dict[Value, tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = {}
        # What a fused attention leaves for its backward op, by its output.
        self.attentions: dict[Value, tuple[Any, ...]] = {}
        self._is_recording = True
        self._values: dict[int, tuple[Value, FakeTensor]] = {}
        self._fakes: dict[Value, FakeTensor] = {}
        # The first tensor in each storage, of which any later one is a view.
        self._bases: dict[torch.UntypedStorage, FakeTensor] = {}
        self._lifted: dict[int, FakeTensor] = {}
        self._drawn: dict[tuple[int, object], Any] = {}

    def unrecorded(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Runs `function` on fake tensors only to see what it returns."""
        was_recording, self._is_recording = self._is_recording, False
        try:
            with self:
                return function(*args, **kwargs)
        finally:
            self._is_recording = was_recording

    def _define(self, fake: FakeTensor, node: Node | None) -> Value:
        value = Value.like(fake, node)
        self._values[id(fake)] = value, fake
        self._fakes[value] = fake
        self._bases.setdefault(fake.untyped_storage(), fake)
        return value

    def _make_like(self, tensor: torch.Tensor) -> FakeTensor:
        device = self.device if tensor.is_meta else tensor.device
        strides = tensor.shape, tensor.stride()
        return self.unrecorded(torch.empty_strided, *strides, dtype=tensor.dtype, device=device)

    def add_argument(self, value: Value, device: torch.device) -> FakeTensor:
        with _private.without_modes():
            fake = self.unrecorded(
                torch.empty_permuted, value.shape, value.order, dtype=value.dtype, device=device
            )
        self._define(fake, None)
        return fake

    def get_value(self, fake: FakeTensor) -> Value:
        return self._values[id(fake)][0]

    def get_base(self, fake: FakeTensor) -> FakeTensor:
        return self._bases[fake.untyped_storage()]

    def find_call(self, fake: FakeTensor, *targets: Any) -> tuple[Any, ...] | None:
        """Returns the arguments of the call that made `fake`, if it was of one of `targets`."""
        node = self.get_value(fake).node
        if not node or node.target not in targets:
            return None
        args: tuple[Any, ...] = replace_all(Value, self._fakes.__getitem__, node.args)
        return args

    def _make_node(self, target: Callable[..., Any], args: Any, kwargs: Any) -> Node:
        args, kwargs = replace_all(torch.Tensor, self.get_value, (args, kwargs))
        return Node(target, args, kwargs, self.places.get_place(), self.is_backward)

    def _append(self, node: Node, returned: Any) -> Any:
        """Returns `returned`, in which each tensor is now a result of `node`."""

        def define(position: int | None, item: Any) -> Any:
            if not isinstance(item, torch.Tensor):
                return item
            if id(item) in self._values:
                item = self.unrecorded(aten.alias, item)
            node.results[position] = self._define(item, node)
            return item

        self.nodes.append(node)
        if isinstance(returned, list | tuple):
            items = [define(position, item) for position, item in enumerate(returned)]
            return items if isinstance(returned, list) else tuple(items)
        return define(None, returned)

    def record(self, target: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Appends one node for the call, even if `target` is a function of many ops."""
        returned = self.unrecorded(target, *args, **kwargs)
        return self._append(self._make_node(target, args, kwargs), returned)

    def record_as(
        self, returned: Any, target: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> Any:
        """The same for a call that cannot run on fake tensors, and would return such as these."""
        return self._append(self._make_node(target, args, kwargs), returned)

    def record_writing(self, op: OpOverload, args: Any, kwargs: Any) -> tuple[Any, list[Any]]:
        """Returns what `op` does, and the new contents of the arguments that it writes to."""
        args, kwargs = _bind(op, *replace_all(torch.Tensor, self._lift, (args, kwargs)))
        results = iter(self.record(_kernels.OutOfPlace(op), *args, **kwargs))
        returned = self.unrecorded(op, *args, **kwargs)
        return replace_all(torch.Tensor, lambda _: next(results), returned), list(results)

    def rename(self, fake: FakeTensor) -> FakeTensor:
        """Returns a new tensor for the same value, as every op must."""
        alias = self.unrecorded(aten.alias, fake)
        self._values[id(alias)] = self.get_value(fake), alias
        return alias

    def _add_constant(self, tensor: torch.Tensor) -> FakeTensor:
        return self.record_as(self._make_like(tensor), _kernels.Constant(tensor.detach()))

    def _lift(self, tensor: torch.Tensor) -> FakeTensor:
        if isinstance(tensor, FakeTensor):
            return tensor
        if id(tensor) not in self.constants:
            self.constants[id(tensor)] = tensor
            self._lifted[id(tensor)] = self._add_constant(tensor)
        return self._lifted[id(tensor)]

    def _ask(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        """Runs an op whose answer the model needs now, which only known values allow."""
        node = self._make_node(op, args, kwargs)
        sources = find_needed(node.operands, lambda _: False)
        # Each device draws its own part of a random tensor.
        is_drawn = any(
            source.salt is not None and any(v.shape for v in source.results.values())
            for source in sources
        )
        try:
            if is_drawn and self.evaluator.arguments:
                raise UnknownValueError
            with _private.without_modes():
                answer = self.evaluator.run(node)
        except UnknownValueError:
            if torch.Tag.dynamic_output_shape in op.tags:
                message = f"cannot import '{op}': its shape depends on the weights or on chance"
            else:
                message = "cannot import Python code that depends on the weights or on chance"
            raise DataDependenceError(message) from None
        self.guards.append(Guard(node, _summarize(answer)))
        if torch.Tag.dynamic_output_shape not in op.tags:
            return answer
        return self._append(node, replace_all(torch.Tensor, self._make_like, answer))

    def _draw(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        if any(find_all(torch.Generator, (*args, *kwargs.values()))):
            raise refuse(f"cannot import '{op}' with a generator of its own", find_current_line())
        # An activation checkpoint restores this generator before it repeats an op. The numbers
        # depend on how the op is split, so the repeat takes those that were drawn first.
        with _private.without_modes():
            salt = int(torch.randint(2**62, (), device="cpu"))
        if self.is_backward and (salt, op) in self._drawn:
            return replace_all(torch.Tensor, self.rename, self._drawn[salt, op])
        if not list(find_all(torch.Tensor, args)) and not kwargs.get("device"):
            kwargs["device"] = torch.device("cpu")
        returned = self._drawn[salt, op] = self.record(op, *args, **kwargs)
        self.nodes[-1].salt = salt
        return returned

    def _record_op(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        if op in _LITERALS and not isinstance(args[0], FakeTensor):
            return self._add_constant(args[0])
        args, kwargs = _bind(op, *replace_all(torch.Tensor, self._lift, (args, kwargs)))
        if op in _IDENTITIES or op in _LITERALS:
            return self.rename(args[0])
        if kwargs.get("device") == torch.device("meta"):
            kwargs["device"] = self.device
        with self:
            if op in DECOMPOSITIONS:
                returned = DECOMPOSITIONS[op](self, *args, **kwargs)
                if returned is not NotImplemented:
                    return returned
            if _private.is_composite(op):
                return op.decompose(*args, **kwargs)

        if not _private.get_schema(op).returns:
            self.checks.append(self.get_value(self.record(_kernels.Check(op), *args, **kwargs)))
            return None
        if torch.Tag.data_dependent_output in op.tags or (
            torch.Tag.dynamic_output_shape in op.tags
            and not _kernels.has_static_shape(op, args, kwargs)
        ):
            return self._ask(op, args, kwargs)
        if _kernels.draws(op, args):
            return self._draw(op, args, kwargs)
        returned = self.unrecorded(op, *args, **kwargs)
        if not (results := list(find_all(torch.Tensor, [returned]))):
            return returned
        if any(result.layout != torch.strided for result in results):
            raise refuse(f"cannot import '{op}': it makes a sparse tensor", find_current_line())
        return self._append(self._make_node(op, args, kwargs), returned)

    def dispatch(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not self._is_recording or func.namespace in ("prim", "profiler"):
            return super().dispatch(func, types, args, kwargs)
        return self._record_op(func, args, kwargs or {})
