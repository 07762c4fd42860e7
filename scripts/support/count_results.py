"""Prints the totals of lit's xUnit report, and fails unless tests ran and none failed."""

import sys
from pathlib import Path
from xml.etree import ElementTree


def main(report: Path) -> int:
    if report.exists():
        suites = ElementTree.parse(report)
        failed = len(suites.findall(".//testcase[failure]"))
        skipped = len(suites.findall(".//testcase[skipped]"))
        passed = len(suites.findall(".//testcase")) - failed - skipped
    else:
        print("No test ran, because the build or lit failed.")
        passed, failed, skipped = 0, 1, 0
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
