"""Reads and writes safetensors files. As a command: FILE NAME:DTYPE:SHAPE:VALUES..."""

from __future__ import annotations

import json
import struct
import sys
from pathlib import Path

FORMATS = {"F64": "d", "F32": "f", "F16": "e", "I64": "q", "I32": "i", "U8": "B", "BOOL": "?"}

Tensor = tuple[str, list[int], list[float]]


def write(path: Path, tensors: dict[str, Tensor]) -> None:
    header, data = {}, b""
    for name, (dtype, shape, values) in tensors.items():
        packed = struct.pack(f"<{len(values)}{FORMATS[dtype]}", *values)
        offsets = [len(data), len(data) + len(packed)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += packed
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def read(path: Path) -> dict[str, Tensor]:
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    tensors = {}
    for name, entry in json.loads(raw[8:start]).items():
        begin, end = (start + offset for offset in entry["data_offsets"])
        values = struct.iter_unpack(f"<{FORMATS[entry['dtype']]}", raw[begin:end])
        tensors[name] = (entry["dtype"], entry["shape"], [value for (value,) in values])
    return tensors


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
