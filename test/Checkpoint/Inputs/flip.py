"""FILE OFFSET: flips the lowest bit of a byte. A negative offset counts from the end."""

import sys
from pathlib import Path

path = Path(sys.argv[1])
data = bytearray(path.read_bytes())
data[int(sys.argv[2])] ^= 1
path.write_bytes(data)
