"""Recipes that slice, insert, pad and concatenate."""

from . import arith, linalg, operands
from .builder import braces, recipe
from .values import join, types


def _choose_slice(b, shape):
    """The brackets of a slice of `shape`, and its own shape, perhaps of lower rank."""
    offsets, sizes, strides = [], [], []
    at_run_time = b.choose(0, 0, 0.5, 1)
    for extent in shape:
        stride = b.choose(1, 1, 1, 2, 3)
        size = b.choose(1, *[b.rng.randint(1, (extent - 1) // stride + 1)] * 3)
        if b.chance(0.4):
            size, stride = extent, 1
        places = extent - (size - 1) * stride
        if b.chance(b.empty_chance):
            size = 0
        is_dynamic = b.chance(at_run_time)
        offsets.append(
            operands.run_time_index(b, places) if is_dynamic else b.rng.randrange(places)
        )
        sizes.append(size)
        strides.append(stride)
    brackets = " ".join(f"[{join(part)}]" for part in (offsets, sizes, strides))
    return brackets, [size for size in sizes if size != 1 or b.chance(0.5)]


@recipe(4)
def extract_slice(b):
    x = b.pick(min_rank=1, max_rank=6, allow_empty=False)
    brackets, shape = _choose_slice(b, x.shape)
    text = f"tensor.extract_slice {x}{brackets} $attrs : {x.type} to $type"
    return b.emit(text, shape, x.dtype, x.bound)


@recipe(4)
def insert_slice(b):
    dest = b.pick(min_rank=1, allow_empty=False)
    brackets, shape = _choose_slice(b, dest.shape)
    source = operands.operand(b, shape, dest.dtype)
    text = f"tensor.insert_slice {source} into {dest}{brackets} $attrs : {source.type} into $type"
    return b.emit(text, dest.shape, dest.dtype, max(source.bound, dest.bound))


@recipe(0.5)
def insert_element(b):
    dest = b.pick(allow_empty=False)
    element = operands.scalar(b, dest.dtype)
    place = join(operands.run_time_index(b, extent) for extent in dest.shape)
    text = f"tensor.insert {element} into {dest}[{place}] $attrs : $type"
    return b.emit(text, dest.shape, dest.dtype, max(element.bound, dest.bound))


def pad_tensor(b, x):
    amounts = [0, 0, 1, 1, 2, 5] if x.rank <= 2 else [0, 0, 0, 1, 2]
    lows, highs = ([b.choose(*amounts) for _ in x.shape] for _ in range(2))
    shape = [sum(parts) for parts in zip(lows, x.shape, highs, strict=True)]
    number = b.choose(0, 1)
    fill = None
    if b.chance(0.8):
        fill = operands.scalar(b, x.dtype) if b.chance(0.3) else arith.constant(b, number, x.dtype)
    with b.region() as lines:
        b.write(
            f"^bb0({join(f'{b.declare(None, dtype)}: index' for dtype in ['index'] * x.rank)}):"
        )
        fill = fill or arith.constant(b, number, x.dtype)
        b.write(f"tensor.yield {fill} : {x.dtype}")
    text = f"tensor.pad {x} low{lows} high{highs} {braces(lines)} $attrs : {x.type} to $type"
    return b.emit(text, shape, x.dtype, max(x.bound, fill.bound))


@recipe(3)
def pad(b):
    return pad_tensor(b, b.pick(min_rank=1))


def _concat_by_lookup(b, parts, dim, shape):
    """StableHLO's spelling: a generic that reads each part under an `scf.if`."""

    def read(positions, parts, start):
        def read_first():
            indices = list(positions)
            indices[dim] = arith.binary(b, "sub", indices[dim], start)
            return [linalg.extract(b, parts[0], indices)]

        if len(parts) == 1:
            return read_first()
        end = start + parts[0].shape[dim]
        is_first = arith.compare(b, "lt", positions[dim], end)
        return linalg.branch(b, is_first, read_first, lambda: read(positions, parts[1:], end))

    def body():
        return read([linalg.position(b, loop) for loop in range(len(shape))], parts, 0)

    return linalg.pointwise(b, shape, parts[0].dtype, [], body)


@recipe(4)
def concat(b):
    x = b.pick(min_rank=1)
    dim = b.rng.randrange(x.rank)

    def resized(extent):
        return [*x.shape[:dim], extent, *x.shape[dim + 1 :]]

    parts = [x]
    for _ in range(b.choose(1, 1, 2)):
        extent = b.choose(x.shape[dim], b.extent(allow_empty=True))
        parts.append(operands.operand(b, resized(extent), x.dtype))
    parts = b.shuffled(parts)
    shape = resized(sum(part.shape[dim] for part in parts))
    if b.chance(0.3):
        return _concat_by_lookup(b, parts, dim, shape)
    text = f"tensor.concat dim({dim}) {join(parts)} $attrs : ({types(parts)}) -> $type"
    return b.emit(text, shape, x.dtype, max(part.bound for part in parts))
