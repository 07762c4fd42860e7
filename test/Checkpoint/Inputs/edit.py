"""CHECKPOINT: saves its metadata as editors do, and prints whether it reads the same."""

import re
import subprocess
import sys
from pathlib import Path

root = Path(sys.argv[1])
path = root / "checkpoint_metadata.json"
text = path.read_text(encoding="utf-8")
windows = text.replace("\n", "\r\n")
EDITS = {
    "notepad": windows.encode("utf-8-sig"),
    "powershell": windows.encode("utf-16"),
    "comments": ("// From the cluster.\n" + text.replace('"tp"', '/* was 4 */ "tp"')).encode(),
    "commas": re.sub(r"([^[{,\s])(\n *[]}])", r"\1,\2", text).encode(),
    "points": re.sub(r": (\d+)", r": \1.0", text).encode(),
    "quotes": re.sub(r": (\d+)", r': "\1"', text).encode(),
}


def read():
    commands = ["inspect", "--json"], ["verify"]
    return [subprocess.check_output(["mw-ckpt", *command, root]) for command in commands]


expected = read()
for name, content in EDITS.items():
    path.write_bytes(content)
    print(name, "same" if read() == expected else "differs")
