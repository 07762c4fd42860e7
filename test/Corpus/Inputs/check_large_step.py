"""Holds reports of a training step against XLA's figures: XLA_JSON REPORT_JSON..."""

import json
import sys
from pathlib import Path

xla = json.loads(Path(sys.argv[1]).read_text())["train"]
limits = {
    "bytes_sent": 0.70 * xla["bytes_sent"],
    "matmul_flops": 1.02 * xla["matmul_flops"],
    "launches": 400,
}
for path in sys.argv[2:]:
    report = json.loads(Path(path).read_text())
    for key, limit in limits.items():
        assert 0 < report[key] <= limit, f"{path}: {key} is {report[key]}, above {limit}"
