"""Where a pipeline is cut, and by which schedule it runs."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from ... import _patterns
from ..._checks import check_type
from ..._device_program import DeviceProgram, walk
from ...schedule import Schedule
from .._graph import Node, Value, identify
from .._step import Step


def _find_main_line(step: Step) -> dict[Node, Value]:
    """Returns the ops of the forward pass that depend on both weights and inputs, each with a
    result on which a cut can be pinned."""
    captured, nodes, loop = step.capture, step.nodes, step.loop
    learned = {captured.state[name] for name in captured.parameters}
    fed = set(captured.forward.inputs.values())
    for node in nodes:
        for reached in (learned, fed):
            if not reached.isdisjoint(node.operands):
                reached.update(node.results.values())
    if loop:
        nodes = nodes[nodes.index(loop.first) : nodes.index(loop.last)]
    forward = [node for node in nodes if not node.is_backward]
    usable = learned & fed & {v for node in forward for v in node.operands if not v.routed_width}
    return {node: v for node in forward for v in reversed(node.results.values()) if v in usable}


def _make_plain_schedule(like: Schedule, count: int) -> Schedule:
    """Runs all forward passes and then all backward ones, with the stages where `like` has them."""

    def list_cells(rank: int) -> Iterator[str]:
        stages = [stage for stage, home in enumerate(like.rank_of_stage) if home == rank]
        for kind, order in (("F", stages), ("B", stages[::-1])):
            yield from (f"{stage}{kind}{number}" for stage in order for number in range(count))

    return Schedule.from_csv("\n".join(",".join(list_cells(rank)) for rank in range(like.ranks)))


class Stages:
    """What the options `stages`, `schedule` and `cuts` say, for all steps of one model."""

    def __init__(self, module: torch.nn.Module, options: Mapping[str, Any]) -> None:
        check_type(options["stages"], str, "stages, which names an axis of the mesh,")
        cuts, names = options.get("cuts") or (), [n for n, _ in module.named_modules() if n]
        self._modules = [
            names[index]
            for pattern in ([cuts] if isinstance(cuts, str) else cuts)
            for index in _patterns.find(pattern, names, "module")
        ]
        given = options.get("schedule")
        if isinstance(given, os.PathLike) or (isinstance(given, str) and os.path.isfile(given)):
            given = Schedule.load(given)
        # The user's own schedule, which is for one number of micro-batches.
        self.schedule = given if isinstance(given, Schedule) else None
        self._folder = tempfile.TemporaryDirectory() if self.schedule else None

    def get_options(self, step: Step, *, is_first: bool) -> dict[str, Path]:
        """Returns the options of the compiler that take the place of the user's."""
        if not self.schedule or not self._folder:
            return {}
        schedule, count = self.schedule, step.loop.count if step.loop else 1
        if count != schedule.microbatches:
            if is_first and step.capture.backward.results:
                raise ValueError(
                    f"the schedule is for {schedule.microbatches} micro-batches, but a rank's "
                    f"examples go into {count}"
                )
            schedule = _make_plain_schedule(schedule, count)
        schedule.save(path := Path(self._folder.name, f"{count}.csv"))
        return {"schedule": path}

    def find_cuts(self, step: Step) -> set[Value]:
        """Returns the last value that each of the user's modules makes."""
        line, cuts = _find_main_line(step) if self._modules else {}, set()
        for name in self._modules:
            inside = (v for n, v in line.items() if f"{n.place.module}.".startswith(f"{name}."))
            if not (values := list(inside)):
                raise ValueError(
                    f"no stage can end after '{name}', which computes nothing from both weights "
                    "and examples"
                )
            cuts.add(values[-1])
        return cuts


def follow_cuts(step: Step, first: Step, program: DeviceProgram) -> set[Value]:
    """Returns the cuts of `step` that are nearest to those which `program` has for `first`."""
    stages = {
        first.nodes[each.payload]: outer.role.stage
        for outer in walk(program.instructions)
        if outer.role and outer.role.kind == "F"
        for each in outer.body
        if each.payload is not None
    }
    last = max(outer.role.stage for outer in walk(program.instructions) if outer.role)
    known = {key: stages.get(node, last) for key, node in identify(_find_main_line(first))}
    line = _find_main_line(step)
    ends = {known.get(key, last): line[node] for key, node in identify(line)}
    return {value for stage, value in ends.items() if stage != last}
