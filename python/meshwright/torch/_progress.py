"""Tells the user what a long compilation is doing."""

import sys
import threading
import time
from types import TracebackType


class Progress:
    """Prints its `phase` to stderr after two seconds, and from then on now and then."""

    def __init__(self, subject: str, *, is_shown: bool = True) -> None:
        self.phase = "capturing"
        self._subject, self._is_shown = subject, is_shown
        self._ended = threading.Event()

    def _show(self) -> None:
        start, shown, last = time.monotonic(), None, 0.0
        delay = 2.0
        while not self._ended.wait(delay):
            delay, elapsed = 0.5, time.monotonic() - start
            if self.phase != shown or elapsed > last + 10:
                shown, last = self.phase, elapsed
                print(
                    f"meshwright: {shown} {self._subject} ({elapsed:.0f} s)",
                    file=sys.stderr,
                    flush=True,
                )

    def __enter__(self) -> "Progress":
        if self._is_shown:
            threading.Thread(target=self._show, daemon=True).start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._ended.set()
