"""From a function of tensors to Linalg, through `torch.export` and torch-mlir."""

import os
import re
import traceback
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch._export.utils import _compiling_state_context
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch_mlir import fx
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from .. import _worker
from ..errors import Location
from . import torch_lowering
from .mlir import ForeignModule, refuse
from .torch_decompositions import get_backward_decompositions

# A line of these says less than the line of the model that calls them.
_LIBRARIES = tuple(
    folder + os.sep
    for folder in (os.path.dirname(torch.__file__), os.path.dirname(os.path.dirname(__file__)))
)


def _find_caller(frames: Iterable[tuple[str, int]]) -> Location | None:
    """Returns the first of `frames` that is the model's own."""
    own = (
        frame for frame in frames if not frame[0].startswith((*_LIBRARIES, "<frozen", "<string>"))
    )
    return next((Location(file, line, 0) for file, line in own), None)


def _format(location: Location | None) -> str:
    return f'File "{location.file}", line {location.line}, in forward' if location else ""


class _SourceLines(TorchDispatchMode):  # type: ignore[misc]
    """Gives each traced op its line, and each backward op that of its forward op."""

    def __init__(self) -> None:
        super().__init__()
        self._forward: dict[int, Location | None] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if node := torch._C._current_autograd_node():
            location = self._forward.get(node._sequence_nr())
        else:
            stack = traceback.walk_stack(None)
            location = _find_caller((frame.f_code.co_filename, line) for frame, line in stack)
            self._forward.setdefault(torch.autograd._get_sequence_nr() - 1, location)
        torch.fx.traceback.set_stack_trace([_format(location)])
        return op(*args, **(kwargs or {}))


def _record(function: Callable[..., Any], tensors: Sequence[Any]) -> Any:
    """`torch.export` alone would inline a custom function's forward, and lose its backward."""

    def run(*inputs: Any) -> Any:
        with torch.enable_grad(), torch.fx.traceback.preserve_node_meta(), _SourceLines():
            return function(*inputs)

    trace = make_fx(
        run, get_backward_decompositions(), tracing_mode="fake", _allow_non_fake_inputs=True
    )
    try:
        # Models ask whether they are being exported, and then avoid looking at their data.
        with _compiling_state_context():
            return trace(*tensors)
    except GuardOnDataDependentSymNode as error:
        stack = reversed(traceback.extract_tb(error.__traceback__))
        location = _find_caller((frame.filename, frame.lineno or 0) for frame in stack)
        raise refuse(
            "cannot import Python code that depends on a tensor's data", location
        ) from error


def _check_and_locate(node: Any) -> None:
    frames = re.findall(r'File "([^"]+)", line (\d+)', node.stack_trace or "")
    location = _find_caller((file, int(line)) for file, line in reversed(frames))
    node.stack_trace = _format(location)
    if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
        raise refuse(
            f"cannot import '{node.target}': it draws from PyTorch's global generator; call "
            "eval(), set the probability to 0, or pass the random values in",
            location,
        )
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor) and not all(isinstance(n, int) for n in value.shape):
        raise refuse(f"cannot import '{node.target}': its shape depends on the data", location)


def _count_dim_from_front(node: Any) -> None:
    """torch-mlir's scatters take a negative dimension for an array index, and corrupt memory."""
    if str(node.target).startswith("aten.scatter") and node.args[1] < 0:
        node.update_arg(1, node.args[1] + max(node.meta["val"].dim(), 1))


def export(function: Callable[..., Any], tensors: Sequence[Any]) -> ForeignModule:
    """Lowers a function that takes and returns tensors. It may call autograd."""
    # The fused attention kernels are opaque, and their decompositions change strides.
    with sdpa_kernel(SDPBackend.MATH), warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        graph = _record(function, tensors)
        program = torch.export.export(graph, tuple(tensor.detach() for tensor in tensors))
        program = program.run_decompositions(get_decomposition_table())
    for node in program.graph.nodes:
        _check_and_locate(node)
        _count_dim_from_front(node)
        # Where the module lies says nothing about the mesh, and torch-mlir takes only the CPU.
        if node.kwargs.get("device"):
            node.update_kwarg("device", torch.device("cpu"))
    raw = fx.export_and_import(program, decomposition_table={})
    text = raw.operation.get_asm(enable_debug_info=True)
    return torch_lowering.parse(_worker.compiler.call(torch_lowering.lower_to_linalg, text))
