"""Python values that a capture has taken for granted, such as a dropout's rate."""

import contextlib
import random
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
import torch


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, bool | int | float | str | None)


def list_settings(holder: object) -> dict[str, Any]:
    """Returns the plain attributes of an object such as a configuration."""
    if isinstance(holder, torch.Tensor | ModuleType) or callable(holder):
        return {}
    return {name: v for name, v in getattr(holder, "__dict__", {}).items() if _is_plain(v)}


class Settings:
    """The attributes that a model has read of its modules, and of objects that those hold."""

    def __init__(self) -> None:
        # By the holder's identity and the attribute: its name, the holder, and its first value.
        self._read: dict[tuple[int, str], tuple[str, object, str]] = {}

    def _note(self, path: str, holder: object, name: str, value: Any) -> None:
        if (id(holder), name) not in self._read:
            self._read[id(holder), name] = f"{path}.{name}".removeprefix("."), holder, repr(value)

    @contextlib.contextmanager
    def watching(self, root: torch.nn.Module) -> Iterator[None]:
        paths = {id(module): path for path, module in root.named_modules()}
        skipped, seen = set(vars(torch.nn.Module())), set()

        def read(module: torch.nn.Module, name: str) -> Any:
            value = object.__getattribute__(module, name)
            if name.startswith("__") or name in skipped or id(module) not in paths:
                return value
            if _is_plain(value) and name in vars(module):
                self._note(paths[id(module)], module, name, value)
            elif id(value) not in seen and name in vars(module):
                seen.add(id(value))
                for inner, setting in list_settings(value).items():
                    self._note(f"{paths[id(module)]}.{name}", value, inner, setting)
            return value

        torch.nn.Module.__getattribute__ = read
        try:
            yield
        finally:
            del torch.nn.Module.__getattribute__

    def list_changes(self) -> dict[str, str]:
        """Returns those that are no longer what they were when they were first read."""
        return {
            f"'{path}'": now
            for (_, name), (path, holder, first) in self._read.items()
            if (now := repr(vars(holder).get(name))) != first
        }


@contextlib.contextmanager
def refusing_other_generators() -> Iterator[None]:
    def get_states() -> dict[str, object]:
        state: Any = np.random.get_state()
        return {"random": random.getstate(), "numpy.random": (state[1].tobytes(), state[2:])}

    before = get_states()
    yield
    if drawn := [name for name, state in get_states().items() if state != before[name]]:
        raise ValueError(
            f"the model draws from {drawn[0]}, and would get the same numbers at every step; "
            "draw with torch, or outside the model"
        )
