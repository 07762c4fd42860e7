"""Makes, prints and compares tensor files, with none of the code under test.

iota FILE NAME:DTYPE:SHAPE...
print FILE_OR_FOLDER
same [--as-bf16] FILE_OR_FOLDER EXPECTED
"""

import json
import math
import re
import struct
import sys
from pathlib import Path

WIDTHS = {"F32": 4, "I32": 4, "BF16": 2, "F8_E4M3": 1, "I64": 8}


def read(path):
    """The metadata, and each tensor's type, shape and bytes."""
    raw = path.read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    header = json.loads(raw[8:start])
    metadata = header.pop("__metadata__", {})
    return metadata, {
        name: (entry["dtype"], entry["shape"], raw[start:][slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }


def write(path, metadata, tensors):
    header, data = {"__metadata__": metadata}, b""
    for name, (dtype, shape, content) in tensors.items():
        offsets = [len(data), len(data) + len(content)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += content
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def make_iota(dtype, shape):
    """The elements count up as integers, whatever their type."""
    width = WIDTHS[dtype]
    numbers = (number % 256**width for number in range(math.prod(shape)))
    return dtype, shape, b"".join(number.to_bytes(width, "little") for number in numbers)


def read_all(root):
    paths = sorted(root.rglob("*.safetensors")) if root.is_dir() else [root]
    assert paths, f"{root} has no tensor files"
    return {str(path.relative_to(root)): read(path) for path in paths}


def show(root):
    for file, (metadata, tensors) in read_all(root).items():
        for name, (dtype, shape, data) in tensors.items():
            width = WIDTHS[dtype]
            values = [
                int.from_bytes(data[i : i + width], "little") for i in range(0, len(data), width)
            ]
            pairs = metadata.get("local_global_slices_pairs", "")
            print(name if file == "." else file, dtype, shape, values, pairs)


def normalize(file, as_bf16):
    metadata, tensors = file
    metadata.pop("format", None)
    if "unsharded_shape" in metadata:
        metadata["unsharded_shape"] = re.sub(
            r"np.int64\((\d+)\)", r"\1", metadata["unsharded_shape"]
        )
    if as_bf16:
        for name, (_, shape, data) in tensors.items():
            assert not any(data[0::4] + data[1::4]), f"{name} does not fit bf16"
            halves = b"".join(data[i : i + 2] for i in range(2, len(data), 4))
            tensors[name] = ("BF16", shape, halves)
    return metadata, tensors


def compare(actual, expected, as_bf16):
    actual, expected = read_all(actual), read_all(expected)
    assert actual.keys() == expected.keys(), actual.keys() ^ expected.keys()
    for name in actual:
        lhs, rhs = normalize(actual[name], False), normalize(expected[name], as_bf16)
        assert lhs == rhs, (name, lhs, rhs)


if __name__ == "__main__":
    command, *arguments = sys.argv[1:]
    if command == "iota":
        specs = (argument.split(":") for argument in arguments[1:])
        tensors = {n: make_iota(t, json.loads(f"[{s.replace('x', ',')}]")) for n, t, s in specs}
        write(Path(arguments[0]), {}, tensors)
    elif command == "print":
        show(Path(arguments[0]))
    else:
        compare(Path(arguments[-2]), Path(arguments[-1]), "--as-bf16" in arguments)
