"""What a module reads and writes beside its arguments."""

import contextlib
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from . import _private

# A prime, so that rows of a tensor that change places also change columns.
_CHECKSUM_COLUMNS = 4093


def get_state(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Returns the parameters and buffers. Tied ones appear once, under their first name."""
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def get_aliases(module: torch.nn.Module) -> dict[str, list[str]]:
    """Returns all names of each tensor of the state, under its first."""
    names: dict[int, list[str]] = {}
    for named in (module.named_parameters, module.named_buffers):
        for name, tensor in named(remove_duplicate=False):
            names.setdefault(id(tensor), []).append(name)
    return {group[0]: group for group in names.values()}


def replace_state(module: torch.nn.Module, new: Mapping[int, torch.Tensor]) -> None:
    """Replaces parameters and buffers by the identities of the old ones, so that ties stay."""
    for part in module.modules():
        for table in _private.get_tables(part):
            table.update({name: new[id(old)] for name, old in table.items() if id(old) in new})


def get_attributes(module: torch.nn.Module) -> dict[str, Any]:
    """Returns the plain attributes of the module and of its parts."""
    return {
        f"{prefix}.{name}".removeprefix("."): value
        for prefix, part in module.named_modules()
        for name, value in vars(part).items()
    }


def set_attributes(module: torch.nn.Module, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        path, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(path), attribute, value)


@contextlib.contextmanager
def restoring(module: torch.nn.Module) -> Iterator[None]:
    """Takes back the assignments of a traced call, whose tensors have no data."""
    tables = [t for part in module.modules() for t in (vars(part), *_private.get_tables(part))]
    copies = list(map(dict, tables))
    try:
        yield
    finally:
        for table, saved in zip(tables, copies, strict=True):
            table.clear()
            table.update(saved)


def compute_checksum(tensor: torch.Tensor) -> int:
    """Sums on the tensor's device, so that little has to be copied to the host."""
    if tensor.is_meta or not tensor.numel():
        return 0
    data = tensor.detach().resolve_conj().contiguous().view(-1).view(torch.uint8)
    end = len(data) - len(data) % (4 * _CHECKSUM_COLUMNS)
    checksum = zlib.crc32(data[end:].cpu().numpy())
    if end:
        words = (data.clone() if data.storage_offset() % 4 else data)[:end].view(torch.int32)
        sums = words.view(-1, _CHECKSUM_COLUMNS).sum(0, dtype=torch.int32)
        checksum = zlib.crc32(sums.cpu().numpy(), checksum)
    return checksum
