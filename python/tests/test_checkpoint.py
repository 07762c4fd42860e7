import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
from checkpoints import WEIGHTS, get_values, write_weights

import meshwright as mw
from meshwright import checkpoint


@pytest.fixture
def saved(tmp_path):
    return write_weights(tmp_path / "saved")


def test_reshard_and_inspect(saved, tmp_path):
    checkpoint.reshard(
        saved, tmp_path / "wide", tp=4, pp=2, layers_per_stage=[2, 0], stages={"layers.1.out": 1}
    )
    checkpoint.verify(tmp_path / "wide")
    wide = checkpoint.inspect(tmp_path / "wide")
    assert (wide.tp, wide.pp, wide.tensors.keys()) == (4, 2, WEIGHTS.keys())
    assert [wide.tensors[f"layers.1.{name}.weight"].stage for name in ("qkv", "out")] == [0, 1]
    shard = wide.tensors["layers.0.qkv.weight"].shards[1]
    assert [pair.whole for pair in shard.slices] == [(2, 0), (9, 0), (13, 0)]


def test_hugging_face_opens_a_merged_file(saved, tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy")
    checkpoint.merge(saved, tmp_path / "merged")
    merged = safetensors.load_file(tmp_path / "merged")
    assert merged.keys() == WEIGHTS.keys()
    for name, values in merged.items():
        np.testing.assert_array_equal(values, get_values(name), strict=True)


def test_errors_and_warnings(saved, tmp_path):
    with pytest.raises(mw.ToolError, match="exists; pass --overwrite"):
        checkpoint.reshard(saved, saved, tp=4)
    with pytest.warns(mw.MeshwrightWarning, match="does not divide evenly"):
        checkpoint.reshard(saved, tmp_path / "odd", tp=3)
    checkpoint.inspect(saved).tensors["norm.weight"].shards[0].path.unlink()
    with pytest.raises(mw.ToolError, match=r"tensor 'norm\.weight': .* is missing"):
        checkpoint.verify(saved)


def test_state_is_not_dropped_without_pytorch(saved, tmp_path, monkeypatch):
    (saved / "lr_scheduler").mkdir()
    (saved / "lr_scheduler/lr_scheduler.pt").write_bytes(b"PK\5\6" + bytes(18))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    before = set(tmp_path.iterdir())
    with pytest.raises(mw.InstallationError, match="only PyTorch can read"):
        checkpoint.reshard(saved, tmp_path / "wide", tp=4)
    assert set(tmp_path.iterdir()) == before
    checkpoint.reshard(saved, tmp_path / "wide", tp=4, weights_only=True)
    assert not checkpoint.inspect(tmp_path / "wide").torch_files


def test_command(saved, tmp_path):
    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "meshwright.checkpoint", *arguments],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            text=True,
        )

    arguments = ["reshard", saved, "-o", tmp_path / "odd", "--tp", "3", "--progress=0"]
    first, second = run(*arguments), run(*arguments)
    assert first.returncode == 0
    assert "(100%)" in first.stderr and "mw-ckpt: warning: tensor" in first.stderr
    assert second.returncode == 1 and second.stderr.startswith("mw-ckpt: error: ")
    assert "tp 3" in run("inspect", tmp_path / "odd").stdout
