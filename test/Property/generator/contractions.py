"""Recipes for matrix products, convolutions and pooling."""

import math

from . import arith, linalg, operands, slices
from .builder import MAX_ELEMENTS, recipe
from .values import join, typed

# The loops of the left input, the right input and the result.
PRODUCTS = {
    "dot": "k,k,",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "matmul": "mk,kn,mn",
    "batch_matvec": "bmk,bk,bm",
    "batch_vecmat": "bk,bkn,bn",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_reduce_matmul": "bmk,bkn,mn",
    "mmt4d": "MKmk,NKnk,MNmn",
}

# Likewise. `h` and `w` are windowed; `f` counts filters.
WINDOWS = {
    "conv_1d": "w,w,w",
    "conv_2d": "hw,hw,hw",
    "conv_1d_nwc_wcf": "nwc,wcf,nwf",
    "conv_1d_ncw_fcw": "ncw,fcw,nfw",
    "conv_2d_nhwc_hwcf": "nhwc,hwcf,nhwf",
    "conv_2d_nchw_fchw": "nchw,fchw,nfhw",
    "depthwise_conv_1d_nwc_wc": "nwc,wc,nwc",
    "depthwise_conv_2d_nhwc_hwcm": "nhwc,hwcf,nhwcf",
    "depthwise_conv_2d_nchw_chw": "nchw,chw,nchw",
    "pooling_nwc_sum": "nwc,w,nwc",
    "pooling_ncw_max": "ncw,w,ncw",
    "pooling_nhwc_max": "nhwc,hw,nhwc",
    "pooling_nhwc_min": "nhwc,hw,nhwc",
    "pooling_nchw_sum": "nchw,hw,nchw",
}


def _prepare(b, x, other_shape, shape, count):
    """The inputs and the init of an exact sum of `count` products, and its bound."""
    if 16 * count + 4 > b.limit(x.dtype) and not b.differentiable:
        x = arith.convert(b, x, "f32")
    room = (b.limit(x.dtype) - 4) / max(count, 1)
    y = operands.operand(b, other_shape, x.dtype, min(4, room))
    x = arith.shrink(b, x, room / max(y.bound, 1))
    dtype = x.dtype
    if b.chance(0.3):
        dtype = {"bf16": "f32", "f16": "f32", "i8": "i32"}.get(dtype, dtype)
    if b.chance(0.4):
        init = operands.operand(b, shape, dtype, 4)
    else:
        init = linalg.filled(b, b.choose(0, 0, 0, 3), shape, dtype)
    return x, y, init, count * x.bound * y.bound + 4


def _new_extent(b, x):
    return b.extent(allow_empty=True) if x.size <= MAX_ELEMENTS / 4 else b.choose(1, 2, 3)


def _multiply_add(b, lhs, rhs, running):
    lhs, rhs = (arith.convert(b, factor, running.dtype) for factor in (lhs, rhs))
    if running.is_float and b.chance(0.15):
        return arith.same_type(b, "math.fma", [lhs, rhs, running])
    return arith.binary(b, "add", *b.shuffled([running, arith.binary(b, "mul", lhs, rhs)]))


@recipe(4)
def named_product(b):
    x = b.pick(min_rank=1, allow_bool=False)
    name, loops, side = b.choose(
        *[
            (name, spec.split(","), side)
            for name, spec in PRODUCTS.items()
            for side in (0, 1)
            if len(spec.split(",")[side]) == x.rank
        ]
    )
    extents = dict(zip(loops[side], x.shape, strict=True))
    count = math.prod(extent for loop, extent in extents.items() if loop not in loops[2])
    for loop in loops[1 - side]:
        extents.setdefault(loop, _new_extent(b, x))
    shapes = [[extents[loop] for loop in part] for part in loops]
    x, y, init, bound = _prepare(b, x, shapes[1 - side], shapes[2], count)
    return linalg.named(b, name, [y, x] if side else [x, y], init, bound)


