"""Prints the totals of a lit report, and fails unless tests ran and none failed."""

import json
import sys
from collections import Counter
from pathlib import Path

# Any other code of lit's is a failure.
OUTCOMES = {
    "PASS": "passed",
    "FLAKYPASS": "passed",
    "XFAIL": "passed",
    "SKIPPED": "skipped",
    "UNSUPPORTED": "skipped",
    "EXCLUDED": "skipped",
}


def main(report: Path) -> int:
    if report.exists():
        tests = json.loads(report.read_text(encoding="utf-8"))["tests"]
        counts = Counter(OUTCOMES.get(test["code"], "failed") for test in tests)
    else:
        print("No test ran, because the build or lit failed.")
        counts = Counter(failed=1)
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 0 if counts["passed"] and not counts["failed"] else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
