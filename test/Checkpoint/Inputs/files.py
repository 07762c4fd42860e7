"""Makes, prints and compares tensor files, with none of the code under test.

iota FILE NAME:DTYPE:SHAPE...
print FILE_OR_FOLDER
same [--as-bf16] FILE_OR_FOLDER EXPECTED
"""

import array
import json
import math
import re
import sys
from pathlib import Path

import safetensors

WIDTHS = {"F32": 4, "I32": 4, "BF16": 2, "F8_E4M3": 1, "I64": 8}
NAMES = {
    "F32": "float32",
    "I32": "int32",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "I64": "int64",
}


def read(path):
    """The metadata, and each tensor's type, shape and bytes."""
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
    return metadata, {
        name: (entry["dtype"], entry["shape"], bytes(entry["data"]))
        for name, entry in sorted(safetensors.deserialize(path.read_bytes()))
    }


def write(path, metadata, tensors):
    buffers = {name: array.array("B", data) for name, (_, _, data) in tensors.items()}
    specs = {
        name: safetensors.TensorSpec(
            dtype=NAMES[dtype],
            shape=shape,
            data_ptr=buffers[name].buffer_info()[0],
            data_len=len(data),
        )
        for name, (dtype, shape, data) in tensors.items()
    }
    path.write_bytes(safetensors.serialize(specs, metadata or None))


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
