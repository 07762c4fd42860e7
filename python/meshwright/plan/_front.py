"""`search`: from a model or a program to its best plans."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import compiler
from .._checks import to_int64
from ..errors import warn
from ..sharding import Mesh
from ._estimates import Hardware
from ._plans import Job, Plan
from ._program import ProgramWorkload
from ._recipes import Recipe, check_pins
from ._search import Search, start_processes

_EMPTY_PROGRAM = "func.func @main() { return }"
# AdamW in mixed precision.
_DEFAULT_OPTIONS = {"optimizer_state": 2, "master_weights": "f32"}


def describe_machine(machine: str | os.PathLike[str] | None) -> dict[str, Any]:
    """Refuses one that does not exist."""
    return compiler.compile(_EMPTY_PROGRAM, Mesh(dp=1), machine=machine).report.data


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
            MLIR program without a mesh, as for `meshwright.compile`.
        args: For a module, an example of a whole step's batch.
        kwargs: The same by keyword.
        devices: Their number.
        machine: A preset or a machine file.
        memory_limit: The most bytes that a device may hold, by default the machine's.
        pin: Choices that are fixed: `dp`, `tp`, `pp`, `cp`, `ep`, `zero`, `recompute`,
            `microbatches`, `schedule` and `stages_per_rank`.
        count: The most plans to return.
        name: What the plans call the model.
        processes: How many work at once, by default one for each core. No result depends on it.
        on_progress: Is told what the search is doing.
        options: Others of `meshwright.compile`. `optimizer_state` is 2, `master_weights` is "f32",
            and for a program `grad` is on.
    """
    devices, count = to_int64(devices, "devices", 1), to_int64(count, "count", 1)
    if devices >= 2**31:
        raise ValueError(f"devices must be less than 2**31, not {devices}")
    if taken := options.keys() & {*Recipe._fields, "stages", "auto", "mesh"}:
        raise TypeError(f"the search chooses '{min(taken)}'; to fix a choice, put it in `pin`")
    pins, hardware = check_pins(pin or {}), describe_machine(machine)
    given = {"machine": machine, "memory_limit": memory_limit and int(memory_limit)}
    options = _DEFAULT_OPTIONS | options | {k: v for k, v in given.items() if v is not None}

    workload: Any
    if isinstance(model, str | bytes | os.PathLike):
        options = {"grad": True} | options
        workload = ProgramWorkload(model, {**options, "memory_limit": None})
        name = name or (os.fspath(model) if isinstance(model, os.PathLike) else "@main")
    else:
        from ..torch._workload import ModuleWorkload

        on_progress("capturing the model")
        workload = ModuleWorkload(model, args, kwargs or {})
    job = Job(
        name or type(model).__name__,
        devices,
        hardware["machine"],
        int(hardware["machine_memory_bytes"] if memory_limit is None else memory_limit),
        workload.outline.batch,
        workload.outline.sequence,
        workload.inputs,
        workload.parameters,
    )
    with start_processes(workload, processes) as pool:
        searcher = Search(workload, pool, job, Hardware.read(hardware), options, on_progress)
        plans = searcher.run(pins, count)
    for remark in plans[0].figures.get("remarks", ()):
        warn(remark)
    return plans
