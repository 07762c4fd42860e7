"""Holds mw-sequence-parallel against a corpus model's own constraints inside attention.

Usage: check_sequence_parallel.py SCRATCH_DIRECTORY CASE_DIRECTORY...
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from check_corpus import mismatch
from safetensors.numpy import load_file

# Only the tensors that have a dimension of heads have rank 4.
CONSTRAINT = re.compile(r"mw\.sharding_constraint (%\w+) <.*> : (tensor<(?:\d+x){4}f32>)")


def run(text, case, scratch, *flags):
    """The bytes that a training step sends. It must give JAX's results."""
    output, traffic = scratch / "output", scratch / "traffic"
    files = ["--inputs", case / "inputs.safetensors", "--output", output, "--traffic", traffic]
    subprocess.run(["mw-run", "-", "--grad", *files, *flags], input=text, text=True, check=True)
    expected = load_file(case / "expected.safetensors")
    fault = mismatch(load_file(output), expected, list(expected))
    assert fault is None, fault
    return json.loads(traffic.read_text())["bytes_sent"]


def main():
    scratch = Path(sys.argv[1])
    scratch.mkdir(parents=True, exist_ok=True)
    for case in map(Path, sys.argv[2:]):
        by_hand = (case / "forward.mlir").read_text()
        bare, removed = CONSTRAINT.subn(r"tensor.cast \1 : \2 to \2", by_hand)
        sent, before = run(bare, case, scratch, "--sequence-parallel"), run(by_hand, case, scratch)
        print(f"{case.name}: {removed} constraints removed, {sent} bytes against {before}")
        assert sent <= 1.05 * before


if __name__ == "__main__":
    main()
