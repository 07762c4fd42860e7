"""Runs a test's function on four gloo ranks, which the tests share."""

import atexit
import datetime
import functools
import importlib
import multiprocessing
import os
import tempfile
import traceback
import warnings

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor

from meshwright import MeshwrightWarning

SIZE = 4


def serve(rank, store, pipe):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    warnings.simplefilter("error", MeshwrightWarning)
    timeout = datetime.timedelta(seconds=300)
    dist.init_process_group("gloo", f"file://{store}", timeout, SIZE, rank)
    while job := pipe.recv():
        module, name, kwargs = job
        try:
            torch.manual_seed(0)
            getattr(importlib.import_module(module), name).__wrapped__(**kwargs)
            pipe.send(None)
        except BaseException:
            pipe.send(f"on rank {rank}:\n{traceback.format_exc()}")


class Pool:
    def __init__(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["meshwright.torch", "transformers.modeling_utils"])
        self.folder, self.pipes, self.processes = tempfile.TemporaryDirectory(), [], []
        for rank in range(SIZE):
            near, far = context.Pipe()
            process = context.Process(target=serve, args=(rank, f"{self.folder.name}/store", far))
            process.start()
            self.pipes.append(near)
            self.processes.append(process)
        atexit.register(self.close)

    def run(self, job):
        """Returns the first failure, without waiting for ranks that it has left waiting."""
        for pipe in self.pipes:
            pipe.send(job)
        busy = set(self.pipes)
        while busy:
            for pipe in multiprocessing.connection.wait(busy):
                busy.remove(pipe)
                if failure := pipe.recv():
                    return failure
        return None

    def close(self):
        for process in self.processes:
            process.kill()
        self.folder.cleanup()


get_pool = functools.cache(Pool)


def on_ranks(test):
    """The test's parameters and fixtures must pickle."""

    @functools.wraps(test)
    def run(**kwargs):
        if failure := get_pool().run((test.__module__, test.__name__, kwargs)):
            get_pool().close()
            get_pool.cache_clear()
            pytest.fail(failure, pytrace=False)

    return run


def make_mesh(**sizes):
    return _make_mesh(tuple(sizes.items()))


@functools.cache
def _make_mesh(axes):
    names, shape = zip(*axes, strict=True)
    return init_device_mesh("cpu", shape, mesh_dim_names=names)


def take_own(batch, mesh):
    """This rank's part of a tensor, or of each in a dictionary."""
    if isinstance(batch, dict):
        return {name: take_own(tensor, mesh) for name, tensor in batch.items()}
    length = -(-len(batch) // mesh.size(0))
    return batch[mesh.get_local_rank(0) * length :][:length]


def join(tensor):
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def assert_same_gradients(model, reference, tolerance=1e-4):
    expected = {name: parameter.grad for name, parameter in reference.named_parameters()}
    scale = max(float(g.abs().max()) for g in expected.values() if g is not None)
    for name, parameter in model.named_parameters():
        torch.testing.assert_close(
            join(parameter.grad),
            expected[name],
            rtol=0,
            atol=tolerance * scale,
            msg=lambda text, name=name: f"the gradient of {name}: {text}",
        )


def assert_same_state(model, reference, tolerance=1e-5):
    state = {name: join(tensor) for name, tensor in model.state_dict().items()}
    torch.testing.assert_close(state, dict(reference.state_dict()), rtol=0, atol=tolerance)
