"""What the devices' worker does. Executables and arrays stay in it."""

import ctypes
import json
import weakref
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _capi
from ._capi import Handle, Int64, Printed, c, make_list
from ._ir import Source, parse
from ._worker import Resident, give_up
from .errors import RunError


class Executable(Resident[int]):
    def __init__(self, handle: int) -> None:
        super().__init__(handle)
        weakref.finalize(self, c.mwExecutableDestroy, handle)


class Array(Resident[int]):
    def __init__(self, handle: int) -> None:
        super().__init__(handle)
        weakref.finalize(self, c.mwArrayDestroy, handle)


# An array that is there already, a whole tensor, or the seed of a random one.
Input: TypeAlias = Resident[int] | NDArray[Any] | int
# An array and its shape.
Placed: TypeAlias = tuple[Resident[int], tuple[int, ...]]


def load(partitioned: Source) -> Resident[int]:
    with parse(partitioned) as module:
        return Executable(module.require(c.mwExecutableCreate(module.handle)))


def load_unsharded(annotated: Source, grad: bool) -> Resident[int]:
    with parse(annotated) as module:
        module.require(c.mwModuleUnshard(module.handle, grad))
        return Executable(module.require(c.mwExecutableCreate(module.handle)))


def _describe(array: Resident[int]) -> Placed:
    rank = c.mwArrayGetRank(array.value)
    return array, tuple(c.mwArrayGetDimSize(array.value, dim) for dim in range(rank))


def _place(executable: Resident[int], index: int, value: Input) -> Resident[int]:
    if isinstance(value, Resident):
        return value
    error = Printed()
    if isinstance(value, int):
        handle = c.mwExecutableCreateRandomArgument(executable.value, index, value, *error.sink)
    else:
        whole = np.asarray(value, order="C")
        shape = make_list(Int64, whole.shape)
        handle = c.mwExecutableSplitArgument(
            executable.value, index, *shape, whole.nbytes, whole.ctypes.data, *error.sink
        )
    if not handle:
        raise RunError(str(error))
    return Array(handle)


def place(executable: Resident[int], inputs: dict[int, Input]) -> list[Placed]:
    return [_describe(_place(executable, index, value)) for index, value in inputs.items()]


def _make_options(timeout: float, poison: bool, traffic: Printed) -> _capi.RunOptions:
    on_unresponsive = _capi.StringCallback(lambda text, _: give_up(RunError(str(text))))
    return _capi.RunOptions(timeout, poison, traffic.sink[0], on_unresponsive)


def run(
    executable: Resident[int], inputs: Sequence[Input], timeout: float, poison: bool = False
) -> tuple[list[Placed], dict[str, Any]]:
    """Returns the results, and the traffic."""
    arrays = [_place(executable, index, value) for index, value in enumerate(inputs)]
    _, arguments = make_list(Handle, (array.value for array in arrays))
    results = (Handle * c.mwExecutableGetNumResults(executable.value))()
    error, traffic = Printed(), Printed()
    options = _make_options(timeout, poison, traffic)
    if not c.mwExecutableRun(executable.value, arguments, results, options, *error.sink):
        raise RunError(str(error))
    return [_describe(Array(handle)) for handle in results], json.loads(str(traffic))


def join(
    array: Resident[int], dtype: np.dtype[Any], compare_replicas: bool = False
) -> NDArray[Any]:
    whole = np.empty(_describe(array)[1], dtype)
    error = Printed()
    if not c.mwArrayJoin(
        array.value, compare_replicas, whole.nbytes, whole.ctypes.data, *error.sink
    ):
        raise RunError(str(error))
    return whole


def get_shard(array: Resident[int], dtype: np.dtype[Any], device: int) -> NDArray[Any]:
    rank = c.mwArrayGetRank(array.value)
    shard = np.empty([c.mwArrayGetShardDimSize(array.value, dim) for dim in range(rank)], dtype)
    ctypes.memmove(shard.ctypes.data, c.mwArrayGetShardData(array.value, device), shard.nbytes)
    return shard


def check_replicas(
    executable: Resident[int],
    inputs: Sequence[Input],
    timeout: float,
    dtypes: Sequence[np.dtype[Any]],
) -> list[tuple[bool, str]]:
    """Returns for each result whether the devices that hold the same part of it agree."""
    results, _ = run(executable, inputs, timeout, poison=True)
    verdicts = []
    for (array, _), dtype in zip(results, dtypes, strict=True):
        try:
            join(array, dtype, compare_replicas=True)
            verdicts.append((True, "no value was checked, only that replicas agree"))
        except RunError as error:
            verdicts.append((False, str(error)))
    return verdicts


def check(
    executable: Resident[int],
    reference: Resident[int],
    inputs: Sequence[Input],
    timeout: float,
    rtol: float | None,
    atol: float,
    allow_nonfinite: bool,
) -> list[tuple[bool, str]]:
    """Returns a verdict on each result."""
    actual, _ = run(executable, inputs, timeout, poison=True)
    if rtol is None:
        rtol = c.mwExecutableGetTolerance(reference.value)
    arrays = [_place(reference, index, value) for index, value in enumerate(inputs)]
    has_own_inputs = not any(isinstance(value, int) for value in inputs)
    passes = (ctypes.c_bool * len(actual))()
    texts: list[str] = []
    error = Printed()
    if not c.mwExecutableCheckResults(
        reference.value,
        make_list(Handle, (array.value for array in arrays))[1],
        make_list(Handle, (array.value for array, _ in actual))[1],
        _make_options(timeout, True, Printed()),
        _capi.Tolerance(rtol, atol, allow_nonfinite, has_own_inputs),
        passes,
        _capi.StringCallback(lambda text, _: texts.append(str(text))),
        *error.sink,
    ):
        raise RunError(str(error))
    return list(zip(passes, texts, strict=True))
