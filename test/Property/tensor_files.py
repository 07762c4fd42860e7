"""Reads and writes safetensors files."""

import json
import struct

# The file format's name for each element type, and the struct module's.
FORMATS = {
    "f64": ("F64", "d"),
    "f32": ("F32", "f"),
    "f16": ("F16", "e"),
    "bf16": ("BF16", "f"),
    "i64": ("I64", "q"),
    "i32": ("I32", "i"),
    "i16": ("I16", "h"),
    "i8": ("I8", "b"),
    "i1": ("BOOL", "?"),
}


def _pack(dtype, elements):
    if dtype == "bf16":
        return b"".join(struct.pack("<f", element)[2:] for element in elements)
    return struct.pack(f"<{len(elements)}{FORMATS[dtype][1]}", *elements)


def write_arguments(path, tensors):
    """Writes triples of element type, shape and elements as arg0, arg1 and so on."""
    header, data = {}, b""
    for index, (dtype, shape, elements) in enumerate(tensors):
        start = len(data)
        data += _pack(dtype, elements)
        header[f"arg{index}"] = {
            "dtype": FORMATS[dtype][0],
            "shape": list(shape),
            "data_offsets": [start, len(data)],
        }
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def read_results(path):
    """The elements of result0, result1 and so on, which must be f64."""
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    ranges = [header[f"result{index}"]["data_offsets"] for index in range(len(header))]
    return [
        struct.unpack_from(f"<{(end - begin) // 8}d", content, start + begin)
        for begin, end in ranges
    ]
