"""Gives a rank its blocks of a model's weights."""

import os
from collections.abc import Mapping

import torch

from . import _state
from ._storage import Storage


def shard_weights(
    model: torch.nn.Module,
    storages: Mapping[str, Storage],
    device: torch.device,
    seed: torch.Tensor,
    pretrained: str | os.PathLike[str] | None,
) -> None:
    """Replaces the parameters with `DTensor`s, and moves the buffers to `device`."""
    new = {}
    for name, old in _state.get_state(model).items():
        if storage := storages.get(name):
            new[id(old)] = storage.make_parameter(old[storage.block], device, old.requires_grad)
        else:
            new[id(old)] = old.to(device)
    _state.replace_state(model, new)
