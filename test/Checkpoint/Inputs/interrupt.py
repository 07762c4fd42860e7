"""SIGNAL CHECKPOINT: signals mw-ckpt while it reshards a checkpoint over itself."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

name, checkpoint = sys.argv[1:]

# With the pipe full, the tool stops at its first report of progress.
reader, writer = os.pipe()
os.write(writer, b"\n" * fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096))
flags = ["-o", checkpoint, "--overwrite", "--tp=4", "--progress=0"]
with subprocess.Popen(["mw-ckpt", "reshard", checkpoint, *flags], stderr=writer) as tool:
    os.close(writer)
    while tool.poll() is None and not any(Path().glob(".*.partial/model/*/*")):
        time.sleep(0.01)
    tool.send_signal(signal.Signals[name])
    with os.fdopen(reader) as output:
        last_line = output.read().splitlines()[-1]
print(f"status {tool.returncode}: {last_line}")
