"""The fine-tuning example, under torchrun and as a script for one device."""

import os
import re
import runpy
import subprocess
import sys

import pytest
from programs import ROOT

from meshwright._tools import run_tool

pytest.importorskip("torch", reason="needs PyTorch and a download; run scripts/test frameworks")

import torch
import transformers

SOURCE = ROOT / "examples/finetune.py"
# torchrun's store listens on every interface.
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "-"]


def run(*command, **env):
    done = subprocess.run(
        list(map(str, command)),
        env={**os.environ, "PYTHONPATH": str(ROOT / "python"), **env},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def read_losses(output):
    return {int(n): float(loss) for n, loss in re.findall(r"step (\d+): loss (.*)", output)}


def test_the_manual_quotes_the_example():
    marked = re.findall(r"^ *(.*?)  # parallel$", SOURCE.read_text(), re.MULTILINE)
    quoted = re.findall(r"^\+ *(.*)", (ROOT / "docs/parallelize.md").read_text(), re.MULTILINE)
    assert marked[1:-1] == quoted


def test_the_example_follows_one_device_across_a_change_of_mesh(tmp_path):
    if subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs network namespaces")
    alone = re.sub(r".*  # parallel\n", "", SOURCE.read_text())
    alone = alone.replace("meshwright.torch.save_pretrained(model, ", "model.save_pretrained(")
    (script := tmp_path / "alone.py").write_text(alone)
    flags = ["--steps=3", "--batch=2", "--dropout=0"]
    expected = read_losses(run(sys.executable, script, *flags, "--output", tmp_path / "one"))

    def launch(ranks, *more):
        torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        command = [*torchrun, SOURCE, *flags, "--output", tmp_path / "many", *more]
        return read_losses(run(*ISOLATED, *command, HF_HUB_OFFLINE="1", GLOO_SOCKET_IFNAME="lo"))

    actual = launch(4, "--stop=2") | launch(2, "--resume", tmp_path / "many/step-2", "--mesh", 1, 2)
    assert len(expected) == 3
    assert actual == pytest.approx(expected, abs=1e-3)
    saved, reference = (
        transformers.AutoModelForCausalLM.from_pretrained(tmp_path / name / "model")
        for name in ("many", "one")
    )
    ids = torch.arange(16)[None]
    torch.testing.assert_close(saved(ids).logits, reference(ids).logits, rtol=0, atol=2e-2)


def test_the_layer_of_the_check_for_gpus_is_that_of_pytorch(tmp_path):
    """On the CPU. With one wrong gradient, the comparison must fail."""
    check = runpy.run_path(str(ROOT / "scripts/check_gpu.py"))
    programs = check["list_programs"](2, check["SMALL"])
    [source] = [source for case, source, _ in programs if case.kind == "layer"]
    (tmp_path / "layer.mlir").write_text(source)
    peer = runpy.run_path(str(ROOT / "scripts/support/gpu_check/layer.py"))
    output = tmp_path / "output.safetensors"
    run_tool("mw-run", tmp_path / "layer.mlir", "--grad", "--emit", tmp_path)
    peer["prepare"](tmp_path / "manifest.json", tmp_path, "cpu", 2)
    run_tool("mw-launch", tmp_path, "--inputs", tmp_path / "inputs.safetensors", "--output", output)
    assert peer["compare"](tmp_path)
    results = peer["load_file"](output)
    peer["save_file"](results | {"result4": results["result4"] * 1.1}, tmp_path / "wrong")
    (tmp_path / "wrong").replace(output)
    assert not peer["compare"](tmp_path)


def test_the_check_for_gpus_passes_on_gloo():
    script = ROOT / "scripts/support/check_torch.py"
    assert "on 4 rank(s)" in run(sys.executable, script, "--device=cpu", "--ranks", 1, 4)
