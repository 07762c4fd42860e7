"""Functions of PyTorch's ops that a graph holds as one node, so that they split as one."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import torch

from . import _private
from ._graph import UnknownValueError, find_all, replace_all
from ._private import OpOverload

aten = torch.ops.aten
F = TypeVar("F", bound=Callable[..., Any])


def uncompiled(function: F) -> F:
    """For what `torch.compile` cannot trace, or would trace again for each number of rows."""
    return cast(F, torch.compiler.disable(function))


class Kernel:
    """A function that holds objects, which FX cannot spell in its code."""

    __name__: str


class Constant(Kernel):
    """A tensor that the model reads, and that is neither an argument, a weight nor a buffer."""

    __name__ = "constant"

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor

    def __call__(self) -> torch.Tensor:
        if self.tensor.is_meta:
            raise UnknownValueError("the model reads a tensor on the meta device")
        return self.tensor


class Check(Kernel):
    """An op that returns nothing, with a result by which the graph can keep it."""

    def __init__(self, op: OpOverload) -> None:
        self._op = op
        self.__name__ = str(op.overloadpacket)

    def __call__(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        self._op(*args, **kwargs)
        return torch.zeros((), device="cpu")


class OutOfPlace(Kernel):
    """A custom op that writes to its arguments, run on copies, which follow its results."""

    def __init__(self, op: OpOverload) -> None:
        self.op = op
        self.__name__ = str(op.overloadpacket)

    def __call__(self, *args: Any, **kwargs: Any) -> list[Any]:
        copies = {id(x): x.clone() for x in find_written(self.op, args, kwargs)}
        args, kwargs = replace_all(torch.Tensor, lambda x: copies.get(id(x), x), (args, kwargs))
        results = find_all(torch.Tensor, [self.op(*args, **kwargs)])
        return [*results, *find_written(self.op, args, kwargs)]


def list_parameters(op: OpOverload) -> list[str]:
    return [parameter.name for parameter in _private.get_schema(op).arguments]


def find_written(op: OpOverload, args: Any, kwargs: Any) -> Iterator[torch.Tensor]:
    for index, parameter in enumerate(_private.get_schema(op).arguments):
        if parameter.is_write:
            given = args[index] if index < len(args) else kwargs.get(parameter.name)
            yield from find_all(torch.Tensor, [given])


def draws(op: OpOverload, args: Any) -> bool:
    """Whether this call of `op` draws random numbers."""
    if torch.Tag.nondeterministic_seeded not in op.tags:
        return False
    named = dict(zip(list_parameters(op), args, strict=False))
    return bool(named.get("dropout_p", 1)) and named.get("training") is not False


def has_static_shape(op: OpOverload, args: Any, kwargs: Any) -> bool:
    """For an op whose shape may depend on data: whether this call's does not."""
    return op is aten.index.Tensor or kwargs.get("output_size") is not None


