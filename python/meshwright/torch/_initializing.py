"""Runs the initialisers of a model on the `meta` device, with few of its tensors whole at a time.

They see stand-ins, which hold no data. An op on one gets the whole tensor, of which the rank
keeps only its block once the ops have moved on. All ranks draw the same numbers, so the weights
do not depend on the mesh.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from . import _private, _state
from ._graph import find_all, replace_all

# The methods by which PyTorch's layers initialise their own weights.
_RESETS = ("reset_parameters", "_reset_parameters")


class _Weights:
    def __init__(
        self, given: Mapping[str, Tensor], place: Callable[[str, Tensor], Tensor], device: Any
    ) -> None:
        self.given, self.placed, self.device = given, dict(given), device
        self._place = place
        self._whole: dict[str, Tensor] = {}
        self._written: set[str] = set()

    def close_all_but(self, kept: Collection[str]) -> None:
        for name in self._whole.keys() - kept:
            whole = self._whole.pop(name)
            if name in self._written:
                self.placed[name] = self._place(name, whole)

    def open(self, stand_in: "_StandIn", *, writes: bool) -> Tensor:
        name, view = stand_in.weight, stand_in.geometry
        if name not in self._whole:
            self._whole[name] = torch.empty_like(stand_in.base, device=self.device)
            if (old := self.placed.get(name)) is not None:
                self._whole[name].copy_(old.full_tensor() if isinstance(old, DTensor) else old)
        if writes:
            self._written.add(name)
        return self._whole[name].as_strided(view.shape, view.stride(), view.storage_offset())


class _StandIn(Tensor):  # type: ignore[misc]
    """The view `geometry` of the weight `base`. Both are on the meta device."""

    def __new__(cls, weights: _Weights, weight: str, base: Tensor, geometry: Tensor) -> "_StandIn":
        made: _StandIn = _private.make_wrapper(cls, geometry, weights.device)
        return made

    def __init__(self, weights: _Weights, weight: str, base: Tensor, geometry: Tensor) -> None:
        self.weights, self.weight, self.base, self.geometry = weights, weight, base, geometry

    @classmethod
    def __torch_function__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with _private.without_subclasses():
            return (Tensor.copy_ if op == Tensor.data.__set__ else op)(*args, **kwargs or {})

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        stand_ins = list(find_all(_StandIn, (*args, *kwargs.values())))
        first, weights = stand_ins[0], stand_ins[0].weights
        if op.is_view:
            views = op(first.geometry, *args[1:], **kwargs)
            return replace_all(Tensor, lambda v: cls(weights, first.weight, first.base, v), views)

        target = kwargs.get("out", args[0]) if _private.get_schema(op).is_mutable else None
        if isinstance(target, _StandIn) and target.weight in weights.given:
            return target
        weights.close_all_but({stand_in.weight for stand_in in stand_ins})
        args, kwargs = replace_all(
            _StandIn, lambda each: weights.open(each, writes=each is target), (args, kwargs)
        )
        returned = op(*args, **kwargs)
        return returned if target is None else target


def _run_initializers(module: torch.nn.Module, *, is_covered: bool = False) -> None:
    """`is_covered` if a module around this one initialises all of its parts after it."""
    # In transformers this sets every tensor. It skips the modules that it has marked.
    if hasattr(module, "initialize_weights"):
        for part in module.modules():
            vars(part).pop("_is_hf_initialized", None)
        module.initialize_weights()
        return
    # In timm and torchtitan this one comes on top of the layers' defaults.
    whole = getattr(module, "init_weights", None)
    for child in module.children():
        _run_initializers(child, is_covered=is_covered or whole is not None)
    if reset := next((getattr(module, name) for name in _RESETS if hasattr(module, name)), None):
        reset()
    if whole and not is_covered:
        whole()


def initialize(
    model: torch.nn.Module,
    given: Mapping[str, Tensor],
    place: Callable[[str, Tensor], Tensor],
    device: torch.device,
) -> dict[str, Tensor]:
    """Returns the state as `place` keeps it. What is `given` keeps its values."""
    weights, state, stand_ins = _Weights(given, place, device), _state.get_state(model), {}
    for name, tensor in state.items():
        base = torch.empty_like(tensor, device="meta")
        stand_in = _StandIn(weights, name, base, base)
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        stand_ins[id(tensor)] = torch.nn.Parameter(stand_in, False) if is_parameter else stand_in

    _state.replace_state(model, stand_ins)
    try:
        with torch.no_grad(), device:
            _run_initializers(model)
            weights.close_all_but(())
    finally:
        now = _state.get_state(model)
        _state.replace_state(model, {id(now[name]): state[name] for name in now.keys() & state})
    for name in state.keys() - given:
        # An initialiser may also assign a new tensor.
        if not isinstance(new := now.get(name), _StandIn | None) and not new.is_meta:
            weights.placed[name] = place(name, new)
    if missing := [name for name in state if name not in weights.placed]:
        raise ValueError(
            f"'{missing[0]}' is on the meta device, and nothing initialises it; give its module a "
            "method reset_parameters() that does"
        )
    return weights.placed
