"""The planner's view of a PyTorch module: one layer of each kind stands for all."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from ..plan import _names
from ..plan._estimates import NOTHING, Cost, Profile
from ..plan._plans import Job, Layouts, Plan
from ..plan._recipes import Outline, Recipe
from ..plan._workload import NO_LIMIT, read_figures, read_whole_profile
from ..sharding import Mesh, P, PartitionSpec
from . import _attention, _planning, _recipes
from ._calls import Call
from ._capture import Capture, Request
from ._graph import Value, draw_seed
from ._layouts import read_layouts
from ._ranks_planning import RanksPlanner
from ._repeats import RepeatedCapture, is_inside
from ._sharder import Sharder
from ._step import Step
from ._storage import make_storable


def _choose_loss(outputs: Mapping[str, torch.Tensor]) -> list[str]:
    scalars = [name for name, tensor in outputs.items() if not tensor.dim()]
    if not scalars:
        raise ValueError("the model must return a scalar, or something with a scalar `loss`")
    return ["loss"] if "loss" in scalars else scalars[:1]


def _attend_as_on_gpu(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    **rest: Any,
) -> Any:
    """The CPU would write out the scores for dropout, and for values narrower than the keys."""
    if value.shape[-1] != key.shape[-1] and attn_mask is None and query.shape[1] == key.shape[1]:
        kernel = torch.ops.aten._scaled_dot_product_efficient_attention
        return kernel(query, key, value, None, True, 0.0, is_causal, scale=rest.get("scale"))[0]
    return scaled_dot_product_attention(query, key, value, attn_mask, 0.0, is_causal, **rest)


class _FusingAttention(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        chosen = _attend_as_on_gpu if func is scaled_dot_product_attention else func
        return chosen(*args, **(kwargs or {}))


def _capture(model: torch.nn.Module, call: Call) -> RepeatedCapture:
    def forward(*args: Any, **kwargs: Any) -> Any:
        with _FusingAttention():
            return model(*args, **kwargs)

    def keep_loss(captured: Capture) -> None:
        captured.differentiable = list(captured.backward.inputs)
        captured.keep_outputs(captured.differentiable)

    inputs = {
        n: Value(tuple(t.shape), t.dtype, tuple(range(t.dim()))) for n, t in call.tensors.items()
    }
    seed, device, fetch = draw_seed(peek=True), torch.device("cpu"), call.tensors.__getitem__
    request = Request(model, forward, call, device, seed, inputs, fetch, tangents=_choose_loss)
    return RepeatedCapture(request, keep_loss)


class ModuleWorkload:
    """The example is a whole step's batch."""

    def __init__(
        self, model: torch.nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        call = Call(model.forward, args, kwargs)
        batched = [tensor for tensor in call.tensors.values() if tensor.dim()]
        if not batched:
            raise ValueError("the model needs an example batch, with a row for each example")
        self._model, self._repeats = model, _capture(model, call)
        captured = self._repeats.captured
        if not captured.backward.results:
            raise ValueError("the model's loss depends on no parameter that requires a gradient")
        # The layers, by the first of their kind.
        self._kinds: dict[str, list[str]] = {}
        for name, original in self._repeats.originals.items():
            self._kinds.setdefault(original, []).append(name)
        self.parameters = {name: tuple(p.shape) for name, p in model.named_parameters()}
        self.inputs = {
            name: (tuple(t.shape), str(t.dtype).removeprefix("torch."))
            for name, t in call.tensors.items()
        }
        self.outline = self._make_outline(len(batched[0]))

    def _get_original(self, name: str) -> str:
        """The name in the first layer of the same kind."""
        layer = self._repeats.find_layer(name)
        return self._repeats.originals[layer] + name.removeprefix(layer) if layer else name

    def _make_outline(self, batch: int) -> Outline:
        captured, originals = self._repeats.captured, self._repeats.originals
        sizes = {name: p.numel() * p.element_size() for name, p in self._model.named_parameters()}
        trained = [name for name, p in self._model.named_parameters() if p.requires_grad]
        experts = _recipes.find_experts(captured)
        routed = sum(size for name, size in sizes.items() if self._get_original(name) in experts)
        attentions = (node for node in captured.nodes if node.target is _attention.attend)
        queries = [node.operands[0].shape for node in attentions] if originals else []
        matrices = sum(len(shape) > 1 for shape in self.parameters.values())
        return Outline(
            batch,
            layers=len(originals) or max(1, matrices // 2),
            dense_bytes=sum(sizes.values()) - routed,
            width=sum(sizes.values()) / sum(map(math.prod, self.parameters.values())),
            trained=sum(sizes[name] for name in trained) / sum(sizes.values()),
            expert_bytes=routed,
            experts=math.gcd(*(self.parameters[name][0] for name in experts)) or 1,
            crossing_bytes=self._repeats.count_crossing_bytes() / batch,
            routed_bytes=sum(
                _recipes.count_routed_bytes(captured, layer) for layer in originals.values() or [""]
            )
            / batch,
            heads=math.gcd(*(shape[1] * shape[2] for shape in queries)) or None,
            sequence=math.gcd(*(shape[3] for shape in queries)) or None,
        )

    def _get_input_specs(self, recipe: Recipe) -> dict[str, PartitionSpec]:
        return {
            name: P(recipe.data_axes) if shape[:1] == (self.outline.batch,) else P()
            for name, (shape, _) in self.inputs.items()
        }

    def _prepare(
        self, recipe: Recipe, mesh: Mesh, layers: Sequence[str], options: Mapping[str, Any]
    ) -> tuple[Step, RanksPlanner]:
        captured, inputs = self._repeats.expand(layers), self._get_input_specs(recipe)
        sharder = Sharder(torch.nn.Module(), {}, mesh, None, None, options)
        step = sharder.make_step(captured, inputs, is_distributed=True)
        return step, RanksPlanner(sharder.planner, step, inputs)

    def _spread(self, of_originals: Mapping[str, Any], names: Any) -> dict[str, Any]:
        """Gives each name what its original has."""
        pairs = ((name, self._get_original(name)) for name in names)
        return {
            name: of_originals[original] for name, original in pairs if original in of_originals
        }

    def _prepare_stages(
        self, recipe: Recipe, stages: Sequence[Sequence[str]], options: Mapping[str, Any]
    ) -> tuple[Step, RanksPlanner]:
        """What precedes and follows these layers has a stage too, so that each has its costs."""
        schedule = "zb-h1" if recipe.splits_backward else "gpipe"
        small = recipe._replace(pp=len(stages) + 2 if stages else 1, schedule=schedule)
        layers = [name for stage in stages for name in stage]
        given = {**options, **small.options, "memory_limit": NO_LIMIT}
        step, planner = self._prepare(recipe, small.mesh, layers, given)
        planner.cuts |= _recipes.find_ends(step, stages)
        return step, planner

    def _solve(self, recipe: Recipe, options: Mapping[str, Any]) -> tuple[Step, _planning.Plan]:
        """Shards the first layer of each kind."""
        layers = list(self._kinds)
        stages = [[name] for name in layers]
        step, planner = self._prepare_stages(recipe, stages, {**options, "auto": True})
        planner.inside |= _recipes.constrain(step, recipe, layers)
        stored = _recipes.store_matrices(step, recipe, layers) if layers else {}
        return step, planner.plan({}, stored)

    def _choose_layouts(
        self, recipe: Recipe, options: Mapping[str, Any]
    ) -> tuple[dict[str, PartitionSpec], Layouts]:
        """Returns how every layer's weights are stored, and how its ops are split."""
        step, plan = self._solve(recipe, options)
        layouts = read_layouts(step, plan.device_program)
        modules = [name for name in layouts if not any(is_inside(name, k) for k in self._kinds)]
        for original, names in self._kinds.items():
            ends = [name.removeprefix(original) for name in layouts if is_inside(name, original)]
            modules += (name + end for name in names for end in ends)
        state = zip(step.capture.state.items(), plan.argument_specs, strict=False)
        stored = {name: make_storable(recipe.mesh, spec, v.shape) for (name, v), spec in state}
        return self._spread(stored, self.parameters), self._spread(layouts, modules)

    def probe(self, recipe: Recipe, options: Mapping[str, Any]) -> Profile:
        # From its second stage on, ZeRO communicates for one layer during the next, and the end of
        # a lone micro-batch is never recomputed. A layer then adds what two take beyond one.
        depends = recipe.zero > 1 or (recipe.microbatches == 1 and recipe.recompute != "auto")
        groups = [
            [names[:1], *[names[1:3]] * (depends and len(names) > 3)]
            for names in self._kinds.values()
        ]
        if any(len(group) > 1 for group in groups):
            stored, layouts = self._choose_layouts(recipe, options)
            stages = [stage for group in groups for stage in group]
            _, planner = self._prepare_stages(recipe, stages, {**options, "layouts": layouts})
            report = planner.plan({}, stored).program.report.data
        else:
            report = self._solve(recipe, options)[1].program.report.data
        if not groups:
            return read_whole_profile(report, recipe)
        first, *middle, last = map(Cost.read, report["stages"])
        costs, layers = iter(middle), NOTHING
        for names, group in zip(self._kinds.values(), groups, strict=True):
            one, *two = (next(costs) for _ in group)
            layers += one + (two[0] - one if two else one) * (len(names) - 1)
        return Profile(first, layers, last)

    def compile(self, recipe: Recipe, options: Mapping[str, Any], job: Job) -> Plan:
        stored, layouts = self._choose_layouts(recipe, options)
        given = {**options, **recipe.options}
        layers = list(self._repeats.originals)
        step, planner = self._prepare(recipe, recipe.mesh, layers, given | {"layouts": layouts})
        report = planner.plan({}, stored).program.report
        given.pop("machine", None)
        return Plan(
            job,
            recipe.label,
            read_figures(report.data),
            recipe.mesh,
            given,
            shardings=self._get_input_specs(recipe) | _names.to_patterns(stored),
            outputs=list(step.capture.forward.results),
            layouts=layouts,
        )
