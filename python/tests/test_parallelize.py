"""`parallelize` on four gloo ranks, against the same model on one device."""

import copy
import runpy
import warnings
from pathlib import Path

import pytest

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import transformers
from programs import ROOT, SLOW_MACHINE
from ranks import (
    assert_same_gradients,
    assert_same_state,
    join,
    make_mesh,
    on_ranks,
    take_own,
)
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.tensor import DTensor, Replicate, Shard

import meshwright.torch
from meshwright import Mesh, P, RunError

VOCABULARY = 61
FSDP_AND_TP = dict.fromkeys(
    ["*.o_proj.weight", "*.down_proj.weight"], P("dp", "tp")
) | dict.fromkeys(["*_proj.weight", "*embed_tokens.weight", "lm_head.weight"], P("tp", "dp"))
MLP_SPECS = {"up.weight": P("tp", "dp"), "down.weight": P("dp", "tp")}


class Mlp(nn.Module):
    def __init__(self, width=12, middle=None):
        super().__init__()
        self.up, self.middle, self.down = (
            nn.Linear(6, width),
            middle or nn.Tanh(),
            nn.Linear(width, 6),
        )

    def forward(self, x):
        y = self.down(self.middle(self.up(x)))
        return {"loss": (y - x).square().mean(), "y": y}


def make_llama(num_hidden_layers=1, heads=(4, 2)):
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=num_hidden_layers,
        num_attention_heads=heads[0],
        num_key_value_heads=heads[1],
        use_cache=False,
    )
    return transformers.LlamaForCausalLM(config)


def make_text(size=4, length=8, padded=False):
    ids, mask = torch.randint(VOCABULARY, (size, length)), torch.ones(size, length, dtype=int)
    if padded:
        mask[0, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def make_twins(model, batch, mesh, **options):
    reference = copy.deepcopy(model)
    assert meshwright.torch.parallelize(model, mesh, (), take_own(batch, mesh), **options) is model
    return model, reference


def make_mlps(model=None, specs=MLP_SPECS, **options):
    mesh = make_mesh(dp=2, tp=2)
    batch = {"x": torch.randn(4, 6)}
    return *make_twins(model or Mlp(), batch, mesh, shardings=specs, auto=False, **options), mesh


def step_both(model, reference, batch, mesh, tolerance=1e-4):
    actual, expected = model(**take_own(batch, mesh)), reference(**batch)
    assert type(actual) is type(expected)
    assert type(actual["loss"]) is torch.Tensor
    torch.testing.assert_close(actual["loss"], expected["loss"], rtol=tolerance, atol=0)
    actual["loss"].backward()
    expected["loss"].backward()
    assert_same_gradients(model, reference, tolerance)
    return actual, expected


@pytest.mark.parametrize("auto", [False, True])
@on_ranks
def test_a_transformer_trains_as_on_one_device(auto):
    mesh = make_mesh(dp=2, tp=2)
    plan = {"memory_limit": 130_000, "effort": 0.1} if auto else {"shardings": FSDP_AND_TP}
    model, reference = make_twins(make_llama(), make_text(), mesh, auto=auto, **plan)
    assert type(model) is transformers.LlamaForCausalLM
    assert list(model.state_dict()) == list(reference.state_dict())
    assert all(isinstance(parameter, DTensor) for parameter in model.parameters())
    placements = [parameter.placements for parameter in model.parameters()]
    assert any(Shard(0) in own or Shard(1) in own for own in placements)

    optimizers = [torch.optim.AdamW(m.parameters(), 1e-3, eps=1e-4) for m in (model, reference)]
    for batch in (make_text(), make_text(6, 5, padded=True), make_text(3), make_text(1)):
        actual, expected = step_both(model, reference, batch, mesh)
        torch.testing.assert_close(actual.logits, take_own(expected.logits, mesh))
        norms = [nn.utils.clip_grad_norm_(m.parameters(), 0.1) for m in (model, reference)]
        torch.testing.assert_close(join(norms[0]), norms[1])
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert_same_state(model, reference)
    assert [parameter.placements for parameter in model.parameters()] == placements


@pytest.mark.parametrize(
    "specs",
    [
        {"up.weight": P(("dp", "tp")), "down.weight": P(None, ("tp", "dp"))},
        {"up.weight": P(("tp", "dp")), "up.bias": P("dp"), "down.weight": P("tp", "dp")},
    ],
)
@pytest.mark.parametrize(
    ("name", "settings"),
    [("SGD", {"momentum": 0.9}), ("AdamW", {"foreach": True}), ("Adam", {"fused": True})],
)
@on_ranks
def test_optimizers_take_any_placement(specs, name, settings):
    model, reference, mesh = make_mlps(specs=specs)
    optimizers = [
        getattr(torch.optim, name)(m.parameters(), 1e-2, **settings) for m in (model, reference)
    ]
    for _ in range(2):
        # Gradients accumulate, as they are never cleared.
        step_both(model, reference, {"x": torch.randn(4, 6)}, mesh)
        for optimizer in optimizers:
            optimizer.step()
    assert_same_state(model, reference)


@pytest.mark.parametrize("width", [1, 7])
@on_ranks
def test_uneven_and_empty_blocks(width):
    model, reference, mesh = make_mlps(Mlp(width))
    step_both(model, reference, {"x": torch.randn(5, 6)}, mesh)
    assert_same_state(model, reference)


@on_ranks
def test_a_spec_that_no_dtensor_holds_is_refused():
    with pytest.raises(ValueError, match=r"no DTensor can hold 'up.weight' of shape \(7, 6\)"):
        make_mlps(Mlp(7), {"up.weight": P(("dp", "tp"))})


@on_ranks
def test_fused_tied_and_frozen_weights_and_a_split_vocabulary():
    dropouts = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0)
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY, n_positions=8, n_embd=16, n_layer=1, n_head=4, **dropouts
    )
    model, mesh = transformers.GPT2LMHeadModel(config), make_mesh(dp=2, tp=2)
    model.transformer.wpe.requires_grad_(False)
    specs = {"*.wte.weight": P("tp"), "*.c_attn.weight": P(None, "tp"), "*.c_proj.weight": P("tp")}
    options = {"shardings": specs, "chunks": {"*.c_attn.*": (-1, 3)}, "outputs": ["loss"]}
    model, reference = make_twins(model, make_text(), mesh, auto=False, **options)
    assert model.lm_head.weight is model.transformer.wte.weight
    assert model.lm_head.weight.placements == (Replicate(), Shard(0))
    output, _ = step_both(model, reference, make_text(padded=True), mesh)
    assert output.logits is None
    assert_same_state(model, reference)

    model.transformer.wpe.requires_grad_(True)
    reference.transformer.wpe.requires_grad_(True)
    step_both(model, reference, make_text(), mesh)


