"""Pipeline schedules: which passes each rank runs, in which order, and how long a step takes."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import c_double
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _capi, _worker
from ._capi import c
from ._checks import check_type, to_int64
from ._files import write_text

__all__ = ["COST_KEYS", "Action", "Playback", "Schedule", "TimedAction"]

# In the order of `MwActionKind`, and spelt as in PyTorch.
_KINDS = ("F", "I", "W", "B", "SEND_F", "RECV_F", "SEND_B", "RECV_B")

# What the player reads of a report's `stages`, in the order of `MwStageCost`.
COST_KEYS = (
    "forward_s",
    "input_gradient_s",
    "weight_gradient_s",
    "transfer_s",
    "before_s",
    "after_s",
    "resident_bytes",
    "saved_bytes",
    "weight_saved_bytes",
    "transient_bytes",
)

Stages = Sequence[Mapping[str, Any]]
# A CSV, or a name with the numbers of ranks, micro-batches and chunks.
_Recipe = str | tuple[str, int, int, int]


class Action(NamedTuple):
    """A pass (F, B, I or W) or a transfer (SEND_F, RECV_F, SEND_B or RECV_B) of a rank's `stage`.

    `peer` is the rank at the other end of a transfer. With `joins_next`, the next action starts
    with this one: transfers in one group, or a forward and a backward pass that may overlap.
    """

    kind: str
    stage: int
    microbatch: int
    peer: int | None
    joins_next: bool

    def __str__(self) -> str:
        return f"{self.stage}{self.kind}{self.microbatch}"


class TimedAction(NamedTuple):
    action: Action
    start_s: float
    end_s: float


@dataclass(frozen=True)
class Playback:
    """A simulated step. The lists have an entry for each rank.

    `step_s` is its time if all ranks start it together, and `bubble` the fraction of that in which
    the average rank waits. `staggered_step_s` is its time with no barrier between steps.
    """

    step_s: float
    staggered_step_s: float
    bubble: float
    busy_s: list[float]
    peak_bytes: list[float]
    timeline: list[list[TimedAction]] | None


class Schedule:
    """A schedule that misses no action, and cannot block. Any other is a `ValueError`.

    The names are gpipe, 1f1b, interleaved, zb-h1, zb-h2, zb-v and dualpipe-v. `chunks` counts the
    stages on each rank, which only interleaved leaves open.
    """

    def __init__(self, name: str, ranks: int, microbatches: int, chunks: int | None = None) -> None:
        check_type(name, str, "a schedule's name")
        sizes = to_int64(ranks, "ranks", 1), to_int64(microbatches, "microbatches", 1)
        self._verify((name, *sizes, 0 if chunks is None else to_int64(chunks, "chunks", 1)))

    def _verify(self, recipe: _Recipe) -> None:
        self._recipe = recipe
        homes, microbatches = _worker.compiler.call(_describe, recipe)
        self.rank_of_stage: tuple[int, ...] = homes
        self.microbatches: int = microbatches
        self.ranks = max(homes) + 1

    @classmethod
    def from_csv(cls, text: str) -> "Schedule":
        """Takes PyTorch's form, in which a row is a rank: `0F0,0F1,0B0,0B1`."""
        check_type(text, str, "a schedule's CSV")
        schedule = cls.__new__(cls)
        schedule._verify(text)
        return schedule

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Schedule":
        try:
            return cls.from_csv(Path(path).read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None

    def to_csv(self) -> str:
        """The form that PyTorch calls `compute_only`."""
        return _worker.compiler.call(_print_csv, self._recipe)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_text(path, self.to_csv())

    def actions(self, rank: int, stages: Stages | None = None) -> list[Action]:
        """What `rank` runs, with groups of sends and receives that cannot block.

        Stages on one rank need no transfer. `stages` lets the order of the transfers follow the
        stages' times, and must be the same for all ranks.
        """
        if to_int64(rank, "the rank", 0) >= self.ranks:
            raise ValueError(f"the schedule has {self.ranks} ranks, and so no rank {rank}")
        costs = None if stages is None else self._flatten(stages)
        return _worker.compiler.call(list_actions, self._recipe, rank, costs)

    def play(self, stages: Stages, *, timeline: bool = False) -> Playback:
        """Simulates a step. `stages` is as in a report; what it lacks of `COST_KEYS` is zero."""
        costs = self._flatten(stages)
        return _worker.compiler.call(_play, self._recipe, self.ranks, costs, timeline)

    def tabulate(self, stages: Stages) -> NDArray[np.void]:
        """The timeline of `play` as one array, which is several times faster for a long step.

        The passes come rank by rank, with the fields `kind`, `stage`, `microbatch`, `start_s`
        and `end_s`.
        """
        return _worker.compiler.call(_tabulate, self._recipe, self.ranks, self._flatten(stages))

    def _flatten(self, stages: Stages) -> list[float]:
        if len(stages) != len(self.rank_of_stage):
            raise ValueError(
                f"the schedule has {len(self.rank_of_stage)} stages, not {len(stages)}"
            )
        costs = []
        for index, stage in enumerate(stages):
            if "forward_s" not in stage:
                raise ValueError(f"stage {index} has no forward_s")
            for key in COST_KEYS:
                costs.append(float(stage.get(key, 0)))
                if not 0 <= costs[-1] < math.inf:
                    raise ValueError(f"the {key} of stage {index} cannot be {stage[key]}")
        return costs

    def __repr__(self) -> str:
        name = "from CSV" if isinstance(self._recipe, str) else self._recipe[0]
        sizes = f"{len(self.rank_of_stage)} stages on {self.ranks} ranks"
        return f"<Schedule {name}: {sizes}, {self.microbatches} micro-batches>"


# The rest runs in the worker.


@contextmanager
def _create(recipe: _Recipe) -> Iterator[int]:
    error = _capi.Printed()
    if isinstance(recipe, str):
        handle = c.mwScheduleCreateParse(recipe, *error.sink)
    else:
        handle = c.mwScheduleCreate(*recipe, *error.sink)
    if not handle:
        raise ValueError(str(error))
    try:
        yield handle
    finally:
        c.mwScheduleDestroy(handle)


def _describe(recipe: _Recipe) -> tuple[tuple[int, ...], int]:
    with _create(recipe) as handle:
        stages = range(c.mwScheduleGetNumStages(handle))
        homes = tuple(c.mwScheduleGetRankOfStage(handle, stage) for stage in stages)
        return homes, c.mwScheduleGetNumMicrobatches(handle)


def _print_csv(recipe: _Recipe) -> str:
    printed = _capi.Printed()
    with _create(recipe) as handle:
        c.mwSchedulePrintCsv(handle, *printed.sink)
    return str(printed)


def _convert(action: _capi.Action) -> Action:
    peer = action.peer if action.peer >= 0 else None
    return Action(_KINDS[action.kind], action.stage, action.microbatch, peer, action.joinsNext)


def list_actions(recipe: _Recipe, rank: int, costs: list[float] | None) -> list[Action]:
    actions: list[Action] = []
    collect = _capi.ActionCallback(lambda action, _: actions.append(_convert(action)))
    array = None if costs is None else _capi.make_list(c_double, costs)[1]
    with _create(recipe) as handle:
        c.mwScheduleWalkActions(handle, rank, array, collect, None)
    return actions


def _play(recipe: _Recipe, ranks: int, costs: list[float], has_timeline: bool) -> Playback:
    totals = (_capi.RankTotals * ranks)()
    rows: list[list[TimedAction]] = [[] for _ in range(ranks)]
    with _create(recipe) as handle:

        def collect(action: _capi.Action, start: float, end: float, _: object) -> None:
            rank = c.mwScheduleGetRankOfStage(handle, action.stage)
            rows[rank].append(TimedAction(_convert(action), start, end))

        callback = _capi.TimedActionCallback(collect if has_timeline else 0)
        step = c.mwSchedulePlay(handle, _capi.make_list(c_double, costs)[1], totals, callback, None)
    return Playback(
        step.seconds,
        step.staggeredSeconds,
        step.bubble,
        [rank.busy for rank in totals],
        [rank.peakBytes for rank in totals],
        rows if has_timeline else None,
    )


def _tabulate(recipe: _Recipe, ranks: int, costs: list[float]) -> NDArray[np.void]:
    rows = []

    def collect(action: _capi.Action, start: float, end: float, _: object) -> None:
        rows.append((_KINDS[action.kind], action.stage, action.microbatch, start, end))

    with _create(recipe) as handle:
        totals, callback = (_capi.RankTotals * ranks)(), _capi.TimedActionCallback(collect)
        c.mwSchedulePlay(handle, _capi.make_list(c_double, costs)[1], totals, callback, None)
    fields = {"kind": "U1", "stage": "i4", "microbatch": "i4", "start_s": "f8", "end_s": "f8"}
    return np.array(rows, dtype=list(fields.items()))
