"""Python functions of PyTorch's that do not work on fake tensors, spelled with others that do."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import _private
from ._graph import find_all, replace_all
from ._places import find_current_line, refuse


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """On fake tensors the op compares instead, and lets a class that is out of range pass."""
    count = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    return tensor.new_zeros(*tensor.shape, count).scatter(-1, tensor[..., None], 1)


def _branch(predicate: Any, if_true: Any, if_false: Any, operands: Any) -> Any:
    """As for Python's own control flow, the graph holds the path that the inputs take."""
    return (if_true if predicate else if_false)(*operands)


def _repeat(condition: Any, body: Any, carried: Any, fixed: Any) -> Any:
    while condition(*carried, *fixed):
        carried = body(*carried, *fixed)
    return tuple(carried)


def _set_data(tensor: Tensor, data: Tensor) -> None:
    """`Module.to` assigns each parameter to itself if it has the type already."""
    if data is not tensor:
        raise refuse("cannot import an assignment to '.data'; use copy_()", find_current_line())


def _to_list(x: Tensor) -> Any:
    return list(map(_to_list, x)) if x.dim() else x.item()


def _split(x: Tensor, *args: Any, **kwargs: Any) -> Any:
    return torch.tensor_split(x, *replace_all(Tensor, _to_list, args), **kwargs)


def _stack(data: Any, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Any:
    if isinstance(data, list | tuple):
        data = torch.stack([_stack(item, dtype, device) for item in data])
    elif torch.is_tensor(data):
        data = data.detach().reshape(())
    return torch.as_tensor(data, dtype=dtype, device=device).requires_grad_(requires_grad)


_ALWAYS: dict[Any, Callable[..., Any]] = {
    torch.nn.functional.one_hot: _one_hot,
    torch.ops.higher_order.cond: _branch,
    torch.ops.higher_order.while_loop: _repeat,
    Tensor.data.__set__: _set_data,
}


def find_respelling(op: Any, args: Any) -> Callable[..., Any] | None:
    """Returns what to call with the same arguments, if not `op` itself."""
    if op in _ALWAYS:
        return _ALWAYS[op]
    if isinstance(op, _private.HigherOrderOperator):
        raise refuse(f"cannot import the higher-order op '{op}'", find_current_line())
    # These would read a tensor's elements straight from memory.
    if op is Tensor.tolist and _private.is_functional(args[0]):
        return _to_list
    if op in (torch.tensor_split, Tensor.tensor_split) and list(find_all(Tensor, args[1:])):
        return _split
    if op in (torch.as_tensor, torch.tensor) and args and isinstance(args[0], list | tuple):
        return _stack if list(find_all(Tensor, args[0])) else None
    return None
