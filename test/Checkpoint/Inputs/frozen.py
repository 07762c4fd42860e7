"""FILE: writes the arguments of frozen.mlir."""

import struct
import sys
from pathlib import Path

import files

values = {"base": [1, 2, 3, 4], "w": [10, 20, 30, 40]}
tensors = {name: ("F32", [4], struct.pack("<4f", *each)) for name, each in values.items()}
files.write(Path(sys.argv[1]), {}, tensors)