@pytest.mark.parametrize("fused_spec", [P("dp"), P(None, "dp")])
@on_ranks
def test_collectives_in_two_levels(fused_spec):
    dropouts = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0)
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY, n_positions=64, n_embd=16, n_layer=1, n_head=4, **dropouts
    )
    model, mesh, text = transformers.GPT2LMHeadModel(config), make_mesh(dp=4), make_text(8, 64)
    options = {
        "shardings": {"*.c_attn.weight": fused_spec},
        "chunks": {"*.c_attn.*": (-1, 3)},
        "machine": Path(__file__).parents[2] / "test/Transforms/Comm/Inputs/pairs.json",
    }
    model, reference = make_twins(model, text, mesh, auto=False, zero=3, **options)
    step_both(model, reference, text, mesh)
    collectives = meshwright.torch.report(model).collectives
    fused = {(x["kind"], x["devices"]) for x in collectives if x.get("shape") == [16, 48]}
    assert ("all_gather", 2) in fused


@on_ranks
def test_modes_alternate_and_buffers_update():
    model, reference, mesh = make_mlps(Mlp(middle=nn.BatchNorm1d(12)))
    for training, context in [
        (True, torch.enable_grad),
        (False, torch.no_grad),
        (True, torch.no_grad),
        (False, torch.inference_mode),
        (False, torch.enable_grad),
    ]:
        x = torch.randn(6, 6)
        with context():
            actual = model.train(training)(take_own(x, mesh))["y"]
            expected = reference.train(training)(x)["y"]
        assert actual.requires_grad == expected.requires_grad
        torch.testing.assert_close(actual, take_own(expected, mesh), rtol=1e-4, atol=1e-4)
        assert_same_state(model, reference)
    step_both(model.train(), reference.train(), {"x": torch.randn(6, 6)}, mesh)


@on_ranks
def test_a_loss_outside_the_model_is_averaged_as_with_fsdp():
    model, reference, mesh = make_mlps()
    x = torch.randn(4, 6, requires_grad=True)
    own = take_own(x, mesh).detach().requires_grad_()
    for m, data in ((model, own), (reference, x)):
        output = m(data)
        (output["y"].sin().mean() + 3 * output["loss"]).backward()
    assert_same_gradients(model, reference)
    torch.testing.assert_close(own.grad, 2 * take_own(x.grad, mesh))


