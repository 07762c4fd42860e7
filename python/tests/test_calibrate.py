"""Calibration writes a file that the compiler reads. Its figures are timings, and not checked."""

import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import pytest

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
import torch.distributed as dist
from ranks import on_ranks

import meshwright
from meshwright.calibrate import __main__ as command
from meshwright.calibrate import measure_machine

SUM = """
func.func @main(%x: tensor<4096xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<4096xf32>) outs(%zero : tensor<f32>)
      dimensions = [0]
  return %sum : tensor<f32>
}
"""


def measure_on(nodes):
    with mock.patch.dict(os.environ, GROUP_RANK=nodes[dist.get_rank()]):
        return measure_machine(torch.device("cpu"), seconds=0.001)


@on_ranks
def test_two_nodes_give_a_file_with_two_links():
    machine = measure_on("0011")
    assert [link.get("devices") for link in machine["links"]] == [2, None]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "machine.json").write_text(json.dumps(machine))
        options = {"in_shardings": meshwright.P("x"), "machine": Path(folder, "machine.json")}
        report = meshwright.compile(SUM, meshwright.Mesh(x=4), **options).report
        assert report.data["communication_s"] >= machine["links"][1]["latency_s"]
        assert report.data["compute_s"] >= 4096 / machine["memory_bytes_per_s"]


@pytest.mark.parametrize("nodes", ["0001", "0101"])
@on_ranks
def test_unequal_or_interleaved_nodes_are_refused(nodes):
    with pytest.raises(ValueError, match=r"every node must run \d ranks, with consecutive numbers"):
        measure_on(nodes)


def test_the_command_asks_for_torchrun(monkeypatch, capsys):
    monkeypatch.delenv("LOCAL_RANK", raising=False)
    monkeypatch.setattr("sys.argv", ["calibrate"])
    with pytest.raises(SystemExit):
        command.main()
    assert "start this under torchrun" in capsys.readouterr().err
