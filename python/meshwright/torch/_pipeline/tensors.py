"""`DTensor`s that only some ranks of a pipeline hold.

Every rank has every parameter, so that one script, one optimizer and one checkpoint suit all. On
a rank that does not hold it, a tensor is empty and lies on a holder's devices, and an op finds
only its result's shape. A reduction to a scalar gives every rank a plain tensor, which is how
`clip_grad_norm_` sees all stages, and a tied weight once.
"""

import functools
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate
from torch.optim.optimizer import Optimizer, register_optimizer_step_pre_hook

from .. import _private
from .._graph import find_all, replace_all
from .link import view_bytes


@dataclass(frozen=True)
class Home:
    """The `ranks` along `axis` that hold a tensor. Each has a copy, on its own mesh of `meshes`."""

    whole: DeviceMesh
    axis: str
    meshes: tuple[DeviceMesh, ...]
    ranks: tuple[int, ...]
    own_rank: int

    def __hash__(self) -> int:
        return hash(self.ranks)

    def __deepcopy__(self, _: object) -> "Home":
        return self

    @property
    def is_here(self) -> bool:
        return self.own_rank in self.ranks

    @property
    def mesh(self) -> DeviceMesh:
        return self.meshes[self.own_rank if self.is_here else self.ranks[0]]

    def adopt(self, tensor: DTensor) -> "StageTensor":
        made: StageTensor = _private.recast(tensor, StageTensor)
        made.home = self
        return made

    def make_absent(
        self, like: Tensor, placements: Sequence[Placement], device: torch.device
    ) -> "StageTensor":
        return self.adopt(_private.make_foreign_tensor(like, self.mesh, placements, device))

    def share(self, tensor: "StageTensor") -> Tensor:
        """Returns the whole tensor on every rank."""
        if self.own_rank == self.ranks[0]:
            whole = _private.recast(tensor, DTensor).full_tensor().contiguous()
        else:
            whole = torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)
        sent, group = whole.to(self.whole.device_type), self.whole.get_group(self.axis)
        dist.broadcast(view_bytes(sent, range(sent.dim())), group=group, group_src=self.ranks[0])
        return sent.to(tensor.device)

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def copy_first(self, tensor: DTensor) -> None:
        """The holders call this, to give a tied weight's copies the same random numbers."""
        block, group = tensor.to_local(), self.whole.get_group(self.axis)
        dense = block.contiguous().to(self.whole.device_type)
        if self.own_rank == self.ranks[0]:
            for rank in self.ranks[1:]:
                dist.send(dense, group=group, group_dst=rank)
        else:
            dist.recv(dense, group=group, group_src=self.ranks[0])
            block.copy_(dense)


def make_stage_meshes(whole: DeviceMesh, axis: str) -> tuple[DeviceMesh, ...]:
    """Returns the devices of each rank of the pipeline, as a mesh in which `axis` has size one."""
    names, own = whole.mesh_dim_names, whole.get_local_rank(axis)
    groups, dim = whole.get_all_groups(), names.index(axis)
    backend = dist.get_backend(groups[dim])
    groups[dim] = dist.new_group([dist.get_rank()], backend=backend, use_local_synchronization=True)
    return tuple(
        DeviceMesh.from_group(groups, whole.device_type, grid, mesh_dim_names=names)
        if rank == own
        else _private.make_foreign_mesh(whole.device_type, grid, names)
        for rank, grid in enumerate(whole.mesh.split(1, dim))
    )


