"""Checks that a searched program takes the time that the search expected, and meets any limit."""

import json
import sys
from pathlib import Path

report = json.loads(Path(sys.argv[1]).read_text())
if len(sys.argv) > 2 and report["peak_bytes"] > int(sys.argv[2]):
    sys.exit(f"the peak is {report['peak_bytes']} bytes")
if abs(report["search_estimate_s"] / report["estimated_step_s"] - 1) > 0.05:
    sys.exit(f"expected {report['search_estimate_s']} s, not {report['estimated_step_s']} s")
if report["search_bound_s"] > 1.01 * report["estimated_step_s"]:
    sys.exit(f"{report['estimated_step_s']} s beat the bound of {report['search_bound_s']} s")
