"""The arguments and results of a compiled program."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from .sharding import NamedSharding

_DTYPES: dict[str, Any] = {
    "i1": np.bool_,
    "index": np.int64,
    "bf16": ml_dtypes.bfloat16,
    **{
        f"f8{name}": getattr(ml_dtypes, f"float8_{name.lower()}")
        for name in ("E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ", "E8M0FNU")
    },
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{
        f"{prefix}{bits}": f"{kind}{bits}"
        for prefix, kind in (("i", "int"), ("si", "int"), ("ui", "uint"))
        for bits in (8, 16, 32, 64)
    },
}


@dataclass(frozen=True)
class Port:
    """An argument or result, as a whole tensor. A dynamic extent is `None`."""

    name: str
    shape: tuple[int | None, ...]
    element_type: str
    sharding: NamedSharding
    is_param: bool = False
    # A dimension that is fused from parts which are split separately, and their sizes.
    chunks: tuple[int, tuple[int, ...]] | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.element_type not in _DTYPES:
            raise TypeError(f"'{self.name}' holds {self.element_type}, which a run cannot take")
        dtype: np.dtype[Any] = np.dtype(_DTYPES[self.element_type])
        return dtype

    def _list_parts(
        self, name: str, shape: Sequence[int]
    ) -> dict[str, tuple[Sequence[int], NamedSharding]]:
        """The tensors that a value of `shape` is split as: itself, or each of its chunks."""
        if not self.chunks:
            return {name: (shape, self.sharding)}
        dim, sizes = self.chunks
        return {
            f"{name}[{index}]": ([*shape[:dim], size, *shape[dim + 1 :]], self.sharding)
            for index, size in enumerate(sizes)
        }

    def __str__(self) -> str:
        extents = ("?" if extent is None else str(extent) for extent in self.shape)
        return f"{self.name}: {'x'.join([*extents, self.element_type])} {self.sharding.spec}"
