"""FOLDER TYPE: writes inputs with every bit pattern of an 8-bit float, or checks the results."""

import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors

folder, name = Path(sys.argv[1]), sys.argv[2]
dtype = "F8_" + name.removesuffix("FNU").removesuffix("FN")
codes = np.arange(256, dtype=np.uint8).reshape(16, 16)
values = codes.view(getattr(ml_dtypes, f"float8_{name.lower()}")).astype(np.float32)

if not (folder / "out").exists():
    entry = {"dtype": dtype, "shape": [16, 16], "data_offsets": [0, 256]}
    header = json.dumps({"arg0": entry}).encode()
    (folder / "in").write_bytes(len(header).to_bytes(8, "little") + header + codes.tobytes())
    sys.exit()

results = dict(safetensors.deserialize((folder / "out").read_bytes()))
assert (results["result0"]["dtype"], results["result0"]["data"]) == (dtype, codes.tobytes())
np.testing.assert_array_equal(np.frombuffer(results["result1"]["data"], np.float32), values.flat)
printed = (folder / "printed").read_text().split("=", 1)[1].split("result1")[0]
shown = printed.replace("[", "").replace("]", "").split(",")
np.testing.assert_array_equal(np.array(shown, np.float32), values.flat)
