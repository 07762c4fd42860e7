"""Small language models, and the options of a training step to go with them."""

import itertools
import random
from dataclasses import dataclass
from functools import cached_property

from .builder import braces

MESHES = [{"dp": 2}, {"dp": 4}, {"dp": 2, "tp": 2}, {"dp": 3, "tp": 2}, {"dp": 2, "cp": 2}]
SCHEDULES = ["gpipe", "1f1b", "interleaved", "zb-h1", "zb-h2", "zb-v", "dualpipe-v"]
PRODUCT = "%p = arith.mulf %x0, %x1 : f64; %y = arith.addf %old, %p : f64"
SUM = "%y = arith.addf %old, %x0 : f64"


@dataclass(frozen=True)
class Tensor:
    name: str
    # A letter for each dimension: batch, sequence, keys, hidden, wide, vocabulary, layers.
    dims: str
    dtype: str = "f64"


class Model:
    def __init__(self, rng, looks_up, ranks=None):
        self.rng, self.looks_up = rng, looks_up
        self.mesh = ({"pp": ranks} if ranks else {}) | rng.choice(MESHES)
        length = rng.choice([4, 6])
        self.sizes = {"b": rng.choice([4, 8, 12]), "s": length, "k": length, "l": 3}
        self.sizes |= {"h": rng.choice([4, 6]), "w": rng.choice([8, 10]), "v": rng.choice([12, 15])}
        self.stores = rng.choice(["open", "whole", "split"])
        self.arguments, self.lines = [], []
        self.names = (f"%v{number}" for number in itertools.count())

    def type(self, tensor):
        return f"tensor<{''.join(f'{self.sizes[dim]}x' for dim in tensor.dims)}{tensor.dtype}>"

    def sharding(self, dims, axes):
        lists = (f'{{"{axes[dim]}"}}' if axes.get(dim) in self.mesh else "{}" for dim in dims)
        return f"<@mesh, [{', '.join(lists)}]>"

    def argument(self, dims, dtype, attrs):
        tensor = Tensor(next(self.names), dims, dtype)
        self.arguments.append(f"{tensor.name}: {self.type(tensor)} {{{', '.join(attrs)}}}")
        return tensor

    def tokens(self):
        sharding = self.sharding("bs", {"b": "dp", "s": "cp"})
        return self.argument("bs", "i32", [f"mw.sharding = #mw.sharding{sharding}"])

    def weight(self, dims):
        axes = {"w": "tp", "v": "tp"}
        if self.stores == "split":
            axes[self.rng.choice("hhl") if "l" in dims else "h"] = "dp"
        annotation = [f"mw.sharding = #mw.sharding{self.sharding(dims, axes)}"]
        return self.argument(dims, "f64", ["mw.param", *annotation * (self.stores != "open")])

    def emit(self, text, dims, dtype="f64"):
        result = Tensor(next(self.names), dims, dtype)
        self.lines.append(f"{result.name} = {text.replace('$type', self.type(result))}")
        return result

    def generic(self, operands, dims, body):
        """`body` makes %y of %x0, %x1 and %old. It may read the position %b, %s and so on."""
        loops = list(dict.fromkeys(dims + "".join(operand.dims for operand in operands)))
        init = self.emit("tensor.empty() : $type", dims)
        if len(loops) > len(dims):
            init = self.emit(
                f"linalg.fill ins(%zero : f64) outs({init.name} : $type) -> $type", dims
            )
        maps = (
            f"affine_map<({', '.join(loops)}) -> ({', '.join(each.dims)})>"
            for each in (*operands, init)
        )
        kinds = ('"parallel"' if loop in dims else '"reduction"' for loop in loops)
        elements = [f"%x{number}: {each.dtype}" for number, each in enumerate(operands)]
        lines = [f"^bb0({', '.join(elements)}, %old: f64):"]
        lines += [f"%{loop} = linalg.index {n} : index" for n, loop in enumerate(loops)]
        return self.emit(
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}], "
            f"iterator_types = [{', '.join(kinds)}]}} "
            f"ins({', '.join(each.name for each in operands)} : "
            f"{', '.join(map(self.type, operands))}) outs({init.name} : $type) "
            f"{braces([*lines, *body.split('; '), 'linalg.yield %y : f64'])} -> $type",
            dims,
        )

    def apply(self, op, *operands):
        names = ", ".join(f"%x{number}" for number in range(len(operands)))
        return self.generic(operands, operands[0].dims, f"%y = {op} {names} : f64")

    def region(self, build):
        outer, self.lines = self.lines, []
        result = build()
        inner, self.lines = self.lines, outer
        return result, inner

    # Layers

    def mlp(self, x, up=None, down=None):
        wide = self.generic([x, up or self.weight("hw")], "bsw", PRODUCT)
        wide = self.apply("math.tanh", wide)
        return self.apply(
            "arith.addf", x, self.generic([wide, down or self.weight("wh")], "bsh", PRODUCT)
        )

    def norm(self, x):
        size = self.generic([x, x], "bs", PRODUCT)
        body = (
            "%m = arith.addf %x1, %one : f64; %r = math.rsqrt %m : f64; "
            "%n = arith.mulf %x0, %r : f64; %y = arith.mulf %n, %x2 : f64"
        )
        return self.generic([x, size, self.weight("h")], "bsh", body)

    def attention(self, x):
        keys = Tensor(self.norm(x).name, "bkh")
        scores = self.apply("math.tanh", self.generic([x, keys], "bsk", PRODUCT))
        return self.apply("arith.addf", x, self.generic([scores, keys], "bsh", PRODUCT))

    @cached_property
    def angles(self):
        return self.argument("h", "f64", [])

    def turn(self, x):
        """As rotary positions do, it reads a tensor that all layers share and none trains."""
        turned = self.generic([x, self.angles], "bsh", "%y = arith.mulf %x0, %x1 : f64")
        return self.mlp(self.apply("math.tanh", turned))

    def dropout(self, x):
        """The mask depends on an element's position in the whole batch."""
        body = (
            "%q = arith.muli %b, %b : index; %r = arith.addi %q, %s : index; "
            "%t = arith.addi %r, %h : index; %u = arith.remui %t, %c3 : index; "
            "%drop = arith.cmpi eq, %u, %c0 : index; %y = arith.select %drop, %zero, %x0 : f64"
        )
        return self.generic([x], "bsh", body)

    def checkpoint(self, x):
        result, lines = self.region(lambda: self.mlp(x))
        lines.append(f"mw.yield {result.name} : {self.type(result)}")
        return self.emit(f"mw.recompute -> $type {braces(lines)}", "bsh")

    def scan(self, x):
        stacks = self.weight("lhw"), self.weight("lwh")
        carried = Tensor(next(self.names), "bsh")

        def take(stack):
            sizes = ", ".join(str(self.sizes[dim]) for dim in stack.dims[1:])
            return self.emit(
                f"tensor.extract_slice {stack.name}[%layer, 0, 0] [1, {sizes}] [1, 1, 1] : "
                f"{self.type(stack)} to $type",
                stack.dims[1:],
            )

        result, lines = self.region(lambda: self.mlp(carried, *map(take, stacks)))
        lines.append(f"scf.yield {result.name} : {self.type(result)}")
        return self.emit(
            f"scf.for %layer = %c0 to %c3 step %c1 iter_args({carried.name} = {x.name}) "
            f"-> $type {braces(lines)}",
            "bsh",
        )

    def write(self):
        """The loss is a mean over the tokens that count, of which rows have unlike numbers."""
        word = "%i = arith.index_castui %x{} : i32 to index; %word = arith.remui %i, %words : index"
        ids, labels, table = self.tokens(), self.tokens(), self.weight("vh")
        row = f"%y = tensor.extract {table.name}[%word, %h] : {self.type(table)}"
        if self.looks_up:
            x = self.generic([ids], "bsh", f"{word.format(0)}; {row}")
        else:
            hot = "%is = arith.cmpi eq, %word, %v : index; %y = arith.select %is, %one, %zero : f64"
            x = self.generic([ids], "bsv", f"{word.format(0)}; {hot}")
            x = self.generic([x, table], "bsh", PRODUCT)
        layers = [self.mlp, self.turn, self.attention, self.dropout, self.checkpoint, self.scan]
        for layer in self.rng.choices(layers, k=self.rng.randint(2, 5)):
            x = layer(x)

        head = table if self.rng.random() < 0.5 else self.weight("hv")
        logits = self.generic([self.norm(x), head], "bsv", PRODUCT)
        total = self.generic([self.apply("math.exp", logits)], "bs", SUM)
        pick = (
            "%is = arith.cmpi eq, %word, %v : index; %e = arith.select %is, %x0, %zero : f64; "
            "%y = arith.addf %old, %e : f64"
        )
        picked = self.generic([logits, labels], "bs", f"{word.format(1)}; {pick}")
        losses = self.apply("arith.subf", self.apply("math.log", total), picked)
        keep = (
            "%r = arith.addi %word, %b : index; %u = arith.remui %r, %c3 : index; "
            "%skip = arith.cmpi eq, %u, %c0 : index; %y = arith.select %skip, %zero, %one : f64"
        )
        counts = self.generic([labels], "bs", f"{word.format(0)}; {keep}")
        total = self.generic([losses, counts], "", PRODUCT)
        loss = self.apply("arith.divf", total, self.generic([counts], "", SUM))

        constants = [f"%c{number} = arith.constant {number} : index" for number in (0, 1, 3)]
        constants += [f"%words = arith.constant {self.sizes['v']} : index"]
        constants += ["%zero = arith.constant 0.0 : f64", "%one = arith.constant 1.0 : f64"]
        axes = ", ".join(f'"{name}"={size}' for name, size in self.mesh.items())
        body = braces([*constants, *self.lines, f"return {loss.name} : tensor<f64>"])
        return (
            f"mw.mesh @mesh = <[{axes}]>\n"
            f"func.func @main({', '.join(self.arguments)}) -> tensor<f64> {body}\n"
        )


