"""`search`: from a model or a program to its best plans."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import compiler
from .._checks import to_int64
from ..errors import warn
from ..sharding import Mesh
from ._estimates import Hardware
from ._plans import Inputs, Job, Plan
from ._program import ProgramWorkload
from ._recipes import Recipe, check_pins
from ._search import Search, start_processes
from ._workload import NO_LIMIT, Workload

_EMPTY_PROGRAM = "func.func @main() { return }"
# AdamW in mixed precision.
_DEFAULT_OPTIONS = {"optimizer_state": 2, "master_weights": "f32"}


def describe_machine(machine: str | os.PathLike[str] | None) -> dict[str, Any]:
    """Refuses one that does not exist."""
    return compiler.compile(_EMPTY_PROGRAM, Mesh(dp=1), machine=machine).report.data


def _find_sequence(inputs: Inputs) -> int | None:
    """The length of the token ids, which are the largest matrix of integers."""
    ids = (shape for shape, dtype in inputs.values() if dtype in ("int32", "int64"))
    return max((shape[1] for shape in ids if len(shape) == 2), default=None)


def search(
    model: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    devices: int,
    machine: str | os.PathLike[str] | None = None,
    memory_limit: float | None = None,
    pin: Mapping[str, int | str] | None = None,
    count: int = 4,
    name: str | None = None,
    processes: int | None = None,
    on_progress: Callable[[str], None] = lambda _: None,
    **options: Any,
) -> list[Plan]:
    """Returns the fastest plans for a training step, best first, or raises `NothingFitsError`.

    Args:
        model: A `torch.nn.Module` that returns a loss, which may be on the `meta` device. Or an
            MLIR program, as for `meshwright.compile`, whose annotations are left out.
        args: For a module, an example of a whole step's batch.
        kwargs: The same by keyword.
        devices: Their number.
        machine: A preset or a machine file.
        memory_limit: The most bytes that a device may hold, by default the machine's.
        pin: Choices that are fixed: `dp`, `tp`, `pp`, `cp`, `ep`, `zero`, `recompute`,
            `microbatches`, `schedule` and `stages_per_rank`.
        count: The most plans to return.
        name: What the plans call the model.
        processes: How many work at once, by default one for each core up to four. No result
            depends on it.
        on_progress: Is told what the search is doing.
        options: Others of the pipeline. `optimizer_state` is 2, `master_weights` is "f32",
            and for a program with one result `grad` is on.
    """
    devices, count = to_int64(devices, "devices", 1), to_int64(count, "count", 1)
    if devices >= 2**31:
        raise ValueError(f"devices must be less than 2**31, not {devices}")
    if taken := options.keys() & {*Recipe._fields, "stages", "auto", "mesh"}:
        raise TypeError(f"the search chooses '{min(taken)}'; to fix a choice, put it in `pin`")
    if taken := options.keys() & {"in_shardings", "out_shardings", "params", "plan"}:
        raise TypeError(f"search() got an unexpected keyword argument '{min(taken)}'")
    if memory_limit is not None and not 1 <= memory_limit < NO_LIMIT:
        raise ValueError(f"memory_limit is a number of bytes, such as 80e9: {memory_limit!r}")
    pins, hardware = check_pins(pin or {}), describe_machine(machine)
    given = {"machine": machine, "memory_limit": int(memory_limit) if memory_limit else None}
    options = _DEFAULT_OPTIONS | options | {k: v for k, v in given.items() if v is not None}

    workload: Workload
    if isinstance(model, str | bytes | os.PathLike):
        workload = program = ProgramWorkload(model, devices)
        options = {"grad": program.returns_only_loss} | options
        name = name or (os.fspath(model) if isinstance(model, os.PathLike) else "@main")
    else:
        from ..torch._workload import ModuleWorkload

        on_progress("capturing the model")
        workload = ModuleWorkload(model, args, kwargs or {})
    job = Job(
        name or type(model).__name__,
        devices,
        hardware["machine"],
        int(memory_limit or hardware["machine_memory_bytes"]),
        workload.outline.batch,
        _find_sequence(workload.inputs) or workload.outline.sequence,
        workload.inputs,
        workload.parameters,
    )
    with start_processes(workload, processes) as pool:
        searcher = Search(workload, pool, job, Hardware.read(hardware), options, on_progress)
        plans = searcher.run(pins, count)
    for remark in plans[0].figures.get("remarks", ()):
        warn(remark)
    return plans