@on_ranks
def test_autocast():
    model, reference, mesh = make_mlps()
    with torch.autocast("cpu", torch.bfloat16):
        output, _ = step_both(model, reference, {"x": torch.randn(4, 6)}, mesh, tolerance=3e-2)
    assert output["y"].dtype == torch.bfloat16
    assert model(torch.zeros(2, 6))["y"].dtype == torch.float32


@on_ranks
def test_torch_compile_gets_each_pass_as_one_graph():
    model, reference, mesh = make_mlps()
    graphs = []

    def backend(graph, _):
        graphs.append(graph.code)
        return graph

    model.compile(backend=backend)
    for _ in range(2):
        with warnings.catch_warnings(action="error", category=UserWarning):
            step_both(model, reference, {"x": torch.randn(4, 6)}, mesh)
    assert len(graphs) == 2
    assert all("wait_tensor" in code for code in graphs)


class Drop(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(256))

    def forward(self, x):
        return nn.functional.dropout(x * self.scale, 0.5, self.training)


@on_ranks
def test_dropout():
    mesh, x = make_mesh(dp=2, tp=2), torch.ones(1, 256)
    model = meshwright.torch.parallelize(Drop(), mesh, [x], auto=False)
    # As with DDP, the ranks' seeds may differ.
    torch.manual_seed(7 + dist.get_rank())
    first, state, second = model(x), torch.get_rng_state(), model(x)
    masks = [torch.empty_like(x) for _ in range(4)]
    dist.all_gather(masks, first.detach())
    assert torch.equal(masks[0], masks[1]) and torch.equal(masks[2], masks[3])
    assert not torch.equal(masks[0], masks[2]) and not torch.equal(first, second)

    first.sum().backward()
    torch.testing.assert_close(join(model.scale.grad), (masks[0] + masks[2])[0] / 2)
    torch.set_rng_state(state)
    assert torch.equal(model(x), second)
    torch.manual_seed(7)
    assert torch.equal(model(x), first)


@on_ranks
def test_a_checkpoint_resumes_on_another_mesh(tmp_path):
    model, reference, mesh = make_mlps(Mlp(8), {"up.weight": P(("tp", "dp"))})
    optimizers = [torch.optim.Adam(m.parameters(), 1e-2) for m in (model, reference)]
    step_both(model, reference, {"x": torch.randn(4, 6)}, mesh)
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
    dcp.save(dict(enumerate(get_state_dict(model, optimizers[0]))), checkpoint_id=tmp_path)

    mesh, batch = make_mesh(dp=4), {"x": torch.randn(4, 6)}
    model, _ = make_twins(Mlp(8), batch, mesh, shardings={"*.weight": P(None, "dp")}, auto=False)
    optimizers[0] = torch.optim.Adam(model.parameters(), 1e-2)
    state = dict(enumerate(get_state_dict(model, optimizers[0])))
    dcp.load(state, checkpoint_id=tmp_path)
    set_state_dict(model, optimizers[0], model_state_dict=state[0], optim_state_dict=state[1])
    step_both(model, reference, batch, mesh)
    for optimizer in optimizers:
        optimizer.step()
    assert_same_state(model, reference)


@on_ranks
def test_disagreements_are_errors_on_all_ranks():
    mesh, rank, x = make_mesh(dp=2, tp=2), dist.get_rank(), torch.ones(2, 6)
    with pytest.raises(RunError, match=r"different models: 'up.weight' is .* on rank 3"):
        meshwright.torch.parallelize(Mlp(12 + (rank == 3)), mesh, [x])
    torch.manual_seed(rank)
    with pytest.raises(RunError, match=r"different weights: .*'up.weight'.*manual_seed"):
        meshwright.torch.parallelize(Mlp(), mesh, [x])
    torch.manual_seed(0)
    with pytest.raises(RunError, match=r"different models: op \d+, in middle"):
        meshwright.torch.parallelize(Mlp(middle=nn.ReLU() if rank else None), mesh, [x])

    model, reference, _ = make_mlps()
    with pytest.raises(RunError, match="ranks 2 and 3 have different data in 'x'"):
        model(x + (rank == 3))
    with pytest.raises(RunError, match="parts of 'x' make no whole batch"):
        model(x[: 2 - (rank == 1)])
    with pytest.raises(RunError, match="different calls: training"):
        model.train(rank > 0)(x)
    step_both(model.train(), reference, {"x": torch.randn(4, 6)}, mesh)


@on_ranks
def test_misuse_is_named():
    with pytest.raises(TypeError, match="unexpected keyword argument 'sharding'"):
        make_mlps(sharding={})
    with pytest.raises(ValueError, match="has no plan"):
        meshwright.torch.report(Mlp())
    model, _, mesh = make_mlps()
    with pytest.raises(ValueError, match="sharded already"):
        meshwright.torch.parallelize(model, mesh, [torch.ones(2, 6)])
    with pytest.raises(TypeError, match="would run the original"):
        copy.deepcopy(model)


