"""Reads and writes safetensors files. As a command: FILE NAME:DTYPE:SHAPE:VALUES..."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

DTYPES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "I64": "int64",
    "I32": "int32",
    "U8": "uint8",
    "BOOL": "bool",
}

Tensor = tuple[str, list[int], list[float]]


def write(path: Path, tensors: dict[str, Tensor]) -> None:
    arrays = {
        name: np.array(values, DTYPES[dtype]).reshape(shape)
        for name, (dtype, shape, values) in tensors.items()
    }
    save_file(arrays, path)


def read(path: Path) -> dict[str, Tensor]:
    names = {numpy_name: name for name, numpy_name in DTYPES.items()}
    return {
        name: (names[array.dtype.name], list(array.shape), array.ravel().tolist())
        for name, array in sorted(load_file(path).items())
    }


def main() -> None:
    """Writes the tensors named on the command line; with none, prints the file."""
    path = Path(sys.argv[1])
    tensors = {}
    for argument in sys.argv[2:]:
        name, dtype, shape, values = argument.split(":")
        extents = json.loads(f"[{shape.replace('x', ',')}]")
        tensors[name] = (dtype, extents, json.loads(f"[{values}]"))
    if tensors:
        write(path, tensors)
        return
    for name, tensor in read(path).items():
        print(name, *tensor)


if __name__ == "__main__":
    main()
