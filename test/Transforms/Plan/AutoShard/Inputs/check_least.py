"""Checks that the least memory which a refusal names can be had, and that 3% less cannot."""

import re
import subprocess
import sys


def compile_within(limit):
    pipeline = f"--mw-pipeline={sys.argv[2]} memory-limit={limit}"
    command = ["mw-opt", sys.argv[1], pipeline, "-o", "/dev/null"]
    return subprocess.run(command, capture_output=True, text=True)


least = int(re.search(r"the least found is (\d+)", compile_within(1).stderr)[1])
if (done := compile_within(least)).returncode != 0:
    sys.exit(done.stderr)
if compile_within(int(0.97 * least)).returncode == 0:
    sys.exit(f"{least} bytes are not the least")
