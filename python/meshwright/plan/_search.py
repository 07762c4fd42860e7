"""Finds the best recipes with few compilations.

A *probe* has the solver shard one layer of each kind under one recipe. It gives that recipe an
estimate, and a hopeful guess to every recipe that cannot work faster. The best guesses are probed
next, until none is better than the best estimates. Those recipes are then compiled whole.
"""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from ..errors import CompileError, CrashError, Diagnostic, MeshwrightWarning
from ._estimates import Estimate, Estimator, Hardware, Profile, Recomputation
from ._plans import Job, Plan
from ._recipes import Recipe, list_divisors, list_recipes, list_schedules
from ._workload import Workload

T = TypeVar("T")

# The recipes that are probed together. It does not depend on the cores, and so no result does.
_ROUND = 4
_MAX_ROUNDS = 10
# Estimates are off by a few percent, so a guess this near to the best is still probed.
_NEAR_ENOUGH = 1.02
# With this many tokens in a micro-batch, a device is as fast as it gets.
_AMPLE_TOKENS = 32_768
# How often the devices are doubled in search of a number on which the model fits.
_MAX_DOUBLINGS = 12

# Forked processes find the captured model here.
_workload: Workload


class NothingFitsError(CompileError):
    """No plan fits in the devices' memory. It would on `devices`, unless that is None."""

    devices: int | None = None


def _attempt(function: Callable[..., T], *arguments: Any) -> T | CompileError:
    try:
        with warnings.catch_warnings(action="ignore", category=MeshwrightWarning):
            return function(*arguments)
    except CompileError as error:
        return error


def _probe(
    recipes: Sequence[Recipe], options: Mapping[str, Any], estimator: Estimator
) -> tuple[Profile, dict[Recipe, Estimate]]:
    """`recipes` differ only in their schedules."""
    profile = _workload.probe(max(recipes, key=lambda r: r.splits_backward), options)
    return profile, {recipe: estimator.play(recipe, profile) for recipe in recipes}


def _compile(recipe: Recipe, options: Mapping[str, Any], job: Job) -> Plan:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MeshwrightWarning)
        plan = _workload.compile(recipe, options, job)
    remarks = {str(each.message) for each in caught if each.category is MeshwrightWarning}
    return replace(plan, figures=plan.figures | {"remarks": sorted(remarks)}) if remarks else plan


