"""Gives a rank its blocks of a model's weights."""

import os
from collections.abc import Mapping

import torch
from torch import Tensor

from . import _hugging_face, _state
from ._graph import run_seeded
from ._initializing import initialize
from ._storage import Storage


def shard_weights(
    model: torch.nn.Module,
    storages: Mapping[str, Storage],
    device: torch.device,
    seed: Tensor,
    pretrained: str | os.PathLike[str] | None,
) -> None:
    """Replaces the parameters with `DTensor`s, and moves the buffers to `device`."""
    state = _state.get_state(model)

    def place(name: str, whole: Tensor | _hugging_face.Stored) -> Tensor:
        if name in storages:
            return storages[name].take(whole, device)
        return whole[...].detach().to(device, state[name].dtype)

    placed: dict[str, Tensor] = {}
    if pretrained is not None:
        placed = {name: place(name, t) for name, t in _hugging_face.read(model, pretrained)}
    for name, tensor in state.items():
        if name not in placed and not tensor.is_meta:
            placed[name] = place(name, tensor)
    if len(placed) < len(state):
        placed = run_seeded(seed, (0, 0), device, initialize, model, placed, place, device)
    for name in storages:
        placed[name] = torch.nn.Parameter(placed[name], state[name].requires_grad)
    _state.replace_state(model, {id(state[name]): new for name, new in placed.items()})


def allocate_weights(
    model: torch.nn.Module, storages: Mapping[str, Storage], device: torch.device
) -> None:
    """The same with zeros, for a fake process group, where values mean nothing."""
    new = {}
    for name, old in _state.get_state(model).items():
        zeros = torch.zeros((), dtype=old.dtype, device=device).expand(old.shape)
        if name in storages:
            new[id(old)] = torch.nn.Parameter(storages[name].take(zeros, device), old.requires_grad)
        else:
            new[id(old)] = zeros.clone() if old.is_meta else old.to(device)
    _state.replace_state(model, new)
