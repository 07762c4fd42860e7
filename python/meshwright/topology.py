"""Meshes from degrees of parallelism."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from . import _attributes, _worker
from ._checks import to_int64
from ._tools import run_tool
from .errors import CompileError, ToolError
from .sharding import Mesh


@dataclass(frozen=True)
class RankInfo:
    """Where one rank is. `ranks` lists each group that it is in, and `indices` its place there."""

    node: int
    local_rank: int
    coordinates: dict[str, int]
    ranks: dict[str, list[int]]
    indices: dict[str, int]


class Topology:
    """Data, tensor, expert, context and Ulysses parallelism, as in `Topology(dp=2, tp=4, ep=2)`.

    A degree that is left out is 1, except that `dp` takes what the others leave of `world`.
    On `mesh`, a spec may name each degree, and "unified", "model_parallel", "expert_dp" or "world".
    `pp` repeats the others along a first axis of that name, for `stages="pp"`.
    """

    def __init__(
        self,
        *,
        dp: int | None = None,
        tp: int | None = None,
        ep: int | None = None,
        cp: int | None = None,
        ulysses: int | None = None,
        pp: int | None = None,
        world: int | None = None,
    ) -> None:
        given = {"dp": dp, "tp": tp, "ep": ep, "cp": cp, "ulysses": ulysses}
        given |= {"pp": pp, "world": world}
        self._sizes = {
            name: to_int64(size, name, 1) for name, size in given.items() if size is not None
        }
        try:
            self.mesh: Mesh = _worker.compiler.call(_attributes.get_topology_mesh, self._sizes)
        except CompileError as error:
            raise ValueError(error.diagnostics[0].message) from None

    def _query(self, **question: int) -> Any:
        words = (f"{name}={number}" for name, number in (self._sizes | question).items())
        try:
            return json.loads(run_tool("mw-topology", *words))
        except ToolError as error:
            raise ValueError(str(error).removeprefix("mw-topology: error: ")) from None

    @cached_property
    def _summary(self) -> Any:
        return self._query()

    @property
    def kind(self) -> str:
        """Where the experts lie, such as "base_model_only" or "global_ep"."""
        return str(self._summary["topology"])

    @property
    def is_cross_dp_ep(self) -> bool:
        """Whether tokens travel between copies of the model."""
        return bool(self._summary["is_cross_dp_ep"])

    @property
    def ranks(self) -> dict[str, list[list[int]]]:
        """For each name, such as "tp", all groups of ranks that communicate along it."""
        return dict(self._summary["groups"])

    def locate(self, rank: int, *, per_node: int = 8) -> RankInfo:
        """Ranks fill one node after another."""
        found = self._query(
            rank=to_int64(rank, "the rank", 0), per_node=to_int64(per_node, "per_node", 1)
        )
        return RankInfo(
            found["node"],
            found["local_rank"],
            dict(zip(self.mesh.axis_names, found["coordinates"], strict=True)),
            {name: group["ranks"] for name, group in found["groups"].items()},
            {name: group["index"] for name, group in found["groups"].items()},
        )

    def __repr__(self) -> str:
        return f"Topology({', '.join(f'{name}={size}' for name, size in self._sizes.items())})"
