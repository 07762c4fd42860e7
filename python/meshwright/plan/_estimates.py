"""What a recipe's step would take, from the simulated costs of a few layers.

These figures only decide which recipes are compiled whole. A plan's own are the simulator's.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from ..schedule import COST_KEYS, Schedule
from ._recipes import Outline, Recipe

# These do not add up over a stage's layers.
_LARGEST = ("transfer_s", "transient_bytes")
# Splitting a layer further is not free. This little has the nearest recipes probed first.
_LOSS_PER_DOUBLING = 0.015
# By the stage of ZeRO, how often weights or gradients travel in a micro-batch, and beside those.
_WEIGHT_TRIPS = [(0, 2), (0, 2), (1, 1), (3, 0)]


class Cost(dict[str, float]):
    """That of a part of a model, under the keys of a report's `stages`."""

    @staticmethod
    def read(stage: Mapping[str, Any]) -> "Cost":
        return Cost({key: float(stage.get(key, 0)) for key in COST_KEYS})

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            {k: max(v, other[k]) if k in _LARGEST else v + other[k] for k, v in self.items()}
        )

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost({k: v if k in _LARGEST else max(0, v - other[k]) for k, v in self.items()})

    def __mul__(self, count: float) -> "Cost":
        return Cost({k: v if k in _LARGEST else v * count for k, v in self.items()})

    @property
    def seconds(self) -> float:
        """For one micro-batch."""
        return self["forward_s"] + self["input_gradient_s"] + self["weight_gradient_s"]


NOTHING = Cost.read({})


class Recomputation(NamedTuple):
    """The share of its activations that a layer keeps, and of its forward pass that it repeats."""

    kept: float = 1
    repeated: float = 0


@dataclass(frozen=True)
class Profile:
    """A model under one recipe: what comes before its layers, all of them, and what follows."""

    first: Cost
    layers: Cost
    last: Cost

    @cached_property
    def whole(self) -> Cost:
        return self.first + self.layers + self.last

    def compare(self, recomputing: "Profile") -> Recomputation:
        own, other = self.layers, recomputing.layers
        kept = other["saved_bytes"] / (own["saved_bytes"] or 1)
        return Recomputation(kept, max(0, other.seconds - own.seconds) / (own["forward_s"] or 1))

    def apply(self, level: Recomputation, num_layers: int) -> "Profile":
        layers = Cost(self.layers)
        layers["input_gradient_s"] += level.repeated * layers["forward_s"]
        layers["transient_bytes"] += (1 - level.kept) * layers["saved_bytes"] / num_layers
        layers["saved_bytes"] *= level.kept
        return replace(self, layers=layers)


class Estimate(NamedTuple):
    """Sorts the best first."""

    # Beyond a device's memory.
    excess_bytes: float
    seconds: float


class Hardware(NamedTuple):
    """The rates that bound a step. `links` go outwards, and the first joins `node` devices."""

    node: int
    links: list[float]
    # To one peer, over the last link.
    send_bytes_per_s: float
    memory_bytes_per_s: float

    @staticmethod
    def read(report: Mapping[str, Any]) -> "Hardware":
        links = report["machine_links"]
        rates = [link["bytes_per_s"] for link in links]
        others = links[-1]["send_bytes_per_s"], report["machine_memory_bytes_per_s"]
        return Hardware(links[0]["devices"] or 2**31, rates, *others)


