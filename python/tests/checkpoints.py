"""A small model in nanotron's naming."""

import math

import numpy as np
from safetensors.numpy import save_file

from meshwright import checkpoint

# The shape, the dimension that tp splits, and the chunks, in the order of the model.
WEIGHTS = {
    "token_embedding.weight": ((8, 3), 0, None),
    **{
        f"layers.{layer}.{name}": description
        for layer in range(2)
        for name, description in {
            "qkv.weight": ((16, 3), 0, [8, 4, 4]),
            "out.weight": ((3, 8), 1, None),
            "out.bias": ((3,), None, None),
        }.items()
    },
    "norm.weight": ((2,), None, None),
}


def get_values(name):
    shape = WEIGHTS[name][0]
    start = 100 * list(WEIGHTS).index(name)
    return np.arange(start, start + math.prod(shape), dtype="<f4").reshape(shape)


def write_weights(path, **sizes):
    arguments = []
    for index, (name, (shape, split_dim, chunks)) in enumerate(WEIGHTS.items()):
        dims = ", ".join('{"tp"}' if dim == split_dim else "{}" for dim in range(len(shape)))
        fused = f", mw.chunks = {{dim = 0, sizes = {chunks}}}" if chunks else ""
        arguments.append(
            f'%w{index}: tensor<{"x".join([*map(str, shape), "f32"])}> {{mw.name = "{name}", '
            f"mw.sharding = #mw.sharding<@mesh, [{dims}]>{fused}}}"
        )
    whole, program = path.with_suffix(".safetensors"), path.with_suffix(".mlir")
    save_file({name: get_values(name) for name in WEIGHTS}, whole)
    program.write_text(
        f'mw.mesh @mesh = <["tp"=2]>\nfunc.func @main({", ".join(arguments)}) {{ return }}'
    )
    checkpoint.split(whole, path, program=program)
    checkpoint.reshard(path, path, overwrite=True, **sizes)
    return path
