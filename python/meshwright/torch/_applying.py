"""What `parallelize` takes from a plan in place of its own arguments."""

import os
from collections.abc import Sequence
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


def make_example(plan: Plan) -> dict[str, torch.Tensor]:
    """One rank's part of a batch of zeros."""
    _, parts = plan.locate_batch(0)
    return {
        name: torch.zeros(
            (shape[0] // parts, *shape[1:]) if plan.shardings.get(name) != P() else shape,
            dtype=getattr(torch, dtype),
        )
        for name, (shape, dtype) in plan.job.inputs.items()
    }


def get_shardings(plan: Plan) -> dict[str, PartitionSpec]:
    """Leaves out the inputs that are split as any is by default, since a call may lack them."""
    return {
        name: spec
        for name, spec in plan.shardings.items()
        if name not in plan.job.inputs or spec != P(plan.batch_axes)
    }


def get_options(plan: Plan) -> dict[str, Any]:
    own = {"machine": plan.job.machine, "layouts": plan.layouts, "batch_axes": plan.batch_axes}
    return plan.options | own