def _end_with_parent() -> None:
    """A pool's processes would otherwise wait for work for ever, once the search is killed."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    parent = multiprocessing.parent_process()
    assert parent

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def start_processes(workload: Workload, count: int | None) -> Iterator[ProcessPoolExecutor]:
    global _workload
    _workload = workload
    count = min(count or len(os.sched_getaffinity(0)), _ROUND)
    context = multiprocessing.get_context("fork")
    try:
        with ProcessPoolExecutor(count, context, _end_with_parent) as pool:
            yield pool
    except BrokenExecutor:
        raise CrashError("a process of the search was killed, perhaps for its memory") from None
    finally:
        del _workload


class Search:
    def __init__(
        self,
        workload: Workload,
        pool: ProcessPoolExecutor,
        job: Job,
        hardware: Hardware,
        options: Mapping[str, Any],
        tell: Callable[[str], None],
    ) -> None:
        self._outline, self._pool, self._job = workload.outline, pool, job
        self._options, self._tell = options, tell
        widening = max(1, 4 / self._outline.width) if options.get("master_weights") else 1
        ratio = widening * (options.get("optimizer_state", 0) + (widening > 1))
        self._estimator = Estimator(self._outline, job.memory_limit, hardware, ratio)
        self._base: tuple[Recipe, Profile]
        self._error: CompileError | None = None
        self._reasons: set[str] = set()

    def _run(
        self, function: Callable[..., T], items: Iterable[Any], *shared: Any
    ) -> list[T | None]:
        """Gives None where the compiler refuses, and says why if the reason is a new one."""
        futures = [self._pool.submit(_attempt, function, item, *shared) for item in items]
        results = [future.result() for future in futures]
        errors = [result for result in results if isinstance(result, CompileError)]
        self._error = errors[0] if errors else self._error
        for reason in (str(error).partition("\n")[0] for error in errors):
            if reason not in self._reasons:
                self._reasons.add(reason)
                self._tell(f"leaving a recipe out: {reason}")
        return [None if isinstance(result, CompileError) else result for result in results]

    def _probe_one_device(self, pins: Mapping[str, Any]) -> dict[str, Any]:
        """That bounds all recipes, and shows what recomputation does. Returns the model's pins."""
        outline, level = self._outline, pins.get("recompute", "auto")
        ample = _AMPLE_TOKENS // (outline.sequence or 1)
        rows = max(n for n in list_divisors(outline.batch) if n <= max(ample, 1))
        levels = [level] + ["selective", "full"] * (level == "auto")

        def probe(count: int) -> bool:
            recipes = [Recipe(recompute=level, microbatches=count) for level in levels]
            results = self._run(_probe, ([r] for r in recipes), self._options, self._estimator)
            plain, *others = (result and result[0] for result in results)
            if plain:
                self._base = recipes[0], plain
                steps = [Recomputation(), *(plain.compare(other) for other in others if other)]
                seconds = plain.whole.seconds / recipes[0].get_share(outline)
                self._estimator = replace(self._estimator, levels=steps, example_seconds=seconds)
            return bool(plain)

        count = next(n for n in list_divisors(outline.batch) if n > 1 or outline.batch == 1)
        if probe(max(outline.batch // rows, count)):
            return {}
        # A model whose examples affect each other takes no micro-batches.
        if pins.get("microbatches", 1) > 1 or not probe(1):
            assert self._error
            raise self._error
        return {"microbatches": 1}

    def _estimate(
        self, devices: int, pins: Mapping[str, Any], count: int
    ) -> dict[Recipe, Estimate]:
        """Returns the recipes that have been probed, with each of their schedules."""
        outline, estimator = self._outline, self._estimator
        recipes = list_recipes(outline, devices, pins)
        possible = [r for r in recipes if estimator.count_resident(r) <= self._job.memory_limit]
        possible = possible or [min(recipes, key=estimator.count_resident)]
        guesses = {recipe: estimator.guess(recipe, *self._base) for recipe in possible}
        estimates: dict[Recipe, Estimate] = {}
        for number in range(1, _MAX_ROUNDS + 1):
            if not (chosen := _choose_probes(guesses, estimates, count)):
                break
            self._tell(f"narrowing {len(recipes):,} recipes, round {number}")
            variants = [list_schedules(recipe, outline, pins) for recipe in chosen]
            results = self._run(_probe, variants, self._options, estimator)
            for known, result in zip(chosen, results, strict=True):
                del guesses[known]
                if result:
                    estimates |= result[1]
                    for recipe in [r for r in guesses if r.extends(known)]:
                        guess = estimator.guess(recipe, known, result[0])
                        guesses[recipe] = max(guesses[recipe], guess)
        return estimates

    def _compile(self, recipes: Sequence[Recipe], job: Job) -> dict[Recipe, Plan]:
        plans = self._run(_compile, recipes, self._options, job)
        return {recipe: plan for recipe, plan in zip(recipes, plans, strict=True) if plan}

    def _list_variants(self, best: Recipe, ranked: Sequence[Recipe]) -> list[Recipe]:
        """What a probe cannot tell: whether to split the backward pass, and where stages lie."""
        alike = (
            r for r in ranked if (r.family, r.microbatches) == (best.family, best.microbatches)
        )
        other = [r for r in alike if r.splits_backward != best.splits_backward][:1]
        may_move = (
            best.pp > 1
            and best.dp > 1
            and max(best.cp * best.tp, best.ep) < self._estimator.hardware.node
        )
        return [*other, *[best._replace(has_near_stages=True)] * may_move]

    def _find_plans(self, job: Job, pins: Mapping[str, Any], count: int) -> list[Plan]:
        """Returns the best plan of each family that is tried. If none fits, the least is first."""
        estimates, plans = self._estimate(job.devices, pins, count), dict[Recipe, Plan]()
        ranked = sorted(estimates, key=estimates.__getitem__)

        def get_rank(recipe: Recipe) -> tuple[float, float]:
            return max(plans[recipe].peak_bytes, job.memory_limit), plans[recipe].simulated_step_s

        hopeful = [r for r in ranked if not estimates[r].excess_bytes]
        tried = _pick_unlike(hopeful, count) or ranked[:1]
        self._tell(f"simulating the best {len(tried)} at full size")
        plans |= self._compile(tried, job)
        if fitting := [recipe for recipe in plans if plans[recipe].peak_bytes <= job.memory_limit]:
            best = min(fitting, key=get_rank)
            # One that was thought faster, and has not fitted, may do so in another way.
            missed = {r.family for r in tried[: tried.index(best)] if r not in fitting}
            others = (r for r in hopeful if r.family in missed and r not in tried)
            more = [*self._list_variants(best, hopeful), *_pick_unlike(others, 2)]
        else:
            more = _pick_unlike(
                sorted((r for r in ranked if r not in tried), key=self._gauge_memory), 2
            )
        plans |= self._compile(more, job)
        return [plans[recipe] for recipe in _pick_unlike(sorted(plans, key=get_rank), len(plans))]

    def _gauge_memory(self, recipe: Recipe) -> tuple[float, float]:
        """Sorts first the recipe that holds least."""
        return recipe.get_share(self._outline), self._estimator.count_resident(recipe)

    def _refuse(
        self, least: Plan | None, pins: Mapping[str, Any], needed: Mapping[str, Any]
    ) -> NothingFitsError:
        job, devices = self._job, None
        held = f"; the least found is {least.peak_bytes / 1e9:.1f} GB" if least else ""
        # More devices are more replicas, if that is all that the pins leave open.
        freed = [name for name in ("dp", "microbatches") if name in pins and name not in needed]
        loose = {name: value for name, value in {**pins, **needed}.items() if name not in freed}
        for more in (job.devices << n for n in range(1, _MAX_DOUBLINGS + 1)):
            try:
                recipes = list_recipes(self._outline, more, loose)
            except ValueError:
                break
            if min(map(self._estimator.count_resident, recipes)) > job.memory_limit:
                continue
            self._tell(f"nothing fits, so trying {more:,} devices")
            plans = self._find_plans(replace(job, devices=more), loose, 1)
            if plans and plans[0].peak_bytes <= job.memory_limit:
                devices = more
                break
        advice = (
            f"It would fit on {devices:,} devices"
            + f", with {' and '.join(freed)} left open" * bool(freed)
            if devices
            else "More devices would not help with this batch" + " and these pins" * bool(pins)
        )
        cluster = f"{job.devices:,} device(s) of {job.memory_limit / 1e9:.3g} GB"
        message = f"no plan fits {cluster}{held}. {advice}"
        error = NothingFitsError(Diagnostic("error", message))
        error.devices = devices
        return error

    def run(self, pins: Mapping[str, Any], count: int) -> list[Plan]:
        # Refuses pins that make no recipe, before anything is compiled.
        list_recipes(self._outline, self._job.devices, pins)
        needed = self._probe_one_device(pins)
        self._error = None
        plans = self._find_plans(self._job, {**pins, **needed}, count)
        if fitting := [plan for plan in plans if plan.peak_bytes <= self._job.memory_limit]:
            return fitting[:count]
        if not plans and self._error and "memory" not in str(self._error):
            raise self._error
        raise self._refuse(plans[0] if plans else None, pins, needed)


def _pick_unlike(
    recipes: Iterable[Recipe], count: int, by: Callable[[Recipe], object] = lambda r: r.family
) -> list[Recipe]:
    """Returns the first recipes that differ, by default in their family."""
    picked: dict[object, Recipe] = {}
    for recipe in recipes:
        picked.setdefault(by(recipe), recipe)
        if len(picked) == count:
            break
    return list(picked.values())


def _choose_probes(
    guesses: Mapping[Recipe, Estimate], estimates: Mapping[Recipe, Estimate], count: int
) -> list[Recipe]:
    """Returns those that may beat the best so far, or any until there are `count` to show."""
    hopeful = sorted(guesses, key=guesses.__getitem__)
    if len(_pick_unlike(estimates, count)) == count:
        best = min(estimates.values())
        bar = best._replace(seconds=best.seconds * _NEAR_ENOUGH)
        hopeful = [recipe for recipe in hopeful if guesses[recipe] < bar]
    # One probe says much about the others that split a layer alike.
    return _pick_unlike(hopeful, _ROUND, by=lambda r: (r.tp, r.cp, r.ep, r.zero))
