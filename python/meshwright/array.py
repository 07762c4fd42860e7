"""Tensors that stay on their devices."""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _devices, _worker
from .picture import Picture, draw
from .sharding import NamedSharding
from .signature import Port


class ShardedArray:
    """A result of a program, or of `Program.put`. It never changes.

    A program that takes it in the same sharding reads it where it is. `numpy.asarray` joins it.
    """

    def __init__(self, placed: _devices.Placed, port: Port) -> None:
        self._port = port
        self._held: _worker.Resident[int] | None = placed[0]
        self.shape: tuple[int, ...] = placed[1]
        self.dtype: np.dtype[Any] = port.dtype
        self.sharding: NamedSharding = port.sharding

    @property
    def _resident(self) -> _worker.Resident[int]:
        if not self._held:
            raise ValueError(f"{self} has been deleted, or donated to a call")
        return self._held

    def delete(self) -> None:
        """Frees the shards. Any later use is an error."""
        self._held = None

    def numpy(self) -> NDArray[Any]:
        """Returns a copy of the whole tensor."""
        return _worker.devices.call(_devices.join, self._resident, self.dtype)

    def shard(self, device: int) -> NDArray[Any]:
        """Returns a copy of what one device holds. An uneven split ends in undefined padding."""
        device = operator.index(device)
        if not 0 <= device < self.sharding.mesh.size:
            raise IndexError(f"{self.sharding.mesh} has no device {device}")
        return _worker.devices.call(_devices.get_shard, self._resident, self.dtype, device)

    def draw(self) -> Picture:
        """Draws which devices hold which tile."""
        return draw(self._port._list_parts("", self.shape))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a ShardedArray cannot be joined without a copy")
        return np.asarray(self.numpy(), dtype)

    def item(self) -> Any:
        """Returns the only element, as a Python number."""
        return self.numpy().item()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __repr__(self) -> str:
        return f"ShardedArray({self.shape}, {self.dtype}, {self.sharding.spec})"
