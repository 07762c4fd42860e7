"""From a function of tensors to Linalg, through `torch.export` and torch-mlir."""

import contextlib
import operator
import os
import re
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch._export.utils import _compiling_state_context
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch_mlir import fx
from torch_mlir.extras.fx_decomp_util import get_decomposition_table
from torch_mlir.extras.fx_importer import FxImporter

from .. import _worker
from ..errors import CompileError, Location
from . import torch_lowering
from .mlir import ForeignModule, refuse
from .torch_corrections import get_corrections, get_early_corrections, get_widenings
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


def find_current_line() -> Location | None:
    """Returns the line of the model that is being traced."""
    return _find_caller(
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None)
    )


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
            location = find_current_line()
            self._forward.setdefault(torch.autograd._get_sequence_nr() - 1, location)
        torch.fx.traceback.set_stack_trace([_format(location)])
        return op(*args, **(kwargs or {}))


def _record(function: Callable[..., Any], tensors: Sequence[Any]) -> Any:
    """`torch.export` alone would inline a custom function's forward, and lose its backward."""

    def run(*inputs: Any) -> Any:
        with torch.enable_grad(), torch.fx.traceback.preserve_node_meta(), _SourceLines():
            return function(*inputs)

    table = get_backward_decompositions() | get_early_corrections()
    trace = make_fx(run, table, tracing_mode="fake", _allow_non_fake_inputs=True)
    try:
        # Models ask whether they are being exported, and then avoid looking at their data.
        with _compiling_state_context():
            return trace(*tensors)
    except GuardOnDataDependentSymNode as error:
        stack = reversed(traceback.extract_tb(error.__traceback__))
        location = _find_caller((frame.filename, frame.lineno or 0) for frame in stack)
        raise refuse(
            "cannot import Python code that depends on a tensor's data",
            location or find_current_line(),
        ) from error


def _get_line(node: Any) -> Location | None:
    frames = re.findall(r'File "([^"]+)", line (\d+)', node.stack_trace or "")
    return _find_caller((file, int(line)) for file, line in reversed(frames))


def _check_and_locate(node: Any) -> None:
    location = _get_line(node)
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


@contextlib.contextmanager
def _without_fused_kernels() -> Iterator[None]:
    """Those for attention and RNNs are opaque, and their decompositions change strides."""
    was_enabled = torch.backends.mkldnn.enabled
    torch._C._set_mkldnn_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch._C._set_mkldnn_enabled(was_enabled)


def _lower(raw: Any) -> str:
    text = raw.operation.get_asm(enable_debug_info=True)
    return _worker.compiler.call(torch_lowering.lower_to_linalg, text)


def _isolate(node: Any) -> Any:
    """Returns a graph of only `node`."""
    graph = torch.fx.Graph()
    copies = {source: graph.placeholder(source.name) for source in node.all_input_nodes}
    for source, copy in copies.items():
        copy.meta = source.meta
    parts = [user for user in node.users if user.target is operator.getitem]
    for member in (node, *parts):
        copies[member] = graph.node_copy(member, copies.__getitem__)
    graph.output(tuple(copies[member] for member in parts or [node]))
    return graph


def _blame(graph: Any) -> None:
    """Raises for the first op that fails alone. torch-mlir names others, or crashes."""
    tried = set()
    for node in graph.nodes:
        if not isinstance(node.target, torch._ops.OpOverload) or not node.users:
            continue
        operands = torch.fx.map_arg((node.args, node.kwargs), lambda source: source.meta["val"])
        if (kind := f"{node.target}{operands}") in tried:
            continue
        tried.add(kind)
        try:
            importer = FxImporter(context=torch_lowering.make_context())
            importer.import_stateless_graph(_isolate(node))
            _lower(importer.module)
        except Exception as error:
            reason = error.diagnostics[0].message if isinstance(error, CompileError) else error
            message = f"cannot import '{node.target}': torch-mlir cannot lower it: {reason}"
            raise refuse(message, _get_line(node)) from None


def export(function: Callable[..., Any], tensors: Sequence[Any]) -> ForeignModule:
    """Lowers a function that takes and returns tensors. It may call autograd."""
    # A program's arguments are in row-major order, whatever the examples' strides are.
    plain = [tensor.detach().reshape(-1).view(tensor.shape) for tensor in tensors]
    inputs = [
        copy.detach().requires_grad_(tensor.requires_grad)
        for copy, tensor in zip(plain, tensors, strict=True)
    ]
    with _without_fused_kernels(), warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.export.export(_record(function, inputs), tuple(plain))
        table = get_decomposition_table() | get_corrections()
        del table[torch.ops.aten._unsafe_index_put.default]
        program = program.run_decompositions(table)
        if widenings := get_widenings(program.graph):
            program = program.run_decompositions(widenings)
    for node in program.graph.nodes:
        _check_and_locate(node)
        _count_dim_from_front(node)
        if node.target == torch.ops.aten._unsafe_index_put.default:
            node.target = torch.ops.aten.index_put.default
        # Where the module lies says nothing about the mesh, and torch-mlir takes only the CPU.
        if node.kwargs.get("device"):
            node.update_kwarg("device", torch.device("cpu"))
    try:
        return torch_lowering.parse(_lower(fx.export_and_import(program, decomposition_table={})))
    except Exception:
        _blame(program.graph)
        raise
