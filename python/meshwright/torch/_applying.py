"""What `parallelize` takes from a plan in place of its own arguments."""

import inspect
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh

from ..plan import Plan, load
from ..sharding import P, PartitionSpec

PlanSource: TypeAlias = str | os.PathLike[str] | Plan | Sequence[Plan]


def choose(source: PlanSource) -> Plan:
    """Of several plans, the first."""
    plans = load(source) if isinstance(source, str | os.PathLike) else source
    plan = plans[0] if isinstance(plans, Sequence) and plans else plans
    if not isinstance(plan, Plan):
        raise TypeError(f"plan must be the path of a plan file or a Plan, not {source!r}")
    return plan


def _choose_device_type() -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    is_on_cpus = not accelerator or (dist.is_initialized() and dist.get_backend() == "gloo")
    return "cpu" if is_on_cpus else str(accelerator.type)


def make_mesh(plan: Plan, model: torch.nn.Module, given: DeviceMesh | None) -> DeviceMesh:
    """Lays the plan's axes over the given ranks, or over all. Refuses a plan for something else."""
    world = dist.get_world_size() if dist.is_initialized() else int(os.getenv("WORLD_SIZE", "1"))
    ranks = torch.arange(world, device="cpu") if given is None else given.mesh
    plan.check({name: tuple(p.shape) for name, p in model.named_parameters()}, ranks.numel())
    shape, names = plan.mesh.axis_sizes, plan.mesh.axis_names
    if given is not None and (given.shape, given.mesh_dim_names) == (shape, names):
        return given
    kind = _choose_device_type() if given is None else given.device_type
    return DeviceMesh(kind, ranks.reshape(shape), mesh_dim_names=names)


def make_example(plan: Plan, model: torch.nn.Module) -> dict[str, torch.Tensor]:
    """One rank's part of a batch of ones, so that a mask hides nothing."""
    _, parts = plan.locate_batch(0)
    example = {}
    for name, (shape, kind) in plan.job.inputs.items():
        if not isinstance(dtype := getattr(torch, kind, None), torch.dtype):
            raise ValueError(f"the plan gives '{name}' the type '{kind}', which PyTorch lacks")
        is_split = shape and plan.shardings.get(name) != P()
        example[name] = torch.ones(
            (shape[0] // parts, *shape[1:]) if is_split else shape, dtype=dtype
        )
    try:
        if nested := next((name for name in example if not name.isidentifier()), None):
            raise TypeError(f"'{nested}' is a part of an argument")
        inspect.signature(model.forward).bind(**example)
    except TypeError as error:
        raise TypeError(
            f"the plan's tensors alone make no call of the model ({error}); "
            "pass an example batch as args or kwargs"
        ) from None
    return example


def get_shardings(plan: Plan) -> dict[str, PartitionSpec]:
    """Leaves out the inputs that are split as any is by default, since a call may lack them."""
    return {
        name: spec
        for name, spec in plan.shardings.items()
        if name not in plan.job.inputs or spec != P(plan.batch_axes)
    }


def merge_options(plan: Plan, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are given win."""
    planned = plan.options.get("zero")
    if bool(zero := given.get("zero", planned)) != bool(planned):
        raise ValueError(
            f"the plan stores its weights for zero={planned}; plan again with zero={zero} pinned"
        )
    own = {"machine": plan.job.machine, "layouts": plan.layouts, "batch_axes": plan.batch_axes}
    return {**plan.options, **own, **given}
