"""The choices that surround the solver: the mesh, the pipeline, micro-batches and ZeRO."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import _patterns
from .._checks import to_int64
from ..sharding import Mesh

# With the stages that each puts on a rank. Of two that take equally long, the first is chosen.
SCHEDULES = [
    ("1f1b", 1),
    ("zb-h1", 1),
    ("zb-v", 2),
    ("interleaved", 2),
    ("dualpipe-v", 2),
    ("zb-h2", 1),
    ("interleaved", 4),
    ("interleaved", 8),
]
_WORDS = {
    "recompute": ["none", "selective", "full", "auto"],
    "schedule": ["gpipe", *dict(SCHEDULES)],
}
_NUMBERS = ["dp", "tp", "pp", "cp", "ep", "zero", "microbatches", "stages_per_rank"]
# A device with fewer tokens of a sequence only waits for their keys.
_MIN_TOKENS = 256


@dataclass(frozen=True)
class Outline:
    """What bounds a model's recipes. Its sizes are in bytes."""

    batch: int
    # The most stages that are worth having.
    layers: int
    dense_bytes: int
    # That of a parameter's element.
    width: float
    # The share of the weights that get a gradient.
    trained: float = 1
    expert_bytes: int = 0
    experts: int = 1
    # For one example and all layers: what they hand on, and what they send to their experts.
    crossing_bytes: float = 0
    routed_bytes: float = 0
    # Of attention, if the layers have that.
    heads: int | None = None
    sequence: int | None = None


