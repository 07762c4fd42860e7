"""Fails unless the lines `step N: loss X` of standard input follow those of a file."""

import math
import sys
from pathlib import Path

for actual, expected in zip(sys.stdin, Path(sys.argv[1]).read_text().splitlines(), strict=True):
    (step, loss), (expected_step, expected_loss) = actual.split("loss"), expected.split("loss")
    if step != expected_step or not math.isclose(float(loss), float(expected_loss), rel_tol=1e-4):
        sys.exit(f"{actual.strip()}, but expected {expected}")
