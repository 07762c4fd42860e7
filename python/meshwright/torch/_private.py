"""All that this package uses of PyTorch's private APIs, which is why it pins the minor version."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._export.utils import _compiling_state_context as pretend_to_export
from torch._ops import HigherOrderOperator, OpOverload
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensor, FunctionalTensorMode
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor.placement_types import _StridedShard as StridedShard
from torch.optim.optimizer import _foreach_supported_types
from torch.utils import _foreach_utils
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes as without_modes

__all__ = [
    "FakeTensor",
    "FakeTensorMode",
    "FunctionalTensor",
    "FunctionalTensorMode",
    "HigherOrderOperator",
    "OpOverload",
    "StridedShard",
    "TensorMeta",
    "get_decompositions",
    "pretend_to_export",
    "pytree",
    "without_modes",
]

collectives = torch.ops._c10d_functional
assert_async = torch._assert_async
is_functional = torch._is_functional_tensor
# Returns what `torch.compile` is handing Python functions to, which is false outside it.
get_frame_compiler = torch._C._dynamo.eval_frame.get_eval_frame_callback


def get_schema(op: OpOverload) -> Any:
    return op._schema


@cache
def is_composite(op: OpOverload) -> bool:
    """Whether `op` is defined by other ops, and has no kernel of its own."""
    keys = torch._C.DispatchKey
    return bool(
        torch._C._dispatch_has_kernel(op.name())
        and op.has_kernel_for_dispatch_key(keys.CompositeImplicitAutograd)
        and not op.has_kernel_for_dispatch_key(keys.CPU)
    )


def get_strategies(op: OpOverload) -> Callable[..., list[list[Any]]] | None:
    """Returns what lists the placements that DTensor allows for `op` along one mesh axis."""
    table = DTensor._op_dispatcher.sharding_propagator.op_single_dim_strategy_funcs
    found: Callable[..., list[list[Any]]] | None = table.get(op)
    return found


def get_tables(module: torch.nn.Module) -> Sequence[dict[str, Any]]:
    """Returns the module's own parameters and its own buffers, to be changed in place."""
    return module._parameters, module._buffers


def get_hooks(tensor: torch.Tensor) -> Mapping[int, Callable[..., Any]]:
    return tensor._backward_hooks or {}


def get_version(tensor: torch.Tensor) -> int:
    """Returns a number that in-place ops raise."""
    return 0 if tensor.is_inference() else int(tensor._version)


def unwrap_functional(tensor: FunctionalTensor) -> torch.Tensor:
    """Returns the tensor's contents after all writes to it and to its views."""
    torch._sync(tensor)
    return torch._from_functional_tensor(tensor.elem)


def get_storage_identity(tensor: FunctionalTensor) -> int:
    return int(tensor.elem.untyped_storage()._cdata)


def get_autograd_position() -> tuple[int, bool]:
    """Returns the number of the node that autograd runs, and true; or of its latest, and false."""
    if node := torch._C._current_autograd_node():
        return node._sequence_nr(), True
    return torch.autograd._get_sequence_nr() - 1, False


def release_saved_tensors(context: Any) -> None:
    """Lets a backward pass free what it has used, unless the graph is retained."""
    context.maybe_clear_saved_tensors()


@contextlib.contextmanager
def without_fused_layers() -> Iterator[None]:
    """RNNs and batch normalisation would otherwise become one library call with a workspace."""
    was_enabled = torch._C._get_cudnn_enabled(), torch._C._get_mkldnn_enabled()
    torch._C._set_cudnn_enabled(False)
    torch._C._set_mkldnn_enabled(False)
    try:
        yield
    finally:
        torch._C._set_cudnn_enabled(was_enabled[0])
        torch._C._set_mkldnn_enabled(was_enabled[1])


@contextlib.contextmanager
def without_logged_errors() -> Iterator[None]:
    """Fake tensors log the traceback of an error before they raise it."""
    logger = logging.getLogger(FakeTensor.__module__)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def without_saving_hooks() -> contextlib.AbstractContextManager[None]:
    """A caller's activation checkpoint or offloading must not see traced tensors."""
    if not torch._C._autograd._top_saved_tensors_default_hooks(True):
        return contextlib.nullcontext()
    hooks: contextlib.AbstractContextManager[None] = torch.autograd.graph.saved_tensors_hooks(
        torch.Tensor.detach, lambda saved: saved
    )
    return hooks


def without_autocast() -> contextlib.AbstractContextManager[None]:
    guard: contextlib.AbstractContextManager[None] = torch._C._DisableAutocast()
    return guard


def without_subclasses() -> contextlib.AbstractContextManager[None]:
    guard: contextlib.AbstractContextManager[None] = torch._C.DisableTorchFunctionSubclass()
    return guard


def make_wrapper(kind: type, like: torch.Tensor, device: torch.device) -> Any:
    """Returns a tensor without data, whose ops go to the `__torch_dispatch__` of `kind`."""
    geometry = like.shape, like.stride(), like.storage_offset()
    return torch.Tensor._make_wrapper_subclass(kind, *geometry, dtype=like.dtype, device=device)


def recast(tensor: DTensor, kind: type) -> Any:
    """Returns a `DTensor` of the class `kind` with the same block, outside of autograd."""
    return kind(tensor._local_tensor.detach(), tensor._spec, requires_grad=False)


def allow_in_foreach(kind: type) -> None:
    """Lets optimizers and clipping choose their kernels on lists for a subclass of tensors."""
    _foreach_supported_types.append(kind)
    _foreach_utils._foreach_supported_types.append(kind)


def make_foreign_mesh(device_type: str, grid: torch.Tensor, names: Sequence[str]) -> DeviceMesh:
    """Returns a mesh of other ranks, without making process groups for it."""
    return DeviceMesh(device_type, grid, mesh_dim_names=tuple(names), _init_backend=False)


def make_foreign_tensor(
    like: torch.Tensor, mesh: DeviceMesh, placements: Sequence[Any], device: torch.device
) -> DTensor:
    """Returns an empty tensor on such a mesh. `from_local` would mistake a scalar's shape.

    A whole tensor broadcasts to its block, into which `broadcast_from_rank0` copies one.
    """
    spec = DTensorSpec(mesh, tuple(placements), TensorMeta(like.shape, like.stride(), like.dtype))
    block = torch.empty(0, *like.shape, dtype=like.dtype, device=device)
    return DTensor(block, spec, requires_grad=False)


def get_uncompiled(module: torch.nn.Module) -> torch.nn.Module:
    return getattr(module, "_orig_mod", module)


def call_compiled(compiler: Any, function: Callable[..., Any], *args: Any) -> Any:
    """Calls `function` as the `torch.compile` that `compiler` came from would."""
    if not compiler:
        return function(*args)
    previous = torch._C._dynamo.eval_frame.set_eval_frame(compiler)
    try:
        return function(*args)
    finally:
        torch._C._dynamo.eval_frame.set_eval_frame(previous)
