"""A module's arguments and outputs, as named tensors and what surrounds them."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

import torch

from .._frameworks.arguments import format_path
from ._private import pytree

_PLAIN = (bool, int, float, complex, str, bytes, type, type(None), torch.dtype, torch.device)


def _find_tensors(name: str, value: Any, seen: set[int]) -> Iterator[tuple[str, torch.Tensor]]:
    """Also looks into objects that are no pytrees, such as a cache of keys and values."""
    for path, leaf in pytree.tree_flatten_with_path(value)[0]:
        own = format_path(name + pytree.keystr(path))
        if torch.is_tensor(leaf):
            yield own, leaf
        elif not isinstance(leaf, (*_PLAIN, ModuleType, torch.nn.Module)) and id(leaf) not in seen:
            seen.add(id(leaf))
            yield from _find_tensors(own, getattr(leaf, "__dict__", {}), seen)


class Call:
    """The arguments of a call, under the names of their parameters however they were passed."""

    def __init__(
        self, forward: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        if not isinstance(args, tuple | list):
            raise TypeError(f"args must be a tuple of the arguments, not {type(args).__name__}")
        self._bound = inspect.signature(forward).bind(*args, **kwargs)
        self._num_positional = len(args)
        named = dict(self._bound.arguments)
        self._rest = next(
            (p.name for p in self._bound.signature.parameters.values() if p.kind == p.VAR_KEYWORD),
            None,
        )
        self._extra = list(named.get(self._rest, ())) if self._rest else []
        named |= named.pop(self._rest, {}) if self._rest else {}
        leaves, self._tree = pytree.tree_flatten_with_path(named)
        self._leaves = {format_path(pytree.keystr(path)): leaf for path, leaf in leaves}
        self.tensors = {name: v for name, v in self._leaves.items() if torch.is_tensor(v)}
        self.constants = {name: v for name, v in self._leaves.items() if name not in self.tensors}
        for name, constant in self.constants.items():
            if any(_find_tensors(name, constant, set())):
                kind = type(constant).__name__
                raise TypeError(f"'{name}' is a {kind}, which holds tensors but is not a pytree")

    def to(self, device: torch.device) -> "Call":
        """Moves the tensors that have data, as FSDP does for a model's inputs."""
        self.tensors = {name: t if t.is_meta else t.to(device) for name, t in self.tensors.items()}
        return self

    def make_arguments(
        self, tensors: Mapping[str, torch.Tensor]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Returns the same arguments with other tensors."""
        named = self._tree.unflatten([tensors.get(name, v) for name, v in self._leaves.items()])
        if self._extra:
            named[self._rest] = {name: named.pop(name) for name in self._extra}
        bound = inspect.BoundArguments(self._bound.signature, named)
        # Decorators of `forward` often look for an argument only among the keywords.
        by_name = list(self._bound.signature.parameters)[self._num_positional : len(bound.args)]
        moved = dict(zip(by_name, bound.args[self._num_positional :], strict=False))
        return bound.args[: self._num_positional], moved | bound.kwargs


class Output:
    """What a traced call has returned, to be made again around other tensors."""

    def __init__(self, output: Any) -> None:
        self._output = output
        named = {id(tensor): (name, tensor) for name, tensor in _find_tensors("", output, set())}
        self.names = [name or "output" for name, _ in named.values()]
        self.tensors = [tensor for _, tensor in named.values()]

    def make(self, tensors: Sequence[torch.Tensor | None]) -> Any:
        copies = dict(zip(map(id, self.tensors), tensors, strict=True))
        return pytree.tree_map(lambda leaf: copy.deepcopy(leaf, copies), self._output)
