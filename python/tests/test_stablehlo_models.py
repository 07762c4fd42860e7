"""The benchmarks' models, from StableHLO to XLA."""

import itertools
import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from programs import ROOT

from meshwright._tools import find_tool

pytest.importorskip("flax", reason="needs Flax; run scripts/test frameworks")
sys.path.append(str(ROOT / "benchmarks"))

import jax

import lowering
import meshwright.jax
import models
from harness import Meshwright
from stablehlo_route import find_error, partition
from training_loop import LAYOUTS, Sizes, Training

SIZES = Sizes(layers=2, width=32, vocabulary=64, batch=8, sequence=16)
LAYOUT = "fully sharded and tensor"


@pytest.fixture
def tool(tmp_path):
    return Meshwright(find_tool("mw-opt"), tmp_path)


def check(tool, name, program, options=""):
    case = models.RUNNABLE[name]()
    lowered = lowering.lower(case, program)
    ours = partition(tool, lowered, options)
    assert find_error(case, lowered, ours) < 1e-4
    assert ours.count_bytes() == pytest.approx(ours.report["bytes_sent"], rel=0.02)
    return ours.report


# `benchmarks/run --only stablehlo` has them all.
@pytest.mark.parametrize("name", ["uneven", "llama_3d", "conv"])
def test_xla_runs_the_plan_and_sends_what_the_report_says(tool, name):
    check(tool, name, "train")


def test_search(tool):
    assert 0 <= check(tool, "mlp", "train", "auto")["search_gap"] < 0.05


def take_losses(run):
    return [loss for _, loss in itertools.islice(run, 4)]


_PROCESS = f"""
import functools, itertools, sys, jax
from jaxlib import _jax
# Gloo would listen wherever the host's name leads.
_jax.make_gloo_tcp_collectives = functools.partial(
    _jax.make_gloo_tcp_collectives, hostname="127.0.0.1"
)
address, rank = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
import meshwright.jax
from training_loop import *
run = Training({SIZES}, LAYOUTS["{LAYOUT}"]).run(meshwright.jax.jit)
print([loss for _, loss in itertools.islice(run, 4)])
"""


@pytest.fixture(scope="module")
def training():
    training = Training(SIZES, LAYOUTS[LAYOUT])
    losses = take_losses(training.run(jax.jit))
    assert losses[-1] < 0.95 * losses[0]
    return training, losses


def test_a_flax_loop_gives_the_losses_of_jit(training):
    np.testing.assert_allclose(take_losses(training[0].run(meshwright.jax.jit)), training[1], 2e-3)


def test_the_same_in_two_processes(training):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "PYTHONPATH": os.pathsep.join(sys.path)}
    commands = [[sys.executable, "-c", _PROCESS, address, str(rank)] for rank in range(2)]
    processes = [
        subprocess.Popen(each, env=environment, stdout=subprocess.PIPE) for each in commands
    ]
    try:
        for process in processes:
            losses = json.loads(process.communicate(timeout=300)[0].splitlines()[-1])
            np.testing.assert_allclose(losses, training[1], 2e-3)
    finally:
        for process in processes:
            process.kill()
