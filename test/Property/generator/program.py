"""Puts recipes together into a module."""

import itertools
import math
import random
import re
from collections import Counter
from dataclasses import dataclass

# Importing a module registers its recipes.
from . import (  # noqa: F401
    arith,
    attention,
    contractions,
    control_flow,
    dynamic,
    elementwise,
    linalg,
    lookups,
    operands,
    reductions,
    reshapes,
    slices,
)
from .builder import Argument, Builder, braces
from .shardings import NoSharder, Sharder
from .values import join, typed


@dataclass
class Program:
    text: str
    arguments: list[Argument]
    # The positions of the arguments that are marked `mw.param`.
    parameters: list[int]
    # Whether no result depends on the order in which numbers are added.
    is_exact: bool


def _find_outcomes(b):
    """The tensors that nothing uses, so that every op counts, and a few others."""
    text = "\n".join(b.lines)
    mentions = Counter(re.findall(r"%\w+", text))
    defined = [
        b.values[name]
        for names in re.findall(r"^(%[%\w, ]+) = ", text, re.MULTILINE)
        for name in names.split(", ")
    ]
    outcomes = [v for v in defined if v.shape is not None and mentions[v.name] == 1]
    return outcomes + [value for value in b.pool if b.chance(0.05)] or [b.pick()]


def _build_loss(b, outcomes):
    """Weighs each element differently, so that no two of their gradients agree."""
    loss = None
    for value in outcomes:
        value = arith.convert(b, value, "f64")
        loops = range(value.rank)
        [term] = linalg.generic(
            b,
            value.rank,
            [(value, loops), (b.argument(value.shape, "f64"), loops)],
            [(linalg.filled(b, 0, (), "f64"), [])],
            lambda x, weight, total: arith.binary(
                b, "add", total, arith.binary(b, "mul", x, weight)
            ),
        )
        loss = arith.binary(b, "add", loss, term) if loss else term
    return loss


def _choose_chunks(rng, value):
    """No attribute, or one that cuts some dimension at random."""
    dims = [dim for dim, extent in enumerate(value.shape or ()) if extent != "?" and extent > 1]
    if not dims or rng.random() < 0.5:
        return []
    dim = rng.choice(dims)
    extent = value.shape[dim]
    cuts = sorted({0, extent, *rng.choices(range(1, extent), k=2)})
    sizes = [end - begin for begin, end in itertools.pairwise(cuts)]
    return [f"mw.chunks = {{dim = {dim}, sizes = {sizes}}}"]


def generate(seed, differentiable=False, sharded=True, max_steps=None, chunks=False):
    """With `max_steps`, the same program ends early. With `chunks`, it has fused dimensions."""
    sharder = (
        Sharder(random.Random(f"shardings {seed}"), differentiable) if sharded else NoSharder()
    )
    b = Builder(random.Random(f"ops {seed} {differentiable}"), sharder, differentiable)
    if differentiable:
        b.pool.append(b.argument(b.shape(b.choose(1, 2, 2, 3)), "f64"))
    for _ in range(b.rng.randint(2, 8))[:max_steps]:
        b.step()

    results = _find_outcomes(b)
    parameters = []
    if differentiable:
        floats = [i for i, argument in enumerate(b.arguments) if argument.value.is_float]
        parameters = [i for i in floats if i == 0 or b.chance(0.75)]
        results = [_build_loss(b, results)]
    b.write(f"return {typed(results)}")

    chunker = random.Random(f"chunks {seed}")

    def get_type(value, place, is_param=False):
        fused = _choose_chunks(chunker, value) if chunks else []
        return b.signature_type(value, place, *["mw.param"] * is_param, *fused)

    arguments = [
        f"{value}: {get_type(value, 'argument', i in parameters)}"
        for i, value in enumerate(argument.value for argument in b.arguments)
    ]
    returned = join(get_type(value, "result") for value in results)
    separator = ",\n    "
    main = (
        f"func.func @main(\n    {separator.join(arguments)})\n    -> ({returned}) {braces(b.lines)}"
    )
    text = "\n".join([*sharder.declarations(), *b.functions, main, ""])
    return Program(text, b.arguments, parameters, all(v.bound < math.inf for v in results))
