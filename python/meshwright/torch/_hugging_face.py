"""Reads and writes Hugging Face folders, a few tensors at a time."""

import copy
import itertools
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from . import _state
from ._agreement import Ranks

_SINGLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
# A file is written once the tensors for it take this much.
_FILE_BYTES = 2 << 30


class Stored(Protocol):
    """A tensor in a file. Indexing reads only that part."""

    def __getitem__(self, index: Any) -> Tensor: ...

    def get_shape(self) -> list[int]: ...


def _open(folder: Path) -> dict[str, Stored]:
    from safetensors import SafetensorError, safe_open

    files = {_SINGLE}
    if not (folder / _SINGLE).is_file():
        if not (folder / _INDEX).is_file():
            raise FileNotFoundError(f"'{folder}' is not a folder with {_SINGLE} or {_INDEX}")
        files = set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values())
    stored: dict[str, Stored] = {}
    for name in sorted(files):
        try:
            file: Any = safe_open(folder / name, "pt")
        except SafetensorError as error:
            raise ValueError(f"cannot read '{folder / name}': {error}") from None
        stored |= {key: file.get_slice(key) for key in file.offset_keys()}
    return stored


def _convert(model: Any, stored: Mapping[str, Stored]) -> Iterator[tuple[str, Tensor | Stored]]:
    """transformers renames a folder's tensors, and joins some, such as those of all experts."""
    from transformers import core_model_loading as loading
    from transformers.conversion_mapping import get_model_conversion_mapping

    rules, state = get_model_conversion_mapping(model), model.state_dict()
    renamings = [rule for rule in rules if isinstance(rule, loading.WeightRenaming)]
    converters = [rule for rule in rules if isinstance(rule, loading.WeightConverter)]
    by_pattern = {pattern: rule for rule in converters for pattern in rule.source_patterns}
    joined: dict[str, Any] = {}
    for key in sorted(stored, key=loading.dot_natural_key):
        name, pattern = loading.rename_source_key(
            key, renamings, converters, model.base_model_prefix, state
        )
        if name not in state:
            yield key, stored[key]
        elif pattern is None:
            yield name, stored[key]
        else:
            if name not in joined:
                joined[name] = copy.deepcopy(by_pattern[pattern])
            joined[name].add_tensor(name, key, pattern, partial(stored[key].__getitem__, ...))
    for name, rule in joined.items():
        for target, tensor in rule.convert(name, model=model, config=model.config).items():
            yield target, tensor[0] if isinstance(tensor, list) else tensor


def _find_transformer(model: torch.nn.Module) -> tuple[str, Any] | None:
    """Returns the outermost part that is a model of transformers, and its name."""
    return next(
        (named for named in model.named_modules() if hasattr(type(named[1]), "base_model_prefix")),
        None,
    )


def read(
    model: torch.nn.Module, folder: str | os.PathLike[str]
) -> Iterator[tuple[str, Tensor | Stored]]:
    """Yields what the folder has of the model's state. It must have all that is not initialised."""
    stored, state = _open(Path(folder)), _state.get_state(model)
    firsts = {name: first for first, names in _state.get_aliases(model).items() for name in names}
    prefix, inner = _find_transformer(model) or ("", None)
    missing = dict.fromkeys(firsts[name] for name in model.state_dict() if name in firsts)
    count = len(missing)
    for key, tensor in stored.items() if inner is None else _convert(inner, stored):
        if (name := firsts.get(f"{prefix}.{key}".removeprefix("."), "")) not in missing:
            continue
        shape = tuple(tensor.shape if isinstance(tensor, Tensor) else tensor.get_shape())
        if shape != state[name].shape:
            raise ValueError(
                f"'{name}' has the shape {shape} in '{folder}', and {tuple(state[name].shape)} "
                "in the model"
            )
        del missing[name]
        yield name, tensor
    if lacking := [name for name in missing if state[name].is_meta or len(missing) == count]:
        raise ValueError(
            f"'{folder}' lacks {len(lacking)} of the model's tensors, such as '{lacking[0]}'. "
            "To train a new part, make that one off the meta device"
        )


def _gather_by_file(model: Any, *, keep: bool) -> Iterator[dict[str, Tensor]]:
    """A file ends between layers, since transformers may join the tensors of one."""
    state = model.state_dict(keep_vars=True)
    tensors: dict[str, Tensor] = {}
    for target, source in model.all_tied_weights_keys.items():
        if state.get(target) is state.get(source):
            state.pop(target, None)
    size = 0
    for _, names in itertools.groupby(state, lambda name: re.findall(r"^.*?\.\d+\.", name)):
        if size >= _FILE_BYTES:
            yield tensors
            tensors, size = {}, 0
        for name in names:
            tensor = state[name].detach()
            whole = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
            size += whole.nbytes
            if keep:
                tensors[name] = whole.to("cpu", copy=True)
    yield tensors


class _Writer:
    """Keeps the files apart until all are complete."""

    def __init__(self, model: Any, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._model, self._folder = model, folder
        self._scratch = tempfile.TemporaryDirectory(prefix=".saving-", dir=folder)
        self._root = Path(self._scratch.name)
        self._names: list[list[str]] = []
        self._size = 0

    def add(self, tensors: dict[str, Tensor]) -> None:
        from safetensors.torch import save_file
        from transformers.core_model_loading import revert_weight_conversion

        reverted = revert_weight_conversion(self._model, tensors)
        dense = {name: tensor.contiguous() for name, tensor in reverted.items()}
        save_file(dense, self._root / str(len(self._names)), {"format": "pt"})
        self._names.append(list(dense))
        self._size += sum(tensor.nbytes for tensor in dense.values())

    def finish(self) -> None:
        model, root, count = self._model, self._root, len(self._names)
        weight_map: dict[str, str] = {}
        for number, names in enumerate(self._names):
            file = f"model-{number + 1:05}-of-{count:05}.safetensors" if count > 1 else _SINGLE
            (root / str(number)).rename(root / file)
            weight_map |= dict.fromkeys(names, file)
        if count > 1:
            index = {"metadata": {"total_size": self._size}, "weight_map": weight_map}
            (root / _INDEX).write_text(json.dumps(index, indent=2))
        config = copy.deepcopy(model.config)
        config.architectures, config.dtype = [type(model).__name__], model.dtype
        config.save_pretrained(root)
        if model.can_generate():
            model.generation_config.save_pretrained(root)

        written = {path.replace(self._folder / path.name) for path in sorted(root.iterdir())}
        for path in set(self._folder.iterdir()) - written:
            if re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors(\.index\.json)?", path.name):
                path.unlink()
        self._scratch.cleanup()


def write(model: torch.nn.Module, folder: str | os.PathLike[str], ranks: Ranks) -> None:
    """All ranks gather, and the first writes."""
    prefix, inner = _find_transformer(model) or ("", None)
    if inner is None or prefix:
        raise TypeError(
            f"a {type(model).__name__} is not a model of transformers; save it with "
            "torch.distributed.checkpoint"
        )
    writer = ranks.run_on_all(lambda: _Writer(inner, Path(folder)) if ranks.is_first else None)
    for tensors in _gather_by_file(inner, keep=ranks.is_first):
        ranks.run_on_all(partial(writer.add, tensors) if writer else lambda: None)
    ranks.run_on_all(writer.finish if writer else lambda: None)
