"""One self-contained page that compares the plans of a plan file."""

import base64
import json
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..schedule import Schedule

_OWN = Path(__file__).with_name("_page_files")
# The report's page has these too.
_COMMON = Path(__file__).parents[1] / "_pages"
_STYLES = (_COMMON / "common.css", _OWN / "page.css")
_SCRIPTS = (
    *(_COMMON / name for name in ("common.js", "time_chart.js", "schedule.js")),
    *(_OWN / name for name in ("scatter.js", "main.js")),
)

# Long, and not shown as they are.
_LEFT_OUT = ("stages", "layouts")
# A step has this many ticks, in which the page counts time.
_TICKS = 10**9


def format_page(document: Mapping[str, Any], file: str | os.PathLike[str] | None = None) -> str:
    """Returns the HTML for the contents of a plan file. `file` is where that is saved, if it is."""
    data = {
        "job": document["job"],
        "file": None if file is None else os.fspath(file),
        "plans": [_describe(plan) for plan in document["plans"]],
    }
    parts = {
        "style": "".join(path.read_text(encoding="utf-8") for path in _STYLES),
        "script": "".join(path.read_text(encoding="utf-8") for path in _SCRIPTS),
        # Without a `<`, nothing in the data can end the element that holds it.
        "data": json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
    }
    template = (_OWN / "page.html").read_text(encoding="utf-8")
    return re.sub(r"/\* (\w+) \*/", lambda match: parts[match[1]], template)


def _describe(plan: Mapping[str, Any]) -> dict[str, Any]:
    described = {key: value for key, value in plan.items() if key not in _LEFT_OUT}
    if plan.get("stages"):
        try:
            described["pipeline"] = _play(plan)
        except ValueError as error:
            # A schedule's CSV file may be on another machine. The rest still compares.
            described["pipeline_fault"] = str(error)
    return described


def _play(plan: Mapping[str, Any]) -> dict[str, Any]:
    options, stages = plan["options"], plan["stages"]
    ranks = plan["mesh"][options["stages"]]
    chunks = len(stages) // ranks
    name = options.get("schedule")
    if not isinstance(name, str):
        name = "interleaved" if chunks > 1 else "1f1b"
    if os.path.isfile(name):
        schedule = Schedule.load(name)
    else:
        schedule = Schedule(name, ranks, options.get("microbatches", 1), chunks)

    passes = schedule.tabulate(stages)
    homes = np.array(schedule.rank_of_stage)
    tick_s = passes["end_s"].max() / _TICKS or 1.0
    before, after = (
        np.bincount(homes, [stage.get(key, 0) for stage in stages]).tolist()
        for key in ("before_s", "after_s")
    )
    rank_of_pass = homes[passes["stage"]]
    return {
        "schedule": name,
        "stages": len(stages),
        "microbatches": schedule.microbatches,
        "tick_s": tick_s,
        "ranks": [
            {
                "before": before[rank],
                "after": after[rank],
                "passes": _pack(passes[rank_of_pass == rank], tick_s),
            }
            for rank in range(schedule.ranks)
        ],
    }


def _pack(passes: NDArray[np.void], tick_s: float) -> str:
    """A rank's passes as deflated rows of five integers, which `unpackPasses` in main.js reads.

    Micro-batches and times are differences from the pass before. The rows then repeat, as the
    schedule does, and thousands take a few hundred bytes.
    """
    waits = passes["start_s"] - np.append(0, passes["end_s"][:-1])
    columns = (
        np.ascontiguousarray(passes["kind"]).view(np.uint32),
        passes["stage"],
        np.diff(passes["microbatch"], prepend=0),
        np.rint(waits / tick_s),
        np.rint((passes["end_s"] - passes["start_s"]) / tick_s),
    )
    rows = np.stack(columns, axis=1).astype("<i4")
    return base64.b64encode(zlib.compress(rows.tobytes())).decode()
