"""usage: predictions.py PREDICTOR...

Each setting of a run must move its prediction as it would move a measurement.
"""

import json
import subprocess
import sys

MODEL = {
    "layers": 4,
    "hidden": 4096,
    "heads": 32,
    "kv_heads": 8,
    "ffn": 14336,
    "vocab": 32000,
    "gated": True,
    "tied": False,
}
BASE = {
    "gpu": "H100-80GB",
    "gpus_per_node": 8,
    "network": None,
    "model": MODEL,
    "seq": 4096,
    "global_batch": 64,
    "micro_batch": 1,
    "dp": 8,
    "tp": 1,
    "pp": 1,
    "cp": 1,
    "ep": 1,
    "virtual_stages": 1,
    "stage_layers": None,
    "schedule": None,
    "zero": 1,
    "sequence_parallel": False,
    "recompute": "none",
    "flash": True,
    "dtype": "bf16",
    "extra": {},
}
VARIANTS = {
    "base": {},
    "recomputing": {"recompute": "full"},
    "sharded": {"zero": 3},
    "unfused": {"flash": False},
    "older": {"gpu": "A100-40GB"},
    "split": {"dp": 2, "tp": 2, "cp": 2, "sequence_parallel": True},
    "piped": {"dp": 2, "pp": 4, "global_batch": 8, "schedule": "1f1b"},
    "filled": {"dp": 2, "pp": 4, "global_batch": 8, "schedule": "zb-1p"},
    "unknown": {"gpu": "TPU"},
}

lines = "".join(json.dumps(BASE | variant) + "\n" for variant in VARIANTS.values())
answers = subprocess.check_output(sys.argv[1:], input=lines, text=True).splitlines()
predictions = dict(zip(VARIANTS, map(json.loads, answers), strict=True))
assert "TPU" in predictions.pop("unknown")["unsupported"]
time = {name: each["step_seconds"] for name, each in predictions.items()}
memory = {name: each["peak_memory_gb"] for name, each in predictions.items()}

# Six flops for each weight and token, on eight devices, at 45% to 70% of their peak.
weights = 4 * 4096 * (10240 + 3 * 14336) + 4096 * 32000
assert 0.45 < 6 * weights * 64 * 4096 / (8 * 989e12) / time["base"] < 0.7, time
assert 1.1 < time["recomputing"] / time["base"] < 1.34, time
assert 2 < time["older"] / time["base"] < 3.5, time
assert time["filled"] < time["piped"], time
assert min(time["unfused"], time["split"]) > time["base"], time
assert max(memory["recomputing"], memory["sharded"], memory["split"]) < memory["base"], memory
assert memory["unfused"] > memory["base"], memory
