"""Fails unless two JSON files give the same `bytes_sent`, and that is not zero."""

import json
import math
import sys
from pathlib import Path

predicted, counted = (json.loads(Path(name).read_text())["bytes_sent"] for name in sys.argv[1:])
if counted == 0 or not math.isclose(predicted, counted):
    sys.exit(f"the report says {predicted} bytes, and the run sent {counted}")