def linear(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """`...i,io->...o`, as one matrix product."""
    return torch.mm(x.flatten(0, -2), weight).unflatten(0, x.shape[:-1])


def linear_weight_gradient(lhs: torch.Tensor, rhs: torch.Tensor) -> torch.Tensor:
    """`...i,...o->io`, as one matrix product."""
    return torch.mm(lhs.flatten(0, -2).t(), rhs.flatten(0, -2))


def batched_matmul(lhs: torch.Tensor, rhs: torch.Tensor) -> torch.Tensor:
    return torch.bmm(lhs.flatten(0, -3), rhs.flatten(0, -3)).unflatten(0, lhs.shape[:-2])


def _align(matrices: torch.Tensor) -> torch.Tensor:
    """`grouped_mm` needs rows or columns that start at multiples of 16 bytes."""
    unit = 16 // matrices.element_size()
    if matrices.stride(-1) > matrices.stride(-2):
        return _align(matrices.mT).mT
    width = matrices.shape[-1]
    if matrices.is_contiguous() and not (
        matrices.stride(-2) % unit or matrices.storage_offset() % unit
    ):
        return matrices
    padded = matrices.new_empty(*matrices.shape[:-1], width + -width % unit)
    return padded[..., :width].copy_(matrices)


@uncompiled
def grouped_mm(lhs: torch.Tensor, rhs: torch.Tensor, ends: torch.Tensor) -> torch.Tensor:
    """PyTorch's, for blocks of any size."""
    if not lhs.numel() or not rhs.numel():
        groups = ends.shape if lhs.dim() == rhs.dim() else ()
        return lhs.new_zeros(*groups, lhs.shape[-2], rhs.shape[-1])
    return aten._grouped_mm(_align(lhs), _align(rhs), ends)


def join_complex(parts: torch.Tensor) -> torch.Tensor:
    """`view_as_complex`, which a block's place in memory may not allow."""
    return torch.complex(*parts.unbind(-1))


def reinterpret(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """The same for a view as a type of another size."""
    return x.clone(memory_format=torch.contiguous_format).view(dtype)


def restride(
    base: torch.Tensor, strides: Any, op: OpOverload, *args: Any, **kwargs: Any
) -> torch.Tensor:
    """Calls an op that addresses memory, on a copy of `base` with the strides that it had."""
    copy = base.new_empty_strided(base.shape, strides).copy_(base)
    return op(copy, *args, **kwargs)


def _find_own(indices: torch.Tensor, offset: int, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns which of `indices` lie in a block, and where in it; 0 for those that do not."""
    is_own = (indices >= offset) & (indices < offset + count)
    return is_own, torch.where(is_own, indices - offset, 0)


def check_indices(indices: torch.Tensor, count: int) -> None:
    """No block holds such an index, so no kernel would notice it."""
    is_valid = ((indices >= 0) & (indices < count)).all()
    _private.assert_async(is_valid, f"index out of range: it must be from 0 to {count - 1}")


def embed_block(table: torch.Tensor, indices: torch.Tensor, offset: int, rows: int) -> torch.Tensor:
    """Looks up the rows that this block of a table holds, and gives zeros for the others."""
    check_indices(indices, rows)
    is_own, local = _find_own(indices, offset, table.shape[0])
    return aten.embedding(table, local).masked_fill_(~is_own[..., None], 0)


def embed_block_backward(
    gradient: torch.Tensor, indices: torch.Tensor, offset: int, rows: int, padding: int
) -> torch.Tensor:
    """Other blocks' rows go to a spare one, whose gradient is left out like the padding's."""
    is_own, local = _find_own(indices, offset, rows)
    local = torch.where(is_own & (indices != padding), local, rows)
    return aten.embedding_dense_backward(gradient, local, rows + 1, rows, False)[:rows]


def index_sum(shape: Any, indices: Any, values: torch.Tensor) -> torch.Tensor:
    """The gradient of `x[indices]`."""
    return aten.index_put_(values.new_zeros(shape), indices, values, True)


def select_sum(shape: Any, dim: int, index: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """The gradient of `index_select`."""
    return values.new_zeros(shape).index_add_(dim, index, values)


def _split_rows(logits: torch.Tensor, *others: torch.Tensor) -> Iterator[Any]:
    """Narrow logits are widened a piece at a time: in 16, unless those would be small."""
    rows = max(-(-len(logits) // 16), (1 << 18) // logits.shape[1], 1)
    return zip(*(x.split(rows) for x in (logits, *others)), strict=True)


def sum_exp(logits: torch.Tensor, largest: torch.Tensor) -> torch.Tensor:
    pieces = _split_rows(logits, largest[:, None])
    return torch.cat([(x - top).exp_().sum(1) for x, top in pieces])


def pick(
    logits: torch.Tensor, labels: torch.Tensor, offset: int = 0, classes: int | None = None
) -> torch.Tensor:
    """Each row's logit at its label, or zero if this block of the classes lacks that."""
    check_indices(labels, logits.shape[1] if classes is None else classes)
    is_own, local = _find_own(labels, offset, logits.shape[1])
    return torch.where(is_own, logits.gather(1, local[:, None])[:, 0], 0)


def cross_entropy_backward(
    logits: torch.Tensor,
    labels: torch.Tensor,
    largest: torch.Tensor,
    total: torch.Tensor,
    scale: torch.Tensor,
    offset: int = 0,
) -> torch.Tensor:
    """Each row's softmax, less one at its label, times its `scale`."""
    is_own, local = _find_own(labels, offset, logits.shape[1])
    columns = largest, scale / total, local, torch.where(is_own, -scale, 0)
    gradient = torch.empty_like(logits)
    for x, out, top, factor, label, own in _split_rows(
        logits, gradient, *(column[:, None] for column in columns)
    ):
        out.copy_((x - top).exp_().mul_(factor).scatter_add_(1, label, own))
    return gradient


def ctc_loss(*args: Any) -> torch.Tensor:
    """Without the table for the gradient, whose shape depends on the targets' lengths."""
    return aten._ctc_loss(*args)[0]


def ctc_loss_backward(gradient: torch.Tensor, *args: Any) -> torch.Tensor:
    losses, table = aten._ctc_loss(*args)
    return aten._ctc_loss_backward(gradient, *args[:4], losses, table, *args[4:])
