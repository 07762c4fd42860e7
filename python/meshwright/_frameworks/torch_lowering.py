"""torch-mlir's passes. They assert on some input, so this runs in a worker, without PyTorch."""

from typing import Any

from torch_mlir import ir, passmanager
from torch_mlir.dialects import torch as torch_dialect

from .mlir import ForeignModule

_TO_LINALG = (
    "torchdynamo-export-to-torch-backend-pipeline,"
    "torch-backend-to-linalg-on-tensors-backend-pipeline"
)


def make_context() -> Any:
    context = ir.Context()
    torch_dialect.register_dialect(context)
    return context


def parse(text: str) -> ForeignModule:
    context = make_context()
    # The passes load the dialects that they make, but the parser does not.
    context.allow_unregistered_dialects = True
    return ForeignModule(ir.Module.parse(text, context), ir, passmanager)


def lower_to_linalg(text: str) -> str:
    module = parse(text)
    module.run(_TO_LINALG)
    return module.get_text()
