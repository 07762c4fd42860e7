"""Reads what a device sends and multiplies from the module that XLA compiles for it."""

import collections
import math
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WIDTH = {
    "pred": 1,
    "s8": 1,
    "u8": 1,
    "bf16": 2,
    "f16": 2,
    "f32": 4,
    "s32": 4,
    "u32": 4,
    "s64": 8,
    "f64": 8,
}
# Keeps each collective, and what uses it, an instruction of its own.
COUNTABLE = {"xla_disable_hlo_passes": "fusion,cpu-all-reduce-combiner,all-reduce-combiner"}
INSTRUCTION = re.compile(r"\s*(?:ROOT )?(%[\w.-]+) = (.*?) ([a-z-]+)\((.*?)\)(.*)")


@dataclass
class Cost:
    bytes_sent: int
    matmul_flops: int


def shapes(text: str) -> list[tuple[str, list[int]]]:
    return [
        (t, [int(n) for n in dims.split(",") if n])
        for t, dims in re.findall(r"(\w+)\[([\d,]*)\]", text)
    ]


def group_size(attrs: str) -> int:
    if m := re.search(r"replica_groups=\{\{([\d,]+)\}", attrs):
        return m[1].count(",") + 1
    if m := re.search(r"replica_groups=\[\d+,(\d+)\]", attrs):
        return int(m[1])
    m = re.search(r"replica_groups=mesh\[(.*?)\].*? \{(.*?)\}", attrs)
    if not m:
        raise ValueError(f"unknown replica groups: {attrs}")
    sizes = {name: int(n) for name, n in re.findall(r"'(\w+)'=(\d+)", m[1])}
    return math.prod(
        int(sub or sizes[name]) for name, sub in re.findall(r"'(\w+)'(?::\(\d+\)(\d+))?", m[2])
    )


def hlo_cost(text: str, *, credits: bool = True) -> Cost:
    """Bytes that one device sends under ring algorithms, and its matmul and convolution flops.

    With `credits`, XLA is credited with rewrites that its CPU pipeline leaves out: a chain of
    all-reduces is charged as one, and one whose result is only sliced as a reduce-scatter, then
    an all-reduce over any devices that remain.
    """
    ops = {m[1]: m for line in text.splitlines() if (m := INSTRUCTION.match(line))}
    operands = {name: re.findall(r"%[\w.-]+", m[4]) for name, m in ops.items()}
    users = collections.defaultdict(list)
    for name, used in operands.items():
        for operand in used:
            users[operand].append(name)

    def size_of(name: str) -> int:
        return sum(WIDTH.get(t, 0) * math.prod(dims) for t, dims in shapes(ops[name][2]))

    def consumers(name: str) -> list[str]:
        views = ("reshape", "bitcast", "transpose", "copy", "pad")
        return [c for u in users[name] for c in (consumers(u) if ops[u][3] in views else [u])]

    sent, flops = 0.0, 0
    folded: dict[str, int] = {}  # an all-reduce, and the group size of the chain that it ends
    for name, (_, result, kind, _, attrs) in ((n, m.groups()) for n, m in ops.items()):
        size = size_of(name)
        if kind == "collective-permute":
            sent += size
        elif kind in ("all-gather", "all-to-all", "reduce-scatter"):
            n = group_size(attrs)
            sent += size * (n - 1) / (1 if kind == "reduce-scatter" else n)
        elif kind == "all-reduce":
            n, after = group_size(attrs) * folded.get(name, 1), consumers(name) if credits else []
            if len(after) == 1 and ops[after[0]][3] == "all-reduce":
                folded[after[0]] = n
                continue
            sliced = after and all(ops[u][3] == "dynamic-slice" for u in after)
            ways = math.gcd(n, math.ceil(size / size_of(after[0]))) if sliced else 1
            sent += size * (ways - 1) / ways + 2 * (size / ways) * (1 - ways / n)
        elif kind == "dot":
            lhs = shapes(ops[operands[name][0]][2])[0][1]
            contracted = re.findall(r"lhs_contracting_dims=\{([\d,]*)\}", attrs)[0]
            flops += (
                2
                * math.prod(shapes(result)[0][1])
                * math.prod(lhs[int(d)] for d in contracted.split(",") if d)
            )
        elif kind == "convolution":
            kernel = shapes(ops[operands[name][1]][2])[0][1]
            outputs = kernel[re.findall(r"dim_labels=\w+_(\w+)->", attrs)[0].index("o")]
            flops += 2 * math.prod(shapes(result)[0][1]) * math.prod(kernel) // outputs
    return Cost(round(sent), flops)


def measure_xla(lowered: Any) -> Cost:
    """The cheaper of XLA's module right after partitioning and after all of its optimisations."""
    with tempfile.TemporaryDirectory() as dump:
        compiled = lowered.compile(
            compiler_options={
                "xla_dump_to": dump,
                "xla_dump_hlo_pass_re": "spmd-partitioning",
                **COUNTABLE,
            }
        )
        early = hlo_cost(max(Path(dump).glob("*after_spmd-partitioning*.txt")).read_text())
    late = hlo_cost(compiled.as_text())
    return Cost(min(early.bytes_sent, late.bytes_sent), early.matmul_flops)
