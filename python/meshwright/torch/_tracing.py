"""The modes above the recorder: they swap in fake weights, and take the writes out of a program."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..errors import Location
from . import _kernels, _private
from ._decompositions.statistics import normalize_batch
from ._experts.capture import routing_experts
from ._graph import replace_all
from ._places import find_current_line, refuse
from ._private import FunctionalTensor, FunctionalTensorMode, OpOverload
from ._recorder import Recorder
from ._respelling import find_respelling

aten = torch.ops.aten

_BATCH_NORMS = (aten.native_batch_norm.default, aten._native_batch_norm_legit.default)


def _unwrap(nested: Any) -> Any:
    return replace_all(FunctionalTensor, _private.unwrap_functional, nested)


def _batch_norm(
    x: Tensor, weight: Any, bias: Any, means: Any, variances: Any, _: bool, rate: float, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """In training. The op writes its statistics without saying so, and takes a whole batch."""
    result, mean, variance, inverse = normalize_batch(x, weight, bias, eps)
    count = x.numel() // x.shape[1]
    for running, new in ((means, mean), (variances, variance * (count / max(count - 1, 1)))):
        if running is not None:
            running.copy_(running * (1 - rate) + new * rate)
    return result, mean, inverse


class Functionalization(FunctionalTensorMode):  # type: ignore[misc]
    """Also notes the first op that writes to each tensor, for a message."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder
        self._writes: dict[int, tuple[OpOverload, Location | None, Tensor]] = {}

    def find_write(self, tensor: FunctionalTensor) -> tuple[OpOverload, Location | None] | None:
        write = self._writes.get(_private.get_storage_identity(tensor))
        return write and write[:2]

    def _note_writes(self, op: OpOverload, args: Any, kwargs: Mapping[str, Any]) -> None:
        for tensor in _kernels.find_written(op, args, kwargs):
            if not isinstance(tensor, FunctionalTensor):
                message = f"cannot import '{op}': it changes a tensor that is not a buffer"
                raise refuse(message, find_current_line())
            # Holding the tensor keeps its storage's identity from being used again.
            write = op, find_current_line(), tensor
            self._writes.setdefault(_private.get_storage_identity(tensor), write)

    def _call_on_copies(self, op: OpOverload, args: Any, kwargs: Any) -> Any:
        """PyTorch would wrap a custom op that writes in a higher-order one."""
        written = list(_kernels.find_written(op, args, kwargs))
        args, kwargs = _unwrap((args, kwargs))
        returned, contents = self._recorder.record_writing(op, args, kwargs)
        with self:
            for tensor, new in zip(written, contents, strict=True):
                tensor.copy_(FunctionalTensor.to_functional(new))
            return replace_all(Tensor, FunctionalTensor.to_functional, returned)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not isinstance(func, OpOverload):
            raise refuse(f"cannot import the higher-order op '{func}'", find_current_line())
        schema, kwargs = _private.get_schema(func), kwargs or {}
        if func in _BATCH_NORMS and (args[5] or schema.is_mutable):
            with self:
                return _batch_norm(*args) if args[5] else aten.native_batch_norm(*args)
        if schema.is_mutable:
            self._note_writes(func, args, kwargs)
            if func.namespace != "aten" and not _private.is_composite(func):
                return self._call_on_copies(func, args, kwargs)
        # PyTorch would order such checks by tokens, where the recorder keeps its own list.
        elif not schema.returns and func.namespace != "profiler":
            return func(*_unwrap(args), **_unwrap(kwargs))
        return super().__torch_dispatch__(func, types, args, kwargs)


class Substitution(TorchFunctionMode):  # type: ignore[misc]
    """Traces a weight however it is reached: through a list, or from the loss function."""

    def __init__(self, traced: Mapping[int, Tensor]) -> None:
        super().__init__()
        self._traced = traced

    def _swap(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._swap, value))
        return self._traced.get(id(value), value)

    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = self._swap(args), {key: self._swap(v) for key, v in (kwargs or {}).items()}
        if respelled := find_respelling(op, args):
            with self:
                return respelled(*args, **kwargs)
        return op(*args, **kwargs)


@contextlib.contextmanager
def tracing(recorder: Recorder) -> Iterator[Functionalization]:
    """Within this, ops are recorded and not run. It leaves the random generator as it was."""
    with (
        torch.random.fork_rng(devices=[]),
        torch.autograd.set_multithreading_enabled(False),
        _private.without_fused_layers(),
        _private.without_logged_errors(),
        routing_experts(recorder),
        torch.compiler.set_stance("force_eager"),
    ):
        # The ops' salts come from this generator, and must be the same on every rank.
        torch.default_generator.manual_seed(0)
        try:
            with recorder, Functionalization(recorder) as mode:
                yield mode
        finally:
            torch.clear_autocast_cache()