class _Share(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(_: Any, tensor: "StageTensor") -> Tensor:
        return tensor.home.share(tensor).detach()

    @staticmethod
    def backward(*_: Any) -> NoReturn:
        raise RuntimeError("a pipeline's weights get gradients only through a call of the model")


def _find_tensors(*nested: Any) -> list["StageTensor"]:
    return list(find_all(StageTensor, nested))


def _refuse_mixing(op: Any) -> ValueError:
    return ValueError(f"'{op}' mixes the tensors of different stages; use full_tensor()")


def _run_absent(first: "StageTensor", op: Any, args: Any, kwargs: Any) -> Any:
    def make_meta(x: Tensor) -> Tensor:
        return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")

    def make_result(like: Tensor) -> StageTensor:
        whole = [Replicate()] * len(first.placements)
        placements = first.placements if like.shape == first.shape else whole
        return first.home.make_absent(like, placements, device)

    device = kwargs.get("device") or first.device
    args, kwargs = replace_all(Tensor, make_meta, (args, kwargs))
    kwargs |= {"device": "meta"} if "device" in kwargs else {}
    return replace_all(Tensor, make_result, op(*args, **kwargs))


def _run_at_home(op: Any, args: Any, kwargs: Any) -> Any:
    """All operands have one home."""
    first, schema = _find_tensors(args, *kwargs.values())[0], _private.get_schema(op)
    if first.home.is_here:
        plain = replace_all(StageTensor, lambda x: _private.recast(x, DTensor), (args, kwargs))
        returned = op(*plain[0], **plain[1])
        if torch.Tag.nondeterministic_seeded in op.tags:
            replace_all(DTensor, first.home.copy_first, returned)
    if schema.is_mutable:
        return kwargs.get("out", args[0]) if schema.returns else None
    if first.home.is_here:
        return replace_all(DTensor, first.home.adopt, returned)
    return _run_absent(first, op, args, kwargs)


def _run_on_lists(op: Any, args: Any, kwargs: Any) -> list[Tensor] | None:
    """Runs an op such as `_foreach_mul_` once for each home. Its norms travel together."""
    homes: dict[Home, list[int]] = {}
    for index, tensor in enumerate(args[0]):
        homes.setdefault(tensor.home, []).append(index)
    calls = {
        home: [[x[n] for n in indices] if isinstance(x, list | tuple) and x else x for x in args]
        for home, indices in homes.items()
    }
    if any(x.home != home for home, own in calls.items() for x in _find_tensors(own)):
        raise _refuse_mixing(op)
    results: dict[int, Tensor] = {}
    for indices, own in zip(homes.values(), calls.values(), strict=True):
        made = _run_at_home(op, own, kwargs) or []
        if made and _reduces(op):
            shared = _Share.apply(torch.stack(made))
            made = [each.to(old.dtype) for each, old in zip(shared, made, strict=True)]
        results.update(zip(indices, made, strict=False))
    return [results[index] for index in sorted(results)] or None


def _reduces(op: Any) -> bool:
    lists = ("_foreach_norm", "_foreach_max", "_foreach_powsum")
    return torch.Tag.reduction in op.tags or op.overloadpacket.__name__ in lists


class StageTensor(DTensor):  # type: ignore[misc]
    home: Home

    def __repr__(self) -> str:
        return f"{super().__repr__()} on ranks {list(self.home.ranks)} of '{self.home.axis}'"

    def redistribute(self, device_mesh: Any = None, placements: Any = None, **_: Any) -> DTensor:
        """Gives all stages a copy. `full_tensor` and PyTorch's full state dicts come this way."""
        if device_mesh not in (None, self.device_mesh) or set(placements or ()) != {Replicate()}:
            raise ValueError("a tensor of a pipeline's stage can only be replicated")
        own = self.home.meshes[self.home.own_rank]
        return DTensor.from_local(_Share.apply(self), own, placements)

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operands, writes = _find_tensors(args, *kwargs.values()), _private.get_schema(op).is_mutable
        if torch.Tag.inplace_view in op.tags and op is not torch.ops.aten.detach_.default:
            raise ValueError(f"'{op}' cannot change the shape of a stage's tensor in place")
        is_on_lists = op.overloadpacket.__name__.startswith(("_foreach_", "_fused_"))
        if is_on_lists and len(_find_tensors(args[0])) == len(args[0]):
            return _run_on_lists(op, args, kwargs)

        writes_ours = writes and bool(_find_tensors(kwargs.get("out", args[0])))
        has_one_home = len({operand.home for operand in operands}) == 1
        if writes_ours and not has_one_home:
            raise _refuse_mixing(op)
        is_asked = torch.Tag.data_dependent_output in op.tags
        if not has_one_home or is_asked or (writes and not writes_ours):
            args, kwargs = replace_all(StageTensor, _Share.apply, (args, kwargs))
            return op(*args, **kwargs)
        result = _run_at_home(op, args, kwargs)
        if _reduces(op) and not writes:
            return replace_all(StageTensor, lambda x: x if x.dim() else _Share.apply(x), result)
        return result


def _adopt_state(optimizer: Optimizer) -> None:
    for parameter, state in optimizer.state.items():
        if isinstance(parameter, StageTensor):
            state |= {k: parameter.home.adopt(v) for k, v in state.items() if type(v) is DTensor}


@functools.cache
def watch_optimizers() -> None:
    """Keeps optimizers' state with its stages, since a full state dict loads as plain `DTensor`s.

    Only steps have a hook for all optimizers, but PyTorch takes one before it loads.
    """
    watched: weakref.WeakSet[Optimizer] = weakref.WeakSet()

    def watch(optimizer: Optimizer, *_: Any) -> None:
        if optimizer not in watched:
            watched.add(optimizer)
            optimizer.register_load_state_dict_post_hook(_adopt_state)
            _adopt_state(optimizer)

    register_optimizer_step_pre_hook(watch)


_private.allow_in_foreach(StageTensor)
torch.serialization.add_safe_globals([Home, StageTensor])
