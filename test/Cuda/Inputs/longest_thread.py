"""Usage: longest_thread.py LOG LIMIT. Fails if a thread has run more than LIMIT instructions."""

import re
import sys
from pathlib import Path

counts = re.findall(r"longest thread: (\d+)", Path(sys.argv[1]).read_text())
longest = max(map(int, counts))
sys.exit(f"a thread runs {longest} instructions" if longest > int(sys.argv[2]) else 0)
