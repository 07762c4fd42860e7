"""usage: check_report.py LAYERS.py SCRATCH

Checks what the report says of compiled pipelines: bubbles, peaks, the cut and the fit.
"""

import json
import math
import subprocess
import sys
from pathlib import Path

generator, scratch = sys.argv[1], Path(sys.argv[2])


def write_model(flags):
    text = subprocess.check_output([sys.executable, generator, *flags.split()], text=True)
    (scratch / "model.mlir").write_text(text.partition("func.func @update")[0])


def report(options):
    pipeline, path = f"--mw-pipeline=grad stages=pp {options}", scratch / "report.json"
    command = ["mw-opt", scratch / "model.mlir", pipeline, f"--mw-report=file={path}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return json.loads(path.read_text())


def count_in_flight(data, rank):
    """The micro-batches that a rank with one stage holds at its peak."""
    stage = data["stages"][rank]
    rest = stage["resident_bytes"] + stage["transient_bytes"]
    return (data["ranks"][rank]["peak_bytes"] - rest) / stage["saved_bytes"]


# Equal stages, but for the embedding, and with transfers that are short beside them.
p, m = 4, 8
write_model(f"pp={p} --layers 96 --cut-every 24 --batch 16384 --width 8192 --words 8")
for schedule, held in {"gpipe": [m] * p, "1f1b": [4, 3, 2, 1]}.items():
    data = report(f"microbatches={m} schedule={schedule}")
    assert math.isclose(data["bubble"], (p - 1) / (m + p - 1), rel_tol=0.1), data["bubble"]
    counts = [count_in_flight(data, rank) for rank in range(p)]
    assert counts == held, counts
    assert data["peak_bytes"] == max(rank["peak_bytes"] for rank in data["ranks"])
bubbles = [
    report(f"microbatches={m} schedule={name}")["bubble"] for name in ("interleaved", "zb-h1")
]
assert data["bubble"] > bubbles[0] > bubbles[1], bubbles

# The head takes as long as eight layers, so its stage gets none.
model = "pp=8 --layers 56 --batch 131072 --width 32000 --words 256000"
write_model(f"{model} --cut-every 7")
equal = report("microbatches=64")
write_model(model)
chosen = report("microbatches=64")
assert chosen["simulated_step_s"] < 0.75 * equal["simulated_step_s"]

# Each rank recomputes as much as the micro-batches in its own hands need.
write_model("pp=4 --layers 32 --cut-every 8 --batch 262144 --width 512 --words 8")
plain, lean = (report(f"microbatches=8 recompute={level}") for level in ("none", "full"))
assert lean["peak_bytes"] < 0.6 * plain["peak_bytes"], (lean["peak_bytes"], plain["peak_bytes"])
limit = int(0.75 * plain["peak_bytes"])
fitted = report(f"microbatches=8 recompute=auto memory-limit={limit}")
assert fitted["peak_bytes"] <= limit
assert fitted["stages"][0]["saved_bytes"] < plain["stages"][0]["saved_bytes"]
assert fitted["stages"][3]["saved_bytes"] == plain["stages"][3]["saved_bytes"]