@dataclass(frozen=True)
class Estimator:
    outline: Outline
    memory_limit: float
    hardware: Hardware
    # What the optimizer holds for each byte of a parameter.
    state_ratio: float
    # From none to the most that the search may choose.
    levels: Sequence[Recomputation] = (Recomputation(),)
    # What one device takes for an example, in a large micro-batch.
    example_seconds: float = 0

    def _recompute_to_fit(self, run: Callable[[Recomputation], tuple[float, float]]) -> Estimate:
        """`run` gives the seconds and the peak. Layers go from one level to the next in turn."""
        before = None
        for seconds, peak in map(run, self.levels):
            if peak <= self.memory_limit:
                share = (self.memory_limit - peak) / (before[1] - peak) if before else 0
                return Estimate(0, seconds + share * ((before or [0])[0] - seconds))
            before = seconds, peak
        return Estimate(peak - self.memory_limit, seconds)

    def _count_gathered(self, recipe: Recipe) -> float:
        """The bytes of the weights that a device computes with."""
        dense, experts = self.outline.dense_bytes, self.outline.expert_bytes
        return (dense / recipe.tp + experts / recipe.ep) / recipe.pp

    def count_resident(self, recipe: Recipe) -> float:
        """At least this many bytes of weights, gradients and state stay on each device."""
        outline, gathered = self.outline, self._count_gathered(recipe)
        devices = recipe.dp * recipe.tp * recipe.pp * recipe.cp
        stored = (outline.dense_bytes + outline.expert_bytes) / devices if recipe.zero else gathered
        sums = max(1, 4 / outline.width) * (recipe.microbatches > 1)
        copies = gathered * (recipe.zero in (1, 2) and gathered > stored)
        gradients = sums * (gathered if recipe.zero < 2 else stored)
        return stored + outline.trained * (stored * self.state_ratio + copies + gradients)

    def _time_weights(self, recipe: Recipe) -> float:
        """The least time in which a stage's weights are gathered, or their gradients reduced."""
        near, far = self.hardware.links[0], self.hardware.links[-1]
        node, devices = self.hardware.node, recipe.dp * recipe.cp * recipe.tp
        seconds = 0.0
        for size, parts in (
            (self.outline.dense_bytes, recipe.tp),
            (self.outline.expert_bytes, recipe.ep),
        ):
            # All that a node's devices need passes through its adapters.
            rate = min(near, far * max(1, node / parts)) if devices > node else near
            seconds += size / parts / recipe.pp * (1 - parts / devices) / rate
        return seconds * self.outline.trained

    def _time_activations(self, recipe: Recipe) -> float:
        """The least time that a micro-batch waits for sums over `tp`, and for its routed tokens."""
        (node, links, send_rate, _), share = self.hardware, recipe.get_share(self.outline)
        # Of a layer's eight gathers and scatters, two can run beside a weight's gradient.
        summed = 6 * self.outline.crossing_bytes * share * (recipe.tp - 1)
        rate = links[0] if recipe.tp <= node else min(links[0], links[-1] * node)
        routed = 4 * self.outline.routed_bytes * share
        near, far = (1 - 1 / recipe.ep) / links[0], (1 - node / recipe.ep) / send_rate
        return summed / rate + routed * max(near, far)

    def guess(self, recipe: Recipe, known: Recipe, profile: Profile) -> Estimate:
        """On the hopeful side, from the profile of a recipe that `recipe` extends."""
        count, pp, whole = recipe.microbatches, recipe.pp, profile.whole
        scale = recipe.get_share(self.outline) / known.get_share(self.outline)
        least = self.example_seconds * recipe.get_share(self.outline)
        # What `known` loses against one device may be all that a larger micro-batch loses, and a
        # smaller one still has its latencies. Any adds each gradient to a wider sum.
        lost = max(0, whole.seconds - least / scale) * min(scale, 1) ** 0.75
        trained = pp * self._count_gathered(recipe) * self.outline.trained
        summed = trained * (count > 1 and recipe.zero < 2)
        certain = 4 * summed / self.hardware.memory_bytes_per_s + self._time_activations(recipe)
        work = least + max(lost, certain)
        work *= 1 + _LOSS_PER_DOUBLING * math.log2(recipe.tp * recipe.cp / (known.tp * known.cp))
        forward = least * profile.layers["forward_s"] / whole.seconds
        each, once = (n * self._time_weights(recipe) for n in _WEIGHT_TRIPS[recipe.zero])
        # Stages differ by up to half a layer, and no schedule idles less than ZB-V.
        uneven = (pp > 1) / (4 * self.outline.layers)
        trips = max(count / pp + (pp - 1) / (6 * pp), (2 / 3) * (1 + (count - 1) / pp))
        fixed = self.count_resident(recipe) + scale * profile.layers["transient_bytes"]
        saved = scale * profile.layers["saved_bytes"] * min(count, pp) / pp
        if pp == 1:
            fixed += scale * (profile.last["saved_bytes"] + profile.last["transient_bytes"])

        def run(level: Recomputation) -> tuple[float, float]:
            # Computation hides traffic the less, the nearer the two are.
            passes = math.hypot(work + level.repeated * forward, pp * each)
            seconds = passes * (trips + count * uneven)
            return _add_once(recipe, seconds, once), fixed + level.kept * saved

        return self._recompute_to_fit(run)

    def _cut(self, profile: Profile, recipe: Recipe) -> list[Cost]:
        """Stages of equal time, as far as the two ends allow."""
        count, layers = recipe.pp * recipe.stages_per_rank, profile.layers
        ends = [NOTHING] * count
        ends[0] += profile.first
        ends[-1] += profile.last
        each = profile.whole.seconds / count
        room = [max(0, each - end.seconds) for end in ends]
        # The fullest rank has a whole number of half layers.
        halves = 2 * self.outline.layers * each * recipe.stages_per_rank / layers.seconds
        rounded = math.ceil(halves - 0.01) / halves if recipe.pp > 1 else 1
        return [
            end + layers * (rounded * own / sum(room)) for end, own in zip(ends, room, strict=True)
        ]

    def play(self, recipe: Recipe, profile: Profile) -> Estimate:
        """From the recipe's own profile, by its schedule."""
        # More micro-batches only repeat the steady state.
        count = min(recipe.microbatches, 2 * recipe.pp) if recipe.schedule != "gpipe" else None
        chunks = recipe.stages_per_rank if recipe.schedule == "interleaved" else None
        schedule = Schedule(recipe.schedule, recipe.pp, count or recipe.microbatches, chunks)

        def run(level: Recomputation) -> tuple[float, float]:
            stages = self._cut(profile.apply(level, self.outline.layers), recipe)
            played = schedule.play(stages)
            ranks = [NOTHING] * recipe.pp
            for rank, stage in zip(schedule.rank_of_stage, stages, strict=True):
                ranks[rank] += stage
            once = max(rank["before_s"] + rank["after_s"] for rank in ranks)
            beat = max(rank.seconds for rank in ranks)
            seconds = played.step_s - once + (recipe.microbatches - schedule.microbatches) * beat
            return _add_once(recipe, seconds, once), max(played.peak_bytes)

        return self._recompute_to_fit(run)


def _add_once(recipe: Recipe, passes: float, once: float) -> float:
    """Without a loop over micro-batches, weights and gradients travel during the passes."""
    return max(passes, once) if recipe.microbatches == recipe.pp == 1 else passes + once
