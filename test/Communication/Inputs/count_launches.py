"""usage: count_launches.py FILE.xz LIMIT PIPELINE_OPTION...

Fails if the scheduled program makes more than LIMIT launches, or does not send
what the blocking one sends.
"""

import json
import lzma
import math
import subprocess
import sys
from pathlib import Path


def report(program, *options):
    pipeline = "--mw-pipeline=" + " ".join(options)
    command = ["mw-opt", pipeline, "--mw-report=file=/dev/stdout", "-o", "/dev/null"]
    return json.loads(subprocess.check_output(command, input=program))


def main(path, limit, *options):
    program = lzma.decompress(Path(path).read_bytes())
    scheduled = report(program, *options)
    blocking = report(program, "schedule=false", *options)
    assert scheduled["launches"] <= int(limit) < blocking["launches"], scheduled["launches"]
    assert math.isclose(scheduled["bytes_sent"], blocking["bytes_sent"])


main(*sys.argv[1:])