class Recipe(NamedTuple):
    """`dp * tp * pp * cp` devices, of which `ep` neighbours hold each expert once."""

    dp: int = 1
    tp: int = 1
    pp: int = 1
    cp: int = 1
    ep: int = 1
    zero: int = 1
    recompute: str = "auto"
    microbatches: int = 1
    schedule: str = "1f1b"
    stages_per_rank: int = 1
    # Whether neighbours are other stages, and not other replicas of one.
    has_near_stages: bool = False

    @property
    def _sizes(self) -> dict[str, int]:
        """The axis `ep` is the part of the replicas that the experts take beyond `cp` and `tp`."""
        near = max(1, self.ep // (self.cp * self.tp))
        outer = [("pp", self.pp), ("dp", self.dp // near)][:: -1 if self.has_near_stages else 1]
        return dict([*outer, ("ep", near), ("cp", self.cp), ("tp", self.tp)])

    def get_axes(self, *names: str) -> tuple[str, ...]:
        """Those that the mesh has. It always has one for the batch."""
        return tuple(name for name in names if self._sizes[name] > 1 or name == "dp")

    @property
    def mesh(self) -> Mesh:
        return Mesh({name: self._sizes[name] for name in self.get_axes(*self._sizes)})

    @property
    def family(self) -> tuple[int, ...]:
        """Of the plans that share this, a user wants to see only the best."""
        return self.dp, self.tp, self.pp, self.cp, self.ep, self.zero

    @property
    def num_axes(self) -> int:
        """Those that split a stage."""
        return sum(size > 1 for name, size in self._sizes.items() if name != "pp")

    @property
    def splits_backward(self) -> bool:
        return self.schedule not in ("gpipe", "1f1b", "interleaved")

    @property
    def data_axes(self) -> tuple[str, ...]:
        return self.get_axes("dp", "ep")

    @property
    def expert_axes(self) -> tuple[str, ...]:
        if self.ep <= self.tp:
            return self.get_axes("tp") if self.ep > 1 else ()
        return self.get_axes("ep", "cp", "tp")

    @property
    def options(self) -> dict[str, Any]:
        """Those of the compiler."""
        options = {
            "zero": self.zero,
            "recompute": self.recompute,
            "microbatches": self.microbatches,
        }
        if self.pp > 1:
            options |= {"stages": "pp", "schedule": self.schedule}
            if self.schedule == "interleaved":
                options["stages_per_rank"] = self.stages_per_rank
        return options

    @property
    def label(self) -> dict[str, Any]:
        """The pins that ask for this recipe."""
        sizes = {name: getattr(self, name) for name in ("dp", "tp", "pp", "cp", "ep")}
        others = {name: value for name, value in self.options.items() if name != "stages"}
        return sizes | others

    def extends(self, other: "Recipe") -> bool:
        """Whether it splits a layer in every way that `other` does, and so works no faster.

        Splitting the experts further may go either way: more tokens travel, and fewer weights. So
        may splitting other weights, if they travel in each micro-batch.
        """
        is_finer = self.tp >= other.tp and self.cp >= other.cp and max(self.zero, 1) >= other.zero
        return is_finer and self.ep == other.ep and (other.zero < 2 or self.tp == other.tp)

    def get_share(self, outline: Outline) -> float:
        """A device's part of a micro-batch, in examples."""
        return outline.batch / (self.dp * self.microbatches * self.cp * self.tp)


def check_pins(pins: Mapping[str, Any]) -> dict[str, Any]:
    checked: dict[str, Any] = {}
    for given, value in pins.items():
        name = given.replace("-", "_")
        if name in _NUMBERS:
            checked[name] = to_int64(value, name, 0 if name == "zero" else 1)
        elif name not in _WORDS:
            known = [*_NUMBERS, *_WORDS]
            raise ValueError(f"'{given}' cannot be pinned; {_patterns.suggest(given, known)}")
        elif value not in _WORDS[name]:
            raise ValueError(f"{name} must be one of {', '.join(_WORDS[name])}, not {value!r}")
        else:
            checked[name] = value
    if checked.get("zero", 0) > 3:
        raise ValueError(f"zero must be from 0 to 3, not {checked['zero']}")
    return checked


def _filter_schedules(pins: Mapping[str, Any]) -> list[tuple[str, int]]:
    name, count = pins.get("schedule"), pins.get("stages_per_rank")
    asked = [("gpipe", 1)] * (name == "gpipe") + [("interleaved", count or 1)] * ((count or 1) > 1)
    return [
        (own, chunks)
        for own, chunks in dict.fromkeys(SCHEDULES + asked)
        if name in (None, own) and count in (None, chunks)
    ]


def list_schedules(recipe: Recipe, outline: Outline, pins: Mapping[str, Any]) -> list[Recipe]:
    if recipe.pp == 1:
        return [recipe]
    is_pinned = "schedule" in pins or "stages_per_rank" in pins
    schedules, (each, rest) = _filter_schedules(pins), divmod(outline.layers, recipe.pp)
    # Where it comes out even, the finest interleaving has one layer in each stage.
    if not rest and each > 2 and "stages_per_rank" not in pins:
        schedules = [(name, min(chunks, each)) for name, chunks in schedules]
    return [
        recipe._replace(schedule=name, stages_per_rank=chunks)
        for name, chunks in dict.fromkeys(schedules)
        # A stage may be half a layer, but only a pin asks for that.
        if chunks * recipe.pp <= outline.layers * (2 if is_pinned or chunks == 1 else 1)
    ]


def list_divisors(number: int) -> list[int]:
    small = [n for n in range(1, math.isqrt(number) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})


def _list_meshes(outline: Outline, devices: int, pins: Mapping[str, Any]) -> Iterator[Recipe]:
    divisors, length = list_divisors(devices), outline.sequence

    def list_sizes(name: str, is_sensible: Any) -> list[int]:
        return [pins[name]] if name in pins else [n for n in divisors if n == 1 or is_sensible(n)]

    for tp, cp, pp in itertools.product(
        list_sizes("tp", lambda n: (outline.heads or n) % n == 0),
        list_sizes("cp", lambda n: length and length % n == 0 and length >= n * _MIN_TOKENS),
        list_sizes("pp", lambda n: n <= outline.layers),
    ):
        dp, rest = divmod(devices, tp * cp * pp)
        if rest or outline.batch % dp or pins.get("dp", dp) != dp:
            continue
        for ep in sorted({1, tp, *(tp * cp * n for n in list_divisors(dp))}):
            if outline.experts % ep == 0 and pins.get("ep", ep) == ep:
                yield Recipe(dp, tp, pp, cp, ep, recompute=pins.get("recompute", "auto"))


def _explain_none(outline: Outline, devices: int, pins: Mapping[str, Any]) -> str:
    sizes = {name: pins[name] for name in ("dp", "tp", "pp", "cp") if name in pins}
    product = math.prod(sizes.values())
    if devices % product or (len(sizes) == 4 and product != devices):
        return f"{' * '.join(sizes)} is {product}, which does not make {devices} devices"
    if outline.batch % (parts := pins.get("dp", 1) * pins.get("microbatches", 1)):
        return f"a batch of {outline.batch} does not go into dp * microbatches = {parts} parts"
    if outline.experts % pins.get("ep", 1):
        return f"ep={pins['ep']} does not divide the model's experts, of which it has " + (
            str(outline.experts) if outline.experts > 1 else "none"
        )
    if not _filter_schedules(pins):
        return (
            f"the schedule {pins['schedule']} cannot have stages_per_rank={pins['stages_per_rank']}"
        )
    rules = [
        "dp * microbatches must divide the batch",
        f"the stages must not outnumber the {outline.layers} layers",
        *[f"tp must divide the {outline.heads} heads"] * bool(outline.heads),
        *["ep must be tp, or cp * tp times a divisor of dp"] * ("ep" in pins),
    ]
    return f"no recipe suits {devices} devices and a batch of {outline.batch}: {'; '.join(rules)}"


def list_recipes(outline: Outline, devices: int, pins: Mapping[str, Any]) -> list[Recipe]:
    """Their schedules are still open."""
    if pins.get("cp", 1) > 1 and not outline.sequence:
        raise ValueError(
            "cp splits the sequence of a fused attention, which the layers do not have"
        )
    recipes = []
    for mesh in _list_meshes(outline, devices, pins):
        for count in list_divisors(outline.batch // mesh.dp):
            # With one micro-batch, the first stage of ZeRO is the second.
            stages = [1] if mesh.dp * mesh.cp == 1 else [1, 2, 3] if count > 1 else [2, 3]
            if pins.get("microbatches", count) == count and list_schedules(mesh, outline, pins):
                zeros = [pins["zero"]] if "zero" in pins else stages
                recipes += [mesh._replace(microbatches=count, zero=zero) for zero in zeros]
    if not recipes:
        raise ValueError(_explain_none(outline, devices, pins))
    return recipes