@recipe(4)
def einsum(b):
    """Any loop may be a batch, free or contracted one, in any order."""
    x = b.pick(min_rank=1, allow_bool=False)
    extents = [*x.shape, *([_new_extent(b, x)] if b.chance(0.7) else [])]
    roles = [b.choose("batch", "free", "free", "contracted") for _ in x.shape]
    roles[b.rng.randrange(x.rank)] = "contracted"
    roles += ["new"] * (len(extents) - x.rank)
    right = b.shuffled([loop for loop, role in enumerate(roles) if role != "free"])
    out = b.shuffled([loop for loop, role in enumerate(roles) if role != "contracted"])
    count = math.prod(extent for loop, extent in enumerate(extents) if loop not in out)
    x, y, init, bound = _prepare(b, x, *([extents[i] for i in m] for m in (right, out)), count)
    inputs = b.shuffled([(x, range(x.rank)), (y, right)])
    if b.chance(0.7):
        return linalg.generic(
            b, len(extents), inputs, [(init, out)], lambda *e: _multiply_add(b, *e), bound
        )
    maps = join(linalg.affine_map(len(extents), m) for m in (inputs[0][1], inputs[1][1], out))
    return linalg.named(
        b, f"contract indexing_maps = [{maps}]", [i[0] for i in inputs], init, bound
    )


def _choose_window(b, extent):
    """The taps, stride and dilation, and the number of positions."""
    while True:
        taps, stride, dilation = (
            b.choose(1, 2, 2, 3, 3, 5),
            b.choose(1, 1, 2, 3),
            b.choose(1, 1, 2, 3),
        )
        span = (taps - 1) * dilation + 1
        if span <= extent:
            return taps, stride, dilation, (extent - span) // stride + 1


def _pick_image(b):
    x = b.pick(min_rank=1, allow_empty=False, allow_bool=False)
    return slices.pad_tensor(b, x) if b.chance(0.4) else x


@recipe(4)
def named_window(b):
    x = _pick_image(b)
    if x.rank == 2 and b.chance(0.6):
        x = operands.conform(b, x, [b.choose(1, 2), *x.shape], x.dtype)
    name = b.choose(*[name for name, spec in WINDOWS.items() if spec.index(",") == x.rank])
    image, kernel, result = WINDOWS[name].split(",")
    extents = dict(zip(image, x.shape, strict=True), f=b.choose(1, 2, 3, 4))
    windows = {loop: _choose_window(b, extents[loop]) for loop in image if loop in "hw"}
    if x.rank <= 2:
        windows = {loop: (w[0], 1, 1, extents[loop] - w[0] + 1) for loop, w in windows.items()}
    kernel_shape = [windows[loop][0] if loop in windows else extents[loop] for loop in kernel]
    shape = [windows[loop][3] if loop in windows else extents[loop] for loop in result]
    count = math.prod(w[0] for w in windows.values()) * (
        1 if "c" in result else extents.get("c", 1)
    )
    x, y, init, bound = _prepare(b, x, kernel_shape, shape, count)
    if name.startswith("pooling") and b.chance(0.7):
        y = linalg.empty(b, kernel_shape, x.dtype)
    if name.startswith("pooling"):
        bound = count * x.bound + 4
    if x.rank <= 2:
        return linalg.named(b, name, [x, y], init, bound)
    strides, dilations = (
        f"dense<{[w[i] for w in windows.values()]}> : tensor<{len(windows)}xi64>" for i in (1, 2)
    )
    text = (
        f"linalg.{name} {{strides = {strides}, dilations = {dilations}$more}} "
        f"ins({typed([x, y])}) outs({typed([init])}) -> $type"
    )
    return b.emit(text, shape, init.dtype, bound)


@recipe(2)
def generic_window(b):
    """A convolution or a maximum along some dimensions, perhaps with an offset."""
    x = _pick_image(b)
    exprs, shape, kernel_shape = list(range(x.rank)), list(x.shape), []
    for dim in b.shuffled(range(x.rank))[: b.choose(1, 1, 2)]:
        offset = b.choose(0, 0, b.rng.randrange(x.shape[dim]))
        taps, stride, dilation, shape[dim] = _choose_window(b, x.shape[dim] - offset)
        exprs[dim] = f"d{dim} * {stride} + d{x.rank + len(kernel_shape)} * {dilation} + {offset}"
        kernel_shape.append(taps)
    x, y, init, bound = _prepare(b, x, kernel_shape, shape, math.prod(kernel_shape))
    is_pooling = b.chance(0.3)

    def body(element, weight, running):
        if is_pooling:
            return arith.binary(b, "max", running, arith.convert(b, element, running.dtype))
        return _multiply_add(b, element, weight, running)

    loops = x.rank + y.rank
    inputs = [(x, exprs), (y, range(x.rank, loops))]
    return linalg.generic(b, loops, inputs, [(init, range(x.rank))], body, max(bound, x.bound))
