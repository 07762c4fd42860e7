"""Reads and writes safetensors files."""

import ml_dtypes
import numpy as np
from safetensors.numpy import load_file, save_file

DTYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i64": np.int64,
    "i32": np.int32,
    "i16": np.int16,
    "i8": np.int8,
    "i1": np.bool_,
}


def write_arguments(path, tensors):
    """Writes triples of element type, shape and elements as arg0, arg1 and so on."""
    arrays = {
        f"arg{index}": np.array(elements, DTYPES[dtype]).reshape(shape)
        for index, (dtype, shape, elements) in enumerate(tensors)
    }
    save_file(arrays, path)


def read_results(path):
    """The elements of result0, result1 and so on."""
    arrays = load_file(path)
    return [arrays[f"result{index}"].ravel().tolist() for index in range(len(arrays))]