@pytest.mark.parametrize("auto", [False, True])
@on_ranks
def test_the_report_names_modules_and_parameters(auto):
    mesh = make_mesh(dp=2, tp=2)
    model, _ = make_twins(make_llama(), make_text(), mesh, shardings=FSDP_AND_TP, auto=auto)
    text = str(meshwright.torch.report(model))
    words = " ".join(text.split())
    assert "model.layers.0.mlp" in words
    assert 'parameter "model.embed_tokens.weight"' in words
    assert not any(word in words for word in ("site-packages", "result1", "unknown", "annotation"))
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize("auto", [False, True])
@on_ranks
def test_the_process_groups_send_what_the_report_says(auto):
    mesh, batch = make_mesh(dp=2, tp=2), make_text()
    # transformers would look at a mask, and so gather it.
    del batch["attention_mask"]
    model, _ = make_twins(
        make_llama(), batch, mesh, shardings=FSDP_AND_TP, auto=auto, outputs=["loss"]
    )
    with runpy.run_path(ROOT / "benchmarks/process_groups.py")["count_traffic"]() as sent:
        model(**take_own(batch, mesh)).loss.backward()
    # A rank tells the three others five numbers, to agree on the call.
    assert sent.total() == meshwright.torch.report(model).bytes_sent + 3 * 5 * 8


def test_a_fake_process_group_gives_a_clusters_plan():
    dist.init_process_group("fake", rank=0, world_size=64, store=dist.HashStore())
    try:
        mesh = dist.init_device_mesh("cpu", (32, 2), mesh_dim_names=("dp", "tp"))
        with torch.device("meta"):
            model, ids = make_llama(), torch.zeros(1, 8, dtype=int)
        batch = {"input_ids": ids, "labels": ids}
        meshwright.torch.parallelize(model, mesh, (), batch, shardings=FSDP_AND_TP, auto=False)
    finally:
        dist.destroy_process_group()
    assert str(meshwright.torch.report(model)).startswith("@main on 64 devices")
    assert model.lm_head.weight.to_local().shape == (31, 1)


def test_the_loss_holds_no_wide_logits():
    config = transformers.LlamaConfig(
        vocab_size=2048,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
    )
    torch.manual_seed(0)
    model, ids = transformers.LlamaForCausalLM(config).bfloat16(), torch.randint(2048, (2, 512))
    batch, specs = {"input_ids": ids, "labels": ids}, {"lm_head.weight": P("tp")}
    step = meshwright.torch.compile(model, (), batch, mesh=Mesh(tp=2), shardings=specs, grad=True)
    # The logits and their gradient, both split and in bfloat16.
    assert step.report.data["peak_bytes"] < 1.3 * 2 * ids.numel() * 1024 * 2
    (output, gradients), expected = step(**batch), model(**batch).loss
    expected.backward()
    torch.testing.assert_close(output.loss, expected.detach(), rtol=1e-3, atol=0)
    wanted = model.lm_head.weight.grad
    torch.testing.assert_close(
        gradients["lm_head.weight"], wanted, rtol=0, atol=0.02 * float(wanted.abs().max())
    )


@pytest.mark.parametrize("sizes", [{"cp": 4}, {"cp": 2, "ulysses": 2}, {"searched": 4}], ids=str)
@on_ranks
def test_a_transformer_trains_on_parts_of_one_sequence(sizes):
    mesh, is_searched = make_mesh(**sizes), "searched" in sizes
    # With one head, the search can only split the sequence.
    model = make_llama(heads=(1, 1) if is_searched else (4, 2))
    reference = copy.deepcopy(model)
    options = {"auto": is_searched, "sequence_parallel": not is_searched, "machine": SLOW_MACHINE}
    for length in (32, 16):
        ids = torch.randint(VOCABULARY, (1, length))
        own = dict.fromkeys(["input_ids", "labels"], ids.chunk(4, 1)[dist.get_rank()])
        if length == 32:
            specs = dict.fromkeys(own, P(None, tuple(sizes)))
            meshwright.torch.parallelize(model, mesh, (), own, shardings=specs, **options)
        actual, expected = model(**own).loss, reference(input_ids=ids, labels=ids).loss
        torch.testing.assert_close(actual, expected)
        actual.backward()
        expected.backward()
        assert_same_gradients(model, reference)
    report = " ".join(str(meshwright.torch.report(model)).split())
    assert "passes the keys" in report and "deals out positions" in report
