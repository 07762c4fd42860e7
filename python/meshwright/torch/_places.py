"""Finds where in a model each op runs."""

import contextlib
import linecache
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from ..errors import CompileError, Diagnostic, Location
from . import _private
from ._graph import Place

# A line of these says less than the line of the model that calls them.
_LIBRARIES = (
    os.path.dirname(torch.__file__) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.dirname(os.__file__) + os.sep + "contextlib.py",
    "<frozen",
    "<string>",
)


def _find_line(frames: Iterable[tuple[FrameType, int]]) -> Location | None:
    """Returns the first of `frames` that is the model's own."""
    for frame, line in frames:
        if not frame.f_code.co_filename.startswith(_LIBRARIES):
            return Location(frame.f_code.co_filename, line, 0)
    return None


def find_current_line() -> Location | None:
    return _find_line(traceback.walk_stack(sys._getframe()))


def find_failed_line(error: BaseException) -> Location | None:
    return _find_line(reversed(list(traceback.walk_tb(error.__traceback__))))


def refuse(message: str, line: Location | None) -> CompileError:
    text = linecache.getline(line.file, line.line).rstrip() if line else None
    return CompileError(Diagnostic("error", message, line, text))


class PlaceTracker:
    """Gives each op its module and line, and each backward op those of its forward op."""

    def __init__(self) -> None:
        self._modules = [""]
        # By autograd's number at the time, the places of the first op and of the last.
        self._forward: dict[int, Place] = {}
        self._latest: dict[int, Place] = {}
        self._last_number = 0

    @contextlib.contextmanager
    def following(self, root: torch.nn.Module) -> Iterator[None]:
        self._modules = [type(root).__name__]
        names = {module: name for name, module in root.named_modules() if name}

        def enter(module: torch.nn.Module, _: Any) -> None:
            self._modules.append(names.get(module, self._modules[-1]))

        def leave(*_: Any) -> None:
            self._modules.pop()

        with (
            register_module_forward_pre_hook(enter),
            register_module_forward_hook(leave, always_call=True),
        ):
            yield

    def get_place(self) -> Place:
        number, is_running = _private.get_autograd_position()
        # A module that runs during the backward pass is being recomputed.
        if is_running and len(self._modules) == 1:
            if number not in self._forward and number < self._last_number:
                # An op that writes in place, or through a view, gets its numbers only afterwards.
                known = (n for n in range(number, -1, -1) if n in self._latest)
                return self._latest.get(next(known, number), Place(self._modules[0]))
            return self._forward.get(number, Place(self._modules[0]))
        place = Place(self._modules[-1], find_current_line())
        if not is_running:
            self._forward.setdefault(number, place)
            self._latest[number], self._last_number = place, number
        return place
