"""A program for one device, as a list of PyTorch's own ops on static shapes."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from ..errors import Location


@dataclass(frozen=True)
class Place:
    """Where in the model an op ran: `model.layers.3.mlp`, and the line."""

    module: str = ""
    line: Location | None = None


@dataclass(eq=False)
class Value:
    shape: tuple[int, ...]
    dtype: torch.dtype
    # The dimensions from the outermost in memory to the innermost.
    order: tuple[int, ...]
    # None for an argument.
    node: "Node | None" = None
    # If it stands for rows that are routed to experts, the numbers in an entry, on average.
    routed_width: int = 0

    @staticmethod
    def like(tensor: torch.Tensor, node: "Node | None" = None) -> "Value":
        return Value(tuple(tensor.shape), tensor.dtype, get_order(tensor), node)

    def copy(self, node: "Node | None") -> "Value":
        return Value(self.shape, self.dtype, self.order, node, self.routed_width)


@dataclass(eq=False)
class Node:
    """A call of an ATen op, or of a Python function of such. It changes no operand."""

    target: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    place: Place
    is_backward: bool
    # By their positions in what the call returns. A lone tensor has the position None.
    results: dict[int | None, Value] = field(default_factory=dict)
    # For an op that draws random numbers, what sets them apart from those of other ops.
    salt: int | None = None

    @property
    def name(self) -> str:
        if hasattr(self.target, "overloadpacket"):
            return str(self.target.overloadpacket)
        return self.target.__name__

    @property
    def operands(self) -> list[Value]:
        return list(find_all(Value, (self.args, tuple(self.kwargs.values()))))

    def replace_operands(self, get_new: Callable[[Value], Value]) -> None:
        self.args, self.kwargs = replace_all(Value, get_new, (self.args, self.kwargs))


def identify(nodes: Iterable[Node]) -> Iterator[tuple[object, Node]]:
    """Names nodes so that they are found again at other sizes, or in another mode."""
    counts: Counter[object] = Counter()
    for node in nodes:
        key = (
            node.is_backward,
            node.place,
            node.name,
            *(len(v.shape) for v in node.results.values()),
        )
        counts[key] += 1
        yield (key, counts[key]), node


def get_order(tensor: torch.Tensor) -> tuple[int, ...]:
    """Dimensions whose place in memory says nothing, as broadcast ones, keep their own."""
    strides, order = tensor.stride(), list(range(tensor.dim()))
    real = [dim for dim in order if strides[dim] and tensor.shape[dim] > 1]
    for position, dim in zip(real, sorted(real, key=lambda dim: -strides[dim]), strict=True):
        order[position] = dim
    return tuple(order)


def invert(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def make_dense(tensor: Any, order: Sequence[int]) -> Any:
    """Returns `tensor`, or a copy of it, with no gaps and in the given order in memory."""
    if list(order) == sorted(order):
        return tensor.contiguous()
    return tensor.permute(*order).contiguous().permute(*invert(order))


def find_all(kind: type, nested: Iterable[Any]) -> Iterator[Any]:
    for item in nested:
        if isinstance(item, kind):
            yield item
        elif isinstance(item, list | tuple):
            yield from find_all(kind, item)


def replace_all(kind: type | tuple[type, ...], get_new: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, kind):
        return get_new(nested)
    if isinstance(nested, dict):
        return {key: replace_all(kind, get_new, item) for key, item in nested.items()}
    if isinstance(nested, list | tuple):
        items = [replace_all(kind, get_new, item) for item in nested]
        return items if isinstance(nested, list) else tuple(items)
    return nested


def find_needed(roots: Iterable[Value], is_known: Callable[[Value], bool]) -> list[Node]:
    """Returns the nodes that `roots` are computed by, each after those that it reads from."""
    needed: dict[Node, None] = {}
    stack = [(value.node, False) for value in roots if value.node and not is_known(value)]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            needed[node] = None
        elif node not in needed:
            stack.append((node, True))
            stack += [(v.node, False) for v in node.operands if v.node and not is_known(v)]
    return list(needed)


def draw_seed(*, peek: bool) -> torch.Tensor:
    """A step's seed comes from PyTorch's generator, so it follows that one's seed and state."""
    generator = torch.default_generator
    return torch.randint(
        2**62, (), generator=generator.clone_state() if peek else generator, device="cpu"
    )


@torch.compiler.disable  # type: ignore[untyped-decorator]
def run_seeded(
    seed: torch.Tensor,
    salt: tuple[int, int],
    device: torch.device,
    target: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Calls a random op so that it draws the same numbers for the same seed and salt."""
    generators = [torch.default_generator]
    if device.type != "cpu":
        module = torch.get_device_module(device)
        index = module.current_device() if device.index is None else device.index
        generators.append(module.default_generators[index])
    states = [generator.get_state() for generator in generators]
    for generator in generators:
        # The CPU's generator takes only 32 bits of a seed.
        generator.manual_seed(zlib.crc32(repr((int(seed), salt)).encode()) ^ int(seed))
    try:
        return target(*args, **kwargs)
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


class UnknownValueError(Exception):
    """A value depends on something that is not known before the step runs."""


class Evaluator:
    """Computes whole values on real tensors, from those arguments that are known."""

    def __init__(
        self, arguments: Mapping[Value, Callable[[], torch.Tensor]], seed: torch.Tensor
    ) -> None:
        self.arguments, self._seed = dict(arguments), seed
        self._known: dict[Value, torch.Tensor] = {}

    def _get(self, value: Value) -> torch.Tensor:
        if value not in self._known:
            self._known[value] = make_dense(self.arguments[value](), value.order)
        return self._known[value]

    def run(self, node: Node) -> Any:
        """Returns what the call returns."""
        operands = node.operands
        self._prepare(operands)
        args, kwargs = replace_all(Value, self._get, (node.args, node.kwargs))
        if node.salt is None:
            return node.target(*args, **kwargs)
        device = self._get(operands[0]).device if operands else kwargs["device"]
        return run_seeded(self._seed, (node.salt, 0), device, node.target, *args, **kwargs)

    def _prepare(self, values: list[Value]) -> None:
        nodes = find_needed(values, self._known.__contains__)
        for value in (*values, *(operand for node in nodes for operand in node.operands)):
            if not value.node and value not in self.arguments:
                raise UnknownValueError
        for node in nodes:
            returned = self.run(node)
            for position, value in node.results.items():
                self._known[value] = returned if position is None else returned[position]

    def compute(self, value: Value) -> torch.Tensor:
        self._prepare([value])
        return self._get(value)
