import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch", reason="needs PyTorch and a download; run scripts/test frameworks")


def test_the_example_matches_pytorch():
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-W", "error::UserWarning:__main__", root / "examples/distilgpt2.py"],
        env={**os.environ, "PYTHONPATH": str(root / "python")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line.partition(":")[0] for line in done.stdout.splitlines()] == [
        "Megatron",
        "automatic",
    ]
