"""Prints a language model of residual MLPs, with an optimizer that clips the gradients' norm."""

import argparse
import itertools

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("axes", nargs="+", help='as in pp=2; the batch is split over "dp"')
parser.add_argument("--layers", type=int, default=4)
parser.add_argument("--batch", type=int, default=8)
parser.add_argument("--width", type=int, default=8)
parser.add_argument("--words", type=int, default=12)
parser.add_argument("--cut-every", type=int, metavar="LAYERS", help="pins the cuts")
parser.add_argument("--tied", action="store_true", help="the head is the embedding")
parser.add_argument("--scan", action="store_true", help="the layers are a loop over a stack")
parser.add_argument("--penalty", action="store_true", help="the loss has the weights' squares")
parser.add_argument("--table", action="store_true", help="all layers read one that is no weight")
options = parser.parse_args()
mesh = dict(axis.split("=") for axis in options.axes)
B, D, V, L = options.batch, options.width, options.words, options.layers
names = (f"%v{number}" for number in itertools.count())
lines: list[str] = []
shapes: dict[str, tuple[int, ...]] = {}


def type_of(shape):
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}f32>"


def typed(*values):
    return f"{', '.join(values)} : {', '.join(type_of(shapes[value]) for value in values)}"


def emit(text, shape):
    name = next(names)
    shapes[name] = shape
    lines.append(f"  {name} = {text.replace('$type', type_of(shape))}")
    return name


def fill(number, shape):
    return emit(f"arith.constant dense<{number:e}> : $type", shape)


def apply(op, *operands):
    return emit(f"{op} {', '.join(operands)} : $type", shapes[operands[0]])


def einsum(formula, *operands):
    inputs, output = formula.split("->")
    sizes = dict(zip(inputs.replace(",", ""), sum((shapes[x] for x in operands), ()), strict=True))
    shape = tuple(sizes[loop] for loop in output)
    maps = (
        f"affine_map<({', '.join(sizes)}) -> ({', '.join(dims)})>"
        for dims in (*inputs.split(","), output)
    )
    kinds = ('"parallel"' if loop in output else '"reduction"' for loop in sizes)
    return emit(
        f"linalg.generic {{indexing_maps = [{', '.join(maps)}], "
        f"iterator_types = [{', '.join(kinds)}]}} "
        f"ins({typed(*operands)}) outs({typed(fill(0, shape))}) {{\n"
        "  ^bb0(%a: f32, %b: f32, %sum: f32):\n    %p = arith.mulf %a, %b : f32\n"
        "    %next = arith.addf %sum, %p : f32\n    linalg.yield %next : f32\n  } -> $type",
        shape,
    )


def square(x):
    dims = "ijk"[: len(shapes[x])]
    return einsum(f"{dims},{dims}->", x, x)


def add_up(terms):
    total, *others = terms
    for term in others:
        total = apply("arith.addf", total, term)
    return total


def layer(x, weight):
    y = einsum("bi,ij->bj", x, weight)
    y = einsum("bj,j->bj", y, "%table") if options.table else y
    return apply("arith.addf", x, apply("math.tanh", y))


def scan(x, stack):
    lines.extend(f"  %c{n} = arith.constant {n} : index" for n in {0, 1, L})
    shapes["%h"] = shapes[x]
    loop = f"scf.for %i = %c0 to %c{L} step %c1 iter_args(%h = {x}) -> $type {{"
    result = emit(loop, shapes[x])
    row = f"tensor.extract_slice {stack}[%i, 0, 0] [1, {D}, {D}] [1, 1, 1]"
    body = layer("%h", emit(f"{row} : {type_of(shapes[stack])} to $type", (D, D)))
    lines.append(f"  scf.yield {typed(body)}\n  }}")
    return result


def print_function(name, arguments, results):
    listed = ",\n    ".join(f"{x}: {type_of(shapes[x])} {{{attrs}}}" for x, attrs in arguments)
    types = ", ".join(type_of(shapes[result]) for result in results)
    print(f"func.func @{name}({listed}) -> ({types}) {{", *lines, sep="\n")
    print(f"  return {typed(*results)}\n}}")
    lines.clear()


layers = {"%stack": (L, D, D)} if options.scan else {f"%w{n}": (D, D) for n in range(L)}
weights = {"%embed": (V, D), **layers, **({} if options.tied else {"%head": (V, D)})}
data = {"%tokens": (B, V if options.tied else D), "%labels": (B, V)}
if not options.tied:
    weights["%embed"] = (D, D)
shapes |= weights | data | {"%table": (D,)}
axes = ", ".join(f'"{name}"={size}' for name, size in mesh.items())
print(f"mw.mesh @mesh = <[{axes}]>")

x = einsum("bv,vi->bi", "%tokens", "%embed")
for number, weight in enumerate(layers, 1):
    x = scan(x, weight) if options.scan else layer(x, weight)
    if options.cut_every and number % options.cut_every == 0 and number < L:
        x = emit(f"mw.barrier {x} {{mw.cut}} : $type", shapes[x])
logits = einsum("bi,vi->bv", x, "%embed" if options.tied else "%head")
error = square(apply("arith.subf", logits, "%labels"))
loss = add_up([error, *(map(square, weights) if options.penalty else ())])
split = ', mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>' * ("dp" in mesh)
arguments = [(name, f'mw.name = "{name[1:]}", mw.param') for name in weights]
arguments += [(x, f'mw.name = "{x[1:]}"{split}') for x in data]
print_function("main", arguments + [("%table", "")] * options.table, [loss])

gradients, momenta = ([f"{name}.{kind}" for name in weights] for kind in "gm")
for name, shape in weights.items():
    shapes[f"{name}.g"] = shapes[f"{name}.m"] = shape
scale = apply("arith.mulf", fill(0.01, ()), apply("math.rsqrt", add_up(map(square, gradients))))
new_momenta = []
for gradient, momentum in zip(gradients, momenta, strict=True):
    dims = "ijk"[: len(shapes[gradient])]
    new_momenta.append(apply("arith.addf", momentum, einsum(f"{dims},->{dims}", gradient, scale)))
new_weights = [apply("arith.subf", *pair) for pair in zip(weights, new_momenta, strict=True)]
arguments = [(x, "") for x in (*weights, *gradients)]
arguments += [(x, f'mw.name = "{x[1:]}"') for x in momenta]
print_function("update", arguments, new_weights + new_momenta)
