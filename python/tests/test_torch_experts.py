"""The expert blocks of `transformers`: only routed tokens travel and are multiplied."""

import copy
import itertools
import random

import pytest

import meshwright as mw
from meshwright import P

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
import transformers
from families import FAMILIES
from ranks import assert_same_gradients, make_mesh, on_ranks
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Shard
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts
from transformers.models.mixtral.modeling_mixtral import MixtralExperts

import meshwright.torch

WIDTH = 8


class Block(nn.Module):
    """Experts, with a router whose choices are given."""

    def __init__(self, kind=MixtralExperts, count=4, implementation="eager", inner=64):
        super().__init__()
        config = transformers.GptOssConfig(
            hidden_size=WIDTH,
            intermediate_size=inner,
            num_local_experts=count,
            experts_implementation=implementation,
        )
        self.before, self.router = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, count)
        self.experts = kind(config)
        for parameter in self.experts.parameters():
            nn.init.normal_(parameter, std=0.3)

    def forward(self, x, ids):
        x = self.before(x)
        return self.experts(x, ids, self.router(x).softmax(1).gather(1, ids)).sin().sum()


def make_batch(tokens, count, choices=2):
    return {"x": torch.randn(tokens, WIDTH), "ids": torch.randint(count, (tokens, choices))}


def compare(block, sharded, batch, tolerance=1e-4):
    loss, gradients = sharded(**batch)
    block.zero_grad()
    expected = block(**batch)
    expected.backward()
    torch.testing.assert_close(loss, expected, rtol=tolerance, atol=tolerance)
    for name, parameter in block.named_parameters():
        limit = tolerance * float(parameter.grad.abs().max())
        torch.testing.assert_close(gradients[name], parameter.grad, rtol=0, atol=limit)


def shard(block, batch, mesh, tokens, experts):
    specs = {"x": P(tokens), "ids": P(tokens), "experts.*": P(experts), "*": P()}
    return mw.torch.compile(block, (), batch, mesh=mesh, shardings=specs, grad=True)


@pytest.mark.parametrize("seed", range(12))
def test_rows_survive_any_change_of_layout(seed, monkeypatch):
    """Every op on the rows is given a random layout, which is often uneven."""
    choices, mesh = random.Random(seed), mw.Mesh(a=2, b=2, c=seed % 3 + 1)
    plan = meshwright.torch._planning.Planner.plan

    def plan_at_random(self, step, arguments, results, _):
        specs = {}
        for value in itertools.chain(*(node.results.values() for node in step.nodes)):
            if value.routed_width:
                axes, cut = choices.sample("abc", choices.randint(1, 3)), choices.randint(0, 2)
                specs[value] = P(axes[:cut], axes[cut:])
        return plan(self, step, arguments, results, specs)

    monkeypatch.setattr(meshwright.torch._planning.Planner, "plan", plan_at_random)
    torch.manual_seed(seed)
    count, kind = choices.choice([3, 4, 8]), choices.choice([MixtralExperts, GptOssExperts])
    block, batch = Block(kind, count), make_batch(choices.choice([1, 7, 24]), count)
    sharded = shard(block, batch, mesh, "a", "b")
    compare(block, sharded, batch)
    compare(block, sharded, batch | {"ids": batch["ids"] % 2})


@pytest.mark.parametrize("implementation", ["eager", "batched_mm", "grouped_mm"])
def test_the_plan_sends_and_multiplies_only_routed_tokens(implementation):
    tokens, count, choices, inner = 64, 8, 2, 64
    block, batch = Block(count=count, implementation=implementation), make_batch(tokens, count)
    sharded = shard(block, batch, mw.Mesh(ep=4), "ep", "ep")
    compare(block, sharded, batch)
    assert sharded.check(**batch)
    rows, report = tokens * choices / 4, sharded.report
    exchanges = [entry["bytes"] for entry in report.collectives if entry["kind"] == "all_to_all"]
    # There and back, in both passes. A quarter of the rows stay.
    assert exchanges == [rows * WIDTH * 4 * 3 / 4] * 4
    assert "mw.all_gather" not in sharded.program.ir()
    dense = tokens / 4 * WIDTH * (2 * WIDTH + 3 * count)
    assert report.matmul_flops == 2 * (dense + 3 * rows * 3 * WIDTH * inner)


def test_a_block_that_is_recomputed():
    block, batch = Block(), make_batch(7, 4)
    block.forward = lambda x, ids: checkpoint(Block.forward, block, x, ids, use_reentrant=False)
    compare(block, shard(block, batch, mw.Mesh(ep=2), "ep", "ep"), batch)


def test_autocast():
    block, batch = Block(), make_batch(16, 4)
    with torch.autocast("cpu"):
        compare(block, shard(block, batch, mw.Mesh(ep=2), "ep", "ep"), batch, 5e-2)


