"""Prints the totals of xUnit reports, and fails unless tests ran and none failed."""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def get_outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def main(reports: list[Path]) -> int:
    totals: Counter[str] = Counter()
    for report in reports:
        if report.exists():
            totals.update(map(get_outcome, ElementTree.parse(report).iter("testcase")))
        else:
            print(f"There is no {report.name}, because the build or the test runner failed.")
            totals["failed"] += 1
    print(f"{totals['passed']} passed, {totals['failed']} failed, {totals['skipped']} skipped")
    return 0 if totals["passed"] and not totals["failed"] else 1


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
