"""Usage: check_timeline.py FILE. Checks a trace's structure, and prints device 0's spans."""

import json
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

events = json.loads(Path(sys.argv[1]).read_text())["traceEvents"]
names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
tracks = defaultdict(list)
for event in events:
    if event["ph"] == "X":
        assert event["ts"] >= 0 and event["dur"] >= 0, event
        tracks[event["pid"], names[event["pid"], event["tid"]]].append(event)

print(len({device for device, _ in tracks}), "devices")
for (device, name), spans in sorted(tracks.items()):
    for before, after in pairwise(spans):
        assert before["ts"] + before["dur"] <= after["ts"] + 0.01, (before, after)
    assert len(spans) == len(tracks[0, name])
    for span in spans if device == 0 else []:
        print(f"{name}: {span.get('args', {}).get('call', span['name'])}")
