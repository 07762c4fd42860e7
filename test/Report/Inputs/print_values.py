"""Prints a line for each value of a JSON report, with the annotations behind it."""

import json
import sys
from pathlib import Path

report = json.loads(Path(sys.argv[1]).read_text())
for value in report["values"]:
    origins = [report["origins"][index] for index in value["origins"]]
    sources = "".join(f"; {origin['axis']} from {origin['name']}" for origin in origins)
    print(value["name"], value["type"], value["sharding"] + sources)