def test_an_activation_with_weights_is_right_but_not_routed():
    block, batch = Block(), make_batch(6, 4)
    block.experts.act_fn = nn.PReLU()
    with pytest.warns(mw.MeshwrightWarning, match="MixtralExperts .* takes all their tokens"):
        sharded = shard(block, batch, mw.Mesh(ep=2), "ep", "ep")
    compare(block, sharded, batch)


class RowCounter(TorchDispatchMode):
    """Counts the rows that this rank sends, itself included, and those that it multiplies."""

    def __init__(self):
        super().__init__()
        self.sent, self.multiplied = [], []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op is torch.ops._c10d_functional.all_to_all_single.default:
            self.sent += [len(args[0])] * args[0].is_floating_point()
        elif op is torch.ops.aten._grouped_mm.default:
            self.multiplied.append(len(args[0]))
        return op(*args, **(kwargs or {}))


@pytest.mark.parametrize("ranks", [[0, 1, 2, 3], [2, 0, 3, 1]])
@on_ranks
def test_ranks_exchange_the_rows_that_the_router_chose(ranks):
    mesh = DeviceMesh("cpu", ranks, mesh_dim_names=["ep"])
    block, position = Block(count=8), ranks.index(torch.distributed.get_rank())
    reference, specs = copy.deepcopy(block), {"experts.*": P("ep"), "*.*": P()}

    def take_own(batch):
        length = -(-len(batch["x"]) // 4)
        return {name: tensor[position * length :][:length] for name, tensor in batch.items()}

    example = take_own(make_batch(16, 8))
    meshwright.torch.parallelize(block, mesh, (), example, shardings=specs, auto=False)
    # The second batch leaves the experts of two ranks without tokens, and the third a rank too.
    for tokens, count in ((16, 8), (16, 3), (3, 3)):
        batch = make_batch(tokens, count) | {"ids": torch.rand(tokens, count).topk(2).indices}
        own, expected = take_own(batch), reference(**batch)
        with RowCounter() as counter:
            loss = block(**own)
        mine = int((batch["ids"] // 2 == position).sum())
        if tokens == 16:
            assert counter.sent == [own["ids"].numel(), mine]
        assert counter.multiplied == [mine] * (2 if mine else 0)
        torch.testing.assert_close(loss, expected)
        loss.backward()
        expected.backward()
        for name, parameter in reference.named_parameters():
            wanted = parameter.grad.chunk(4)[position] if "experts" in name else parameter.grad
            actual = block.get_parameter(name).grad.to_local()
            torch.testing.assert_close(actual, wanted, rtol=1e-4, atol=1e-4)
            joined = block.get_parameter(name).grad.full_tensor()
            torch.testing.assert_close(joined, parameter.grad, rtol=1e-4, atol=1e-4)


@on_ranks
def test_the_searchs_plan_runs_under_torch_compile():
    mesh, block = make_mesh(ep=4), Block(count=8, inner=4096)
    reference, batch = copy.deepcopy(block), make_batch(16, 8)
    own = {name: tensor.chunk(4)[mesh.get_rank()] for name, tensor in batch.items()}
    meshwright.torch.parallelize(block, mesh, (), own, memory_limit=5_000_000)
    assert block.experts.down_proj.placements == (Shard(0),)
    loss, expected = torch.compile(block, backend="eager")(**own), reference(**batch)
    torch.testing.assert_close(loss, expected, rtol=1e-4, atol=1e-4)
    loss.backward()
    expected.backward()
    assert_same_gradients(block, reference)


@pytest.mark.parametrize("family", ["mixtral", "gpt_oss"])
@on_ranks
def test_models_train_on_ranks(family):
    mesh, (model, batch) = make_mesh(dp=2, ep=2), FAMILIES[family]()
    reference = copy.deepcopy(model)
    specs = dict.fromkeys(batch, P(("dp", "ep"))) | {"*.experts.*": P("ep", "dp")}
    own = {name: tensor[torch.distributed.get_rank()][None] for name, tensor in batch.items()}
    meshwright.torch.parallelize(model, mesh, (), own, shardings=specs, auto=False)
    assert "all_to_all" in {entry["kind"] for entry in mw.torch.report(model).collectives}
    loss, expected = model(**own).loss, reference(**batch).loss
    torch.testing.assert_close(loss, expected)
    loss.backward()
    expected.backward()
    assert_same_gradients(model, reference)


def test_the_search_splits_the_experts_of_a_layer_of_mixtral_8x7b():
    config = transformers.MixtralConfig(num_hidden_layers=1, use_cache=False)
    with torch.device("meta"):
        model = transformers.MixtralModel(config).bfloat16()
        batch = {"input_ids": torch.zeros(8, 4096, dtype=torch.long)}
    sharded = mw.torch.compile(
        model,
        (),
        batch,
        mesh=mw.Mesh(x=8),
        shardings={"input_ids": P("x")},
        grad=lambda output: output.last_hidden_state.square().sum(),
        auto=True,
    )
    specs = {port.name: port.sharding.spec for port in sharded.program.arguments}
    assert specs["layers.0.mlp.experts.down_proj"].get_axes(0) == ("x",)
    assert sharded.report.peak_bytes < 4e9
