"""Checks that a searched program meets its limit, and takes the time that the search expected."""

import json
import sys
from pathlib import Path

report, limit = json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2])
if report["peak_bytes"] > limit:
    sys.exit(f"the peak is {report['peak_bytes']} bytes")
if abs(report["search_estimate_s"] / report["estimated_step_s"] - 1) > 0.05:
    sys.exit(f"expected {report['search_estimate_s']} s, not {report['estimated_step_s']} s")
