"""What a module reads and writes beside its arguments."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray
from torch._subclasses import FakeTensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from ..errors import Location, MeshwrightWarning
from .mlir import refuse
from .torch_export import find_current_line

# A prime, so that rows of a weight that change places also change columns.
_CHECKSUM_WORDS = 4093


def to_numpy(tensor: Any) -> NDArray[Any]:
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        tensor = np.asarray(tensor.view(torch.int16)).view(ml_dtypes.bfloat16)
    return np.asarray(tensor)


def compute_checksum(tensor: Any) -> object:
    """A tensor's version misses fused optimizers, batch normalisation and writes to `.data`."""
    if tensor.is_meta:
        return None
    data = np.ascontiguousarray(to_numpy(tensor)).reshape(-1).view(np.uint8)
    end = len(data) - len(data) % (8 * _CHECKSUM_WORDS)
    sums = data[:end].view(np.uint64).reshape(-1, _CHECKSUM_WORDS).sum(0)
    return tensor.shape, tensor.dtype, sums.tobytes(), data[end:].tobytes()


def get_state(module: Any) -> dict[str, Any]:
    """Returns the parameters and buffers. Tied ones appear once, under their first name."""
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def get_attributes(module: Any) -> dict[str, Any]:
    """Returns the plain attributes of the module and of its parts."""
    return {
        f"{prefix}.{name}".removeprefix("."): value
        for prefix, part in module.named_modules()
        for name, value in vars(part).items()
    }


@contextlib.contextmanager
def restoring(module: Any) -> Iterator[None]:
    """Takes back the assignments of a traced call, whose tensors have no data."""
    before = get_attributes(module)
    tables = [table for part in module.modules() for table in (vars(part), part._buffers)]
    copies = list(map(dict, tables))
    try:
        yield
        for name, value in get_attributes(module).items():
            if isinstance(value, int | float) and before.get(name, value) != value:
                warnings.warn(
                    f"the module changes '{name}' from {before[name]!r} to {value!r}, which the "
                    "sharded module will not; keep such state in a buffer",
                    MeshwrightWarning,
                    stacklevel=3,
                )
    finally:
        for table, saved in zip(tables, copies, strict=True):
            table.clear()
            table.update(saved)


class Substitution(TorchFunctionMode):  # type: ignore[misc]
    """Traces a weight however it is reached: through a list, or from the loss function."""

    def __init__(self, state: Mapping[str, Any], traced: Mapping[str, Any]) -> None:
        super().__init__()
        self._traced = {id(tensor): traced[name] for name, tensor in state.items()}

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op == torch.Tensor.data.__set__:
            raise refuse("cannot import an assignment to '.data'; use copy_()", find_current_line())

        def swap(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(swap, value))
            return self._traced.get(id(value), value)

        return op(*swap(args), **{name: swap(value) for name, value in (kwargs or {}).items()})


class Accesses(TorchDispatchMode):  # type: ignore[misc]
    """Notes which tensors are written, and which enter the trace as constants."""

    def __init__(self) -> None:
        super().__init__()
        self.captured: dict[int, Any] = {}
        # Holding a storage keeps its identity from being used again.
        self._writes: dict[Any, tuple[str, Location | None]] = {}

    def find_write(self, tensor: Any) -> tuple[str, Location | None] | None:
        """Returns the first op that has written to `tensor` or to a view of it, and its line."""
        return self._writes.get(tensor.untyped_storage())

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, parameters = kwargs or {}, op._schema.arguments
        given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
        for parameter in parameters:
            # Batch normalisation does not declare that it writes its statistics.
            is_written = parameter.is_write or (
                parameter.name in ("running_mean", "running_var") and given.get("training")
            )
            for tensor in filter(torch.is_tensor, pytree.tree_leaves(given.get(parameter.name))):
                if not isinstance(tensor, FakeTensor) and op != torch.ops.aten.lift_fresh.default:
                    if is_written:
                        raise refuse(
                            f"cannot import '{op}': it changes a tensor that is not a buffer",
                            find_current_line(),
                        )
                    self.captured[id(tensor)] = tensor
                elif is_written:
                    write = str(op), find_current_line()
                    self._writes.setdefault(tensor.untyped_storage(), write)
        return op(*args, **kwargs)