def draw_pipeline(seed):
    """Returns a number of ranks along "pp", and options for a pipeline on them."""
    rng = random.Random(f"pipeline {seed}")
    # Each seed has the next schedule, so that few of them cover all.
    schedule = SCHEDULES[seed % len(SCHEDULES)]
    options = ["stages=pp", f"schedule={schedule}"]
    if schedule == "interleaved":
        options.append(f"stages-per-rank={rng.choice([2, 3])}")
    return rng.choice([2, 2, 3, 4]), options


def generate_step(seed, ranks=None):
    """Returns a model, options for it, and whether to differentiate it before they apply."""
    rng = random.Random(f"step {seed}")
    holds_backward = rng.random() < 0.4
    # The gradient of a lookup is a loop over scalars, which has no rule for the batch.
    text = Model(rng, looks_up=not holds_backward, ranks=ranks).write()
    choices = {
        "recompute": [None, "selective", "full", "auto"],
        "zero": [None, None, 0, 1, 2, 3],
        "microbatches": [None, 2, 2, 4],
        "loss-pieces": [None, 2],
        "optimizer-state": [None, 2],
    }
    chosen = {name: rng.choice(values) for name, values in choices.items()}
    options = [f"{name}={value}" for name, value in chosen.items() if value is not None]
    return text, options, holds_backward
