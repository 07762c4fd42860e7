"""Times work that all ranks do at once."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.distributed as dist

_ROUNDS = 5


@dataclass(frozen=True)
class Timer:
    device: torch.device
    # For one measurement.
    seconds: float

    def _time_calls(self, function: Callable[[], object], count: int) -> float:
        """Returns the slowest rank's time for a call, so that all ranks decide alike."""
        slowest = torch.zeros((), dtype=torch.float64, device=self.device)
        dist.all_reduce(slowest)
        # Reading a result waits for the device.
        slowest.item()
        start = time.perf_counter()
        for _ in range(count):
            function()
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        dist.all_reduce(slowest.fill_((time.perf_counter() - start) / count), dist.ReduceOp.MAX)
        return float(slowest)

    def measure(self, function: Callable[[], object]) -> float:
        """Returns the median time of a call, among many in a row."""
        function()
        count = math.ceil(self.seconds / _ROUNDS / self._time_calls(function, 1))
        return statistics.median(self._time_calls(function, count) for _ in range(_ROUNDS))

    def measure_on_device(self, function: Callable[[], object]) -> float:
        """The same without the host's time, which would hide that of a brief call."""
        seconds, count = self.measure(function), 50
        if self.device.type != "cuda":
            return seconds
        matrix = torch.ones(4096, 4096, dtype=torch.float16, device=self.device)
        length = math.ceil(2 * count * seconds / self.measure(lambda: matrix @ matrix))
        # The host queues all calls while the device multiplies. The first aligns the ranks.
        for _ in range(length):
            matrix @ matrix
        function()
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(count):
            function()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / count

    def grow(self, make: Callable[[int], Callable[[], object]], size: int, most: int) -> int:
        """Doubles `size` until a call of `make(size)` is long enough to time well."""
        while size < most:
            function = make(size)
            function()
            if self._time_calls(function, 1) > self.seconds / _ROUNDS / 8:
                break
            size *= 2
        return size
