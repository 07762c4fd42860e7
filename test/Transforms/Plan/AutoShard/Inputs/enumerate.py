"""Compiles every plan for H20's two matmuls, and holds the search against the best.

This shares nothing with the search but the passes that both must go through.
"""

import itertools
import json
import math
import subprocess
import sys
from pathlib import Path

ROWS, WEIGHT = "tensor<4x64xf32>", "tensor<64x64xf32>"


def arrange(num_lists):
    """Every way to put x, y, both in either order, or neither, into ordered lists."""
    found = set()
    for order in ("xy", "yx"):
        for places in itertools.product(range(num_lists + 1), repeat=2):
            placed = list(zip(order, places, strict=True))
            found.add(tuple("".join(a for a, p in placed if p == i) for i in range(num_lists)))
    return sorted(found)


def sharding(rows, columns, pending=""):
    def axes(names):
        return "{" + ", ".join(f'"{name}"' for name in names) + "}"

    unreduced = f", unreduced={axes(sorted(pending))}" if pending else ""
    return f"<@mesh, [{axes(rows)}, {axes(columns)}]{unreduced}>"


def write_chain(name, layers):
    """A layer is the axes of a matmul's m, k and n, and the layout that stores its weight."""
    arguments = [f"%h0: {ROWS} {{mw.sharding = #mw.sharding{sharding('x', '')}}}"]
    body = [f"%zeros = arith.constant dense<0.0> : {ROWS}"]
    for i, ((m, k, n), stored) in enumerate(layers):
        arguments.append(f"%w{i}: {WEIGHT} {{mw.sharding = #mw.sharding{sharding(*stored)}}}")
        body += [
            f"%a{i} = mw.reshard %h{i} {sharding(m, k)} : {ROWS}",
            f"%b{i} = mw.reshard %w{i} {sharding(k, n)} : {WEIGHT}",
            f"%h{i + 1} = linalg.matmul {{mw.sharding = #mw.sharding{sharding(m, n, k)}}} "
            f"ins(%a{i}, %b{i} : {ROWS}, {WEIGHT}) outs(%zeros : {ROWS}) -> {ROWS}",
        ]
    result = f"{ROWS} {{mw.sharding = #mw.sharding{sharding('', '')}}}"
    head = f"func.func @{name}({', '.join(arguments)}) -> ({result}) {{"
    return "\n".join([head, *body, f"return %h{len(layers)} : {ROWS}", "}"])


def time_chains(chains, scratch, machine):
    names = [f"plan{i}" for i in range(len(chains))]
    text = "\n".join(['mw.mesh @mesh = <["x"=2, "y"=2]>', *map(write_chain, names, chains)])
    reports = [f"--mw-report=function={name} file={scratch}/{name}.json" for name in names]
    pipeline = f"--mw-pipeline=machine={machine}"
    command = ["mw-opt", "--verify-each=false", pipeline, *reports, "-o", "/dev/null"]
    subprocess.run(command, input=text, text=True, check=True)
    return [json.loads((scratch / f"{name}.json").read_text()) for name in names]


def get_estimates(reports):
    return [report["estimated_step_s"] for report in reports]


def main():
    source, scratch, machine, ways = sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
    scratch.mkdir(parents=True, exist_ok=True)
    layouts = [layout for layout in arrange(2) if 2 ** len("".join(layout)) >= ways]

    # A weight's reshard concerns one matmul alone, so its best layout is found for each split.
    layers = list(itertools.product(arrange(3), layouts))
    times = get_estimates(time_chains([[layer] for layer in layers], scratch, machine))
    stored = {split: layout for _, (split, layout) in sorted(zip(times, layers, strict=True))[::-1]}
    reports = time_chains(list(itertools.product(stored.items(), repeat=2)), scratch, machine)
    times = get_estimates(reports)

    search = f"--mw-auto-shard=machine={machine} parameter-limit={2 * 16384 // ways}"
    passes = ["--mw-prepare", search, f"--mw-pipeline=machine={machine}"]
    report = f"--mw-report=file={scratch}/found.json"
    subprocess.run(["mw-opt", source, *passes, report, "-o", "/dev/null"], check=True)
    found = json.loads((scratch / "found.json").read_text())
    print(f"{len(times)} plans, from {min(times)} to {max(times)} s")
    # The solver must find the best estimate. The simulator may then prefer another plan.
    if found["search_gap"] > 1e-6:
        sys.exit(f"the gap is {found['search_gap']}")
    if found["simulated_step_s"] < reports[times.index(min(times))]["simulated_step_s"]:
        return
    for key in ("estimated_step_s", "search_estimate_s", "search_bound_s"):
        if not math.isclose(found[key], min(times), rel_tol=1e-6):
            sys.exit(f"{key} is {found[key]}")


if __name__ == "__main__":
    main()
