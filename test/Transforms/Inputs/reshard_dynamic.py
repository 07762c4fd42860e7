"""PROGRAM FIRST COUNT: runs examples/dynamic_batch.mlir under random constraints.

Each run is at other sizes than the hinted ones, and is compared with the unsharded program.
"""

import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

VALUES = {
    "x": "hidden",
    "low": "half",
    "keys": "hidden",
    "scores": "scores",
    "weights": "scores",
    "mixed": "hidden",
    "flat": "rows",
    "product": "rows",
    "logits": "hidden",
}


def constrain(source: str, name: str, rng: random.Random) -> str:
    dims: list[list[str]] = [[] for _ in range(2 if VALUES[name] == "rows" else 3)]
    for axis in rng.sample(['"dp"', '"cp"', '"tp"'], rng.randint(0, 3)):
        rng.choice(dims).append(axis)
    spec = ", ".join("{" + ", ".join(axes) + "}" for axes in dims)
    constraint = f"  %{name} = mw.sharding_constraint %{name}_ <@mesh, [{spec}]> : !{VALUES[name]}"
    pattern = rf"^  %{name} = (.*?(?:->|to|into) !{VALUES[name]})$"
    source, count = re.subn(
        pattern, rf"  %{name}_ = \1\n{constraint}", source, count=1, flags=re.M | re.S
    )
    assert count == 1, name
    return source


first = int(sys.argv[2])
for seed in range(first, first + int(sys.argv[3])):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    source = Path(sys.argv[1]).read_text().replace("i64: 4, 12", "i64: 8, 24")
    for name in rng.sample(list(VALUES), 4):
        source = constrain(source, name, rng)
    Path(f"{seed}.mlir").write_text(source)
    shape = rng.choice([(8, 8), (16, 8), (8, 16)])
    ids = {name: numbers.integers(16, size=shape, dtype=np.int32) for name in ("tokens", "labels")}
    weights = {name: numbers.random((16, 16), np.float32) - 0.5 for name in ("embed", "head")}
    save_file(ids | weights, "inputs.safetensors")
    command = ["mw-run", f"{seed}.mlir", "--grad", "--check", "--inputs=inputs.safetensors"]
    subprocess.run(command + ["--auto"] * (seed % 4 == 3), check=True, stdout=subprocess.DEVNULL)
