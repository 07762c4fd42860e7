"""`parallelize`: a model that trains on a `DeviceMesh`, with one process for each device."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from .._frameworks.arguments import Chunks
from ..compiler import Sharding
from ..report import Report
from . import _applying, _hugging_face, _private
from ._applying import PlanSource
from ._calls import Call
from ._parallel_call import ParallelCall, get_device
from ._pipeline.call import PipelinedCall
from ._planning import check_options

Model = TypeVar("Model", bound=torch.nn.Module)


def parallelize(
    model: Model,
    device_mesh: DeviceMesh | None = None,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    plan: PlanSource | None = None,
    shardings: Mapping[str, Sharding] | None = None,
    auto: bool = True,
    chunks: Mapping[str, Chunks] | None = None,
    outputs: Sequence[str] | None = None,
    pretrained: str | os.PathLike[str] | None = None,
    stages: str | None = None,
    cuts: Sequence[str] | None = None,
    **options: Any,
) -> Model:
    """Shards a model over a mesh, in place, and returns it. Its parameters become `DTensor`s.

    Every rank of the mesh calls this, and then calls the model with its own part of each batch.
    A scalar output is the whole batch's. Of any other, a rank gets the part for its examples.

    Args:
        model: A `torch.nn.Module`. On the `meta` device, it is initialised shard by shard.
        device_mesh: The devices. Specs use the names of its dimensions. A plan has its own
            axes, and by default takes all ranks.
        args: This rank's part of an example batch. Later batches may have other sizes.
        kwargs: The same by keyword.
        plan: A file of `mw-plan`, or one of its plans, to apply without a search. If the model
            takes only tensors, it needs no example batch.
        shardings: Partition specs by name pattern, for parameters and the arguments of `forward`.
            An argument's says how the ranks' parts make the whole batch. By default, dimension 0
            is split over the mesh's first axis other than `stages`.
        auto: Choose the other shardings by search, and not by propagation.
        chunks: By name pattern, a fused dimension and its number of chunks or their sizes.
        outputs: Patterns of the outputs that are wanted, such as `["loss"]`. Others are `None`,
            and nothing is sent for them.
        pretrained: A Hugging Face folder, from which each rank reads its blocks of the weights.
        stages: The axis of the mesh along which the model runs as a pipeline. `schedule` is then a
            name, a CSV file or a `Schedule`.
        cuts: Patterns of the modules after which a stage ends. Other cuts are chosen.
        options: Those of `meshwright.compile`. `optimizer_state` is 2, and without `zero`,
            `regather` is on.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    if not isinstance(device_mesh, DeviceMesh) and (device_mesh is not None or plan is None):
        raise TypeError(f"device_mesh must be a DeviceMesh, not {type(device_mesh).__name__}")
    if any(isinstance(parameter, DTensor) for parameter in model.parameters()):
        raise ValueError("the model is sharded already")
    check_options("parallelize", options)
    if plan is not None:
        chosen = {"shardings": shardings, "chunks": chunks, "stages": stages}
        if given := next((name for name, value in chosen.items() if value is not None), None):
            raise TypeError(f"a plan has its own '{given}'")
        plan = _applying.choose(plan)
        device_mesh = _applying.make_mesh(plan, model, device_mesh)
        kwargs = kwargs if args or kwargs else _applying.make_example(plan, model)
        shardings, auto = _applying.get_shardings(plan), False
        options, outputs = _applying.merge_options(plan, options), outputs or plan.outputs or None
        stages = options.pop("stages", None)
    assert device_mesh is not None
    call = Call(model.forward, args, kwargs or {}).to(get_device(device_mesh.device_type))
    regather = {} if options.get("zero") is not None else {"regather": True}
    options = (
        {"auto": auto, "optimizer_state": 2, "stages": stages, "cuts": cuts} | regather | options
    )
    outputs = [outputs] if isinstance(outputs, str) else outputs
    arguments = model, device_mesh, call, shardings, chunks, outputs, options
    parallel = ParallelCall(*arguments) if stages is None else PipelinedCall(stages, *arguments)
    model._meshwright = parallel, parallel.set_up(call, pretrained)
    model.forward = parallel.make_forward()
    return model


def _find_parallel(model: torch.nn.Module) -> tuple[ParallelCall, Report]:
    if not hasattr(model, "_meshwright"):
        raise ValueError("the model has no plan; pass it to meshwright.torch.parallelize first")
    found: tuple[ParallelCall, Report] = model._meshwright
    return found


def report(model: torch.nn.Module) -> Report:
    """Returns the report on the plan that `parallelize` made for the model's example call."""
    return _find_parallel(model)[1]


def forward_backward(model: torch.nn.Module, /, *args: Any, **kwargs: Any) -> torch.Tensor:
    """Runs one step's micro-batches, and adds to each `.grad`. Returns the whole batch's loss.

    That is the model's output, or its entry or attribute `loss`.
    """
    _find_parallel(model)
    output = model(*args, **kwargs)
    loss: Any = (
        output.get("loss") if isinstance(output, Mapping) else getattr(output, "loss", output)
    )
    if not torch.is_tensor(loss) or loss.dim():
        raise ValueError("the model must return a scalar, or something with a scalar `loss`")
    loss.backward()
    return loss.detach()


def save_pretrained(model: torch.nn.Module, folder: str | os.PathLike[str]) -> None:
    """Saves a parallel model of transformers for `from_pretrained`. Every rank calls this."""
    _hugging_face.write(_private.get_uncompiled(model), folder, _find_parallel(model)[0].ranks)
