"""A recipe in which one dimension is dynamic, and passes through unsplit."""

from . import arith, linalg, operands
from .builder import recipe
from .values import join


def _make_dynamic(b, x, dim):
    shape = [*x.shape[:dim], "?", *x.shape[dim + 1 :]]
    if b.chance(0.5):
        return b.emit(f"tensor.cast {x} $attrs : {x.type} to $type", shape, x.dtype, x.bound)
    size = arith.binary(b, "add", operands.run_time_index(b, x.shape[dim]), 1)
    sizes = join(size if extent == "?" else extent for extent in shape)
    brackets = f"{[0] * x.rank} [{sizes}] {[1] * x.rank}"
    text = f"tensor.extract_slice {x}{brackets} $attrs : {x.type} to $type"
    return b.emit(text, shape, x.dtype, x.bound)


@recipe(1)
def dynamic_dimension(b):
    x = b.pick(min_rank=1, allow_empty=False, allow_bool=False)
    dtype = b.choose("f64" if b.differentiable else "f32", "i32")
    x = arith.shrink(b, arith.convert(b, x, dtype), 64)
    dim = b.rng.randrange(x.rank)
    loops = list(range(x.rank))
    kept = loops[:dim] + loops[dim + 1 :]
    static_shape = [x.shape[loop] for loop in kept]
    bound = x.shape[dim] * (x.bound + 4)
    x = _make_dynamic(b, x, dim)

    def add(*elements):
        return arith.binary(b, "add", *elements[:2])

    size = b.emit(f"tensor.dim {x}, {arith.index(b, dim)} : {x.type}", None, "index")
    inputs = [(x, loops), (operands.operand(b, static_shape, x.dtype, 4), kept)]
    init = linalg.empty(b, x.shape, x.dtype, [size])
    [x] = linalg.generic(b, x.rank, inputs, [(init, loops)], add)
    if b.chance(0.6):
        x = b.annotate(x)
    init = linalg.filled(b, 0, static_shape, x.dtype)
    return linalg.generic(b, x.rank, [(x, loops)], [(init, kept)], add, bound)
