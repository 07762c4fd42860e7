"""What the search needs of a model or a program."""

from collections.abc import Mapping
from typing import Any, Protocol

from ..schedule import COST_KEYS
from ._estimates import NOTHING, Cost, Profile
from ._plans import Inputs, Job, Plan, Shapes
from ._recipes import Outline, Recipe

# A probe's few layers say nothing about what fits.
NO_LIMIT = 2**60
# Of a step's time. Less is not worth a user's attention.
_NOTABLE_SHARE = 0.05


class Workload(Protocol):
    """`options` are the compiler's, beside those of the recipe."""

    outline: Outline
    inputs: Inputs
    parameters: Shapes

    def probe(self, recipe: Recipe, options: Mapping[str, Any]) -> Profile:
        """Has the solver shard as little of the model as stands for all of it."""

    def compile(self, recipe: Recipe, options: Mapping[str, Any], job: Job) -> Plan:
        """Simulates the whole step, as it will be when the plan is applied."""


def read_whole_profile(report: Mapping[str, Any], recipe: Recipe) -> Profile:
    """For a model without repeated layers, from the report on its step without stages."""
    third = (report["simulated_step_s"] - report["update_s"]) / recipe.microbatches / 3
    saved = report["peak_bytes_by_kind"]["activations"]
    cost = dict.fromkeys(("forward_s", "input_gradient_s", "weight_gradient_s"), third) | {
        "after_s": report["update_s"],
        "saved_bytes": saved,
        "resident_bytes": report["peak_bytes"] - saved,
    }
    return Profile(NOTHING, Cost.read(cost), NOTHING)


def _describe_limit(report: Mapping[str, Any], seconds: Mapping[str, float]) -> str:
    shares = {
        "the pipeline's bubble": seconds["bubble"] / report["simulated_step_s"],
        "communication": seconds["communication"] / report["simulated_step_s"],
        "the optimizer's update": seconds["update"] / report["simulated_step_s"],
    }
    cause = max(shares, key=shares.__getitem__)
    # Repeating the forward pass adds a third.
    repeated = report["full_segments"] / (report["segments"] or 1)
    if repeated / 4 > max(shares[cause], _NOTABLE_SHARE):
        return f"recomputing {repeated:.0%} of the layers"
    return f"{cause}, {shares[cause]:.0%}" if shares[cause] > _NOTABLE_SHARE else "the kernels"


def read_figures(report: Mapping[str, Any]) -> dict[str, Any]:
    step = report["simulated_step_s"]
    waits = {
        "communication": report["exposed_communication_s"],
        "bubble": report["bubble"] * step,
        "update": report["update_s"],
    }
    seconds = {"compute": max(0, step - sum(waits.values())), **waits}
    kept = "simulated_step_s", "mfu", "peak_bytes", "bubble", "peak_bytes_by_kind"
    figures = {key: report[key] for key in kept}
    if rate := report.get("tokens_per_s"):
        figures["tokens_per_s"] = rate
    figures |= {"limit": _describe_limit(report, seconds), "time_s": seconds}
    if stages := report.get("stages"):
        figures["stages"] = [{key: stage[key] for key in COST_KEYS} for stage in stages]
    return figures
