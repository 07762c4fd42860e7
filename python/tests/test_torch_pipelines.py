"""Pipelines from PyTorch, on four gloo ranks and in one process, against one device."""

import copy
import io
from unittest import mock

import pytest

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import transformers
from ranks import assert_same_gradients, assert_same_state, join, make_mesh, on_ranks
from test_parallelize import VOCABULARY, make_llama, make_text
from test_torch_memory import PeakMeter, make_mixtral
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    get_state_dict,
    set_model_state_dict,
    set_optimizer_state_dict,
    set_state_dict,
)
from torch.distributed.tensor import DTensor

import meshwright.torch
from meshwright import CompileError, Mesh, P, RunError
from meshwright.schedule import Schedule
from meshwright.torch import forward_backward
from meshwright.torch._pipeline.link import Link


def make_gpt2(dropout=0):
    dropouts = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], dropout)
    config = transformers.GPT2Config(
        vocab_size=VOCABULARY, n_positions=8, n_embd=16, n_layer=4, n_head=2, **dropouts
    )
    config.use_cache = False
    return transformers.GPT2LMHeadModel(config)


def make_t5():
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "num_heads": 2}
    config = transformers.T5Config(
        vocab_size=VOCABULARY, dropout_rate=0, decoder_start_token_id=0, use_cache=False, **sizes
    )
    return transformers.T5ForConditionalGeneration(config)


class Chain(nn.Module):
    """Its first layer is also its last."""

    def __init__(self, depth=8, middle=nn.Tanh):
        super().__init__()
        self.layers = nn.ModuleList(nn.Sequential(nn.Linear(6, 6), middle()) for _ in range(depth))

    def forward(self, x, reverse=False):
        y = x
        for layer in self.layers[::-1] if reverse else self.layers:
            y = y + layer(y)
        y = y @ self.layers[0][0].weight
        return {"loss": (y - x).square().mean(), "y": y}


def make_rows(count=8):
    return {"x": torch.randn(count, 6)}


def take_own(batch, mesh):
    if "dp" not in mesh.mesh_dim_names:
        return batch
    return {
        name: x.chunk(mesh["dp"].size())[mesh.get_local_rank("dp")] for name, x in batch.items()
    }


def make_twins(model, batch, mesh, **options):
    reference, options = copy.deepcopy(model), {"auto": False, "stages": "pp"} | options
    meshwright.torch.parallelize(model, mesh, kwargs=take_own(batch, mesh), **options)
    return model, reference


def step_both(model, reference, batch, mesh, **constants):
    loss = forward_backward(model, **take_own(batch, mesh), **constants)
    expected = reference(**batch, **constants)["loss"]
    expected.backward()
    torch.testing.assert_close(loss, expected.detach(), rtol=1e-5, atol=0)
    assert_same_gradients(model, reference)


def train_both(model, reference, optimizers, batch, mesh):
    step_both(model, reference, batch, mesh)
    norms = [nn.utils.clip_grad_norm_(m.parameters(), 0.1) for m in (model, reference)]
    torch.testing.assert_close(join(norms[0]), norms[1])
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()


def make_optimizers(*models, **settings):
    return [torch.optim.AdamW(m.parameters(), 1e-2, eps=1e-3, **settings) for m in models]


def gather(own):
    dist.all_gather_object(everyones := [None] * dist.get_world_size(), own)
    return everyones


def list_holders(tensor):
    return [rank for rank, size in enumerate(gather(tensor.to_local().numel())) if size]


@pytest.mark.parametrize("make", [make_gpt2, make_t5])
@pytest.mark.parametrize("sizes", [{"pp": 2, "dp": 2}, {"pp": 4}], ids=str)
@on_ranks
def test_a_transformer_trains_as_on_one_device(make, sizes):
    mesh, batches = make_mesh(**sizes), [make_text(8, padded=True) for _ in range(3)]
    model, reference = make_twins(make(), batches[0], mesh, microbatches=4)
    assert list(model.state_dict()) == list(reference.state_dict())
    optimizers = make_optimizers(model, reference)
    for batch in batches:
        train_both(model, reference, optimizers, batch, mesh)
    assert_same_state(model, reference)

    # A rank has the weights and the state of its own stages, and the tied copies are equal.
    tied, report = model.get_input_embeddings().weight, meshwright.torch.report(model).data
    assert tied is model.lm_head.weight and {0, 3} <= set(list_holders(tied))
    copies = [block for block in gather(tied.to_local().detach()) if block.numel()]
    assert all(torch.equal(block, copies[0]) for block in copies)
    held = sum(p.to_local().nbytes for p in model.parameters())
    moments = sum(state["exp_avg"].to_local().nbytes for state in optimizers[0].state.values())
    assert held == moments == report["ranks"][mesh.get_local_rank("pp")]["parameter_bytes"]
    assert held < 0.75 * sum(p.nbytes for p in reference.parameters())
    assert all(isinstance(p, DTensor) for p in model.parameters())
    assert report["microbatches"] == 4 and 0 < report["bubble"] < 1


@pytest.mark.parametrize(
    "schedule", ["gpipe", "1f1b", "interleaved", "zb-h1", "zb-h2", "zb-v", "dualpipe-v"]
)
@on_ranks
def test_every_schedule(schedule):
    mesh = make_mesh(pp=4)
    model, reference = make_twins(Chain(), make_rows(), mesh, schedule=schedule, microbatches=8)
    assert meshwright.torch.report(model).data["schedule"] == schedule
    # Gradients accumulate, and a short batch has fewer micro-batches.
    for count in (8, 8, 3):
        step_both(model, reference, make_rows(count), mesh)


@on_ranks
def test_a_schedule_of_ones_own(tmp_path):
    mesh, path = make_mesh(dp=2, pp=2), tmp_path / f"{dist.get_rank()}.csv"
    path.write_text(
        "0F0,0F1,3F0,3I0,3F1,3B1,3W0,0I0,0I1,0W1,0W0\n1F0,2F0,1F1,2F1,2B0,1B0,2B1,1B1\n"
    )
    model, reference = make_twins(Chain(), make_rows(), mesh, schedule=path)
    for count in (8, 6, 2):
        step_both(model, reference, make_rows(count), mesh)
    assert list_holders(model.layers[0][0].weight) == [0, 2]
    with pytest.raises(ValueError, match="is for 2 micro-batches, but a rank's examples go into 3"):
        make_twins(Chain(), make_rows(6), mesh, schedule=Schedule.load(path))


@on_ranks
def test_pinned_cuts_and_calls_that_differ_from_the_example():
    mesh, cuts = make_mesh(pp=4), ["layers.0", "layers.1", "*.6"]
    model, reference = make_twins(Chain(), make_rows(), mesh, cuts=cuts, microbatches=2)
    homes = [list_holders(layer[0].bias) for layer in model.layers]
    assert homes == [[0], [1], [2], [2], [2], [2], [2], [3]]
    batch = make_rows(4)
    for m in (model, reference):
        (m(**batch)["loss"] / 4).backward()
    assert_same_gradients(model, reference)
    assert model(**batch)["y"] is None
    with torch.no_grad():
        torch.testing.assert_close(model(**batch), reference(**batch))
    # Now the stages need each other's weights.
    step_both(model, reference, batch, mesh, reverse=True)


@on_ranks
def test_later_calls_move_no_weight():
    mesh, batch = make_mesh(pp=4), make_text(2, 3, padded=True)
    model, reference = make_twins(make_gpt2(0.1), make_text(8), mesh, microbatches=4)
    with mock.patch.object(Link, "send", autospec=True, side_effect=Link.send) as send:
        step_both(model.eval(), reference.eval(), batch, mesh)
        with torch.no_grad():
            model(batch["input_ids"])
    # Beside the loss, those are the tied weight's gradient and the logits.
    shapes = {call.args[-1].shape for call in send.call_args_list}
    assert set().union(*gather(shapes)) == {(), (VOCABULARY, 16), (2, 3, VOCABULARY)}


@on_ranks
def test_each_rank_holds_what_the_report_says():
    mesh, peaks, batch = make_mesh(pp=4), {}, make_text(16, 64)
    del batch["attention_mask"]
    cuts = [f"model.layers.{number}" for number in range(3)]
    for schedule in ("gpipe", "1f1b", "zb-h1"):
        options = {"schedule": schedule, "microbatches": 8, "cuts": cuts, "optimizer_state": 0}
        model, _ = make_twins(make_llama(4), batch, mesh, **options)
        with PeakMeter([*model.parameters(), batch]) as meter:
            forward_backward(model, **batch)
        reported = meshwright.torch.report(model).data["ranks"][dist.get_rank()]["peak_bytes"]
        peaks[schedule] = meter.peak
        assert meter.peak == pytest.approx(reported, rel=0.15), schedule
    assert peaks["1f1b"] < 0.7 * peaks["gpipe"]


@on_ranks
def test_experts_are_split_within_a_stage():
    mesh, batch = make_mesh(dp=2, pp=2), make_text(8)
    options = {"shardings": {"*.experts.*": P("dp")}, "schedule": "zb-h1", "microbatches": 2}
    step_both(*make_twins(make_mixtral(), batch, mesh, **options), batch, mesh)


@on_ranks
def test_no_stage_ends_among_experts():
    mesh, batch = make_mesh(pp=4), make_text(8)
    # There are more stages than places outside of them.
    step_both(*make_twins(make_mixtral(), batch, mesh, schedule="zb-v"), batch, mesh)


@on_ranks
def test_torch_compile_gets_the_passes():
    mesh, graphs = make_mesh(pp=4), []
    model, reference = make_twins(
        Chain(4), batch := make_rows(), mesh, cuts=["*s.0", "*s.1", "*s.2"]
    )
    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
    forward_backward(compiled, **batch)
    reference(**batch)["loss"].backward()
    assert_same_gradients(model, reference)
    assert len(graphs) == 2


TENSOR_PARALLEL = {
    "shardings": {
        "input_ids": P(),
        "attention_mask": P(),
        "labels": P(),
        "*.wte.weight": P("tp"),
        "*.c_attn.weight": P(None, "tp"),
        "*.c_fc.weight": P(None, "tp"),
        "*.c_proj.weight": P("tp"),
    },
    "chunks": {"*.c_attn.*": (-1, 3)},
}


@pytest.mark.parametrize(
    ("axis", "options"),
    [
        ("tp", TENSOR_PARALLEL | {"schedule": "zb-h1"}),
        ("dp", {"zero": 3, "recompute": "full", "schedule": "interleaved"}),
        ("dp", {"auto": True, "effort": 0.1, "zero": 1}),
    ],
)
@on_ranks
def test_stages_are_sharded_and_fitted(axis, options):
    mesh = make_mesh(pp=2, **{axis: 2})
    model, reference = make_twins(make_gpt2(), make_text(8), mesh, microbatches=2, **options)
    if not options.get("auto"):
        assert model.transformer.h[1].mlp.c_fc.weight.placements[1].is_shard()
    optimizers = make_optimizers(model, reference, foreach=True)
    for batch in (make_text(8), make_text(4, 5, padded=True)):
        train_both(model, reference, optimizers, batch, mesh)
    assert_same_state(model, reference)
    with torch.no_grad():
        logits = reference(**batch).logits
        expected = take_own({"logits": logits}, mesh)["logits"]
        torch.testing.assert_close(model(**take_own(batch, mesh)).logits, expected)


@on_ranks
def test_one_micro_batch_with_buffers_and_frozen_layers():
    mesh, model = make_mesh(pp=2, dp=2), Chain(4, lambda: nn.BatchNorm1d(6))
    model.layers[:2].requires_grad_(False)
    model, reference = make_twins(model, make_rows(), mesh)
    optimizers = make_optimizers(model, reference, fused=True)
    for _ in range(2):
        train_both(model, reference, optimizers, make_rows(), mesh)
    assert_same_state(model, reference, 1e-4)


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = (nn.Linear(256, 256, bias=False) for _ in range(2))

    def forward(self, x):
        return self.second(nn.functional.dropout(self.first(x), 0.5)).sum()


@on_ranks
def test_both_passes_of_a_micro_batch_have_its_mask():
    model, batch = Masked(), {"x": torch.ones(8, 256)}
    for layer in model.children():
        nn.init.eye_(layer.weight)
    options = {"microbatches": 4, "recompute": "full", "cuts": "first"}
    make_twins(model, batch, mesh := make_mesh(pp=2, dp=2), **options)
    loss = forward_backward(model, **take_own(batch, mesh))
    kept = join(model.first.weight.grad)[:, 0] / 2
    assert loss == 2 * kept.sum() and set(kept.tolist()) >= {2, 3, 4, 5, 6}


@on_ranks
def test_what_a_script_does_with_parameters():
    mesh = make_mesh(pp=2, dp=2)
    model, reference = make_twins(Chain(), make_rows(), mesh, microbatches=2, zero=3)
    step_both(model, reference, make_rows(), mesh)
    for measure in (
        lambda m: nn.utils.clip_grad_norm_(m.parameters(), 9, "inf", foreach=False),
        lambda m: nn.utils.clip_grad_norm_(m.layers[7].parameters(), 0.01, 1),
        lambda m: sum(p.grad.square().sum() for p in m.parameters()).item(),
        lambda m: torch.cat([p.detach().flatten() for p in m.parameters()]),
    ):
        torch.testing.assert_close(measure(model), measure(reference), rtol=1e-5, atol=1e-6)
    for m in (model, reference):
        nn.utils.clip_grad_value_(m.parameters(), 0.01)
    assert_same_gradients(model, reference)
    whole = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))
    torch.testing.assert_close(whole, dict(reference.state_dict()))
    torch.save(model.state_dict(), file := io.BytesIO())
    nn.init.zeros_(model.layers[7][0].weight)
    model.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert_same_state(model, reference)
    with pytest.raises(RuntimeError, match="only through a call of the model"):
        model.layers[1][0].weight.full_tensor().sum().backward()
    with torch.no_grad(), pytest.raises(ValueError, match="different stages"):
        model.layers[1][0].weight.copy_(model.layers[7][0].weight)
    with torch.no_grad(), pytest.raises(ValueError, match="different stages"):
        torch._foreach_add_([model.layers[1][0].weight], [model.layers[7][0].weight])
    with torch.no_grad(), pytest.raises(ValueError, match="cannot change the shape"):
        model.layers[1][0].weight.unsqueeze_(0)


@on_ranks
def test_tied_copies_draw_the_same_numbers():
    model, reference = make_twins(Chain(), make_rows(), make_mesh(pp=4))
    torch.manual_seed(dist.get_rank())
    tied = nn.init.normal_(model.layers[0][0].weight)
    first, _, _, last = gather((tied + torch.randn_like(tied)).to_local().detach())
    assert torch.equal(first, last) and not torch.equal(join(tied), reference.layers[0][0].weight)


def get_state(model, optimizer):
    names = "model_state_dict", "optim_state_dict"
    return dict(zip(names, get_state_dict(model, optimizer), strict=True))


@on_ranks
def test_a_checkpoint_loads_into_any_number_of_stages(tmp_path):
    mesh = make_mesh(pp=4)
    model, reference = make_twins(Chain(), make_rows(), mesh, microbatches=2)
    optimizers = make_optimizers(model, reference)
    for number, (sizes, options) in enumerate(
        [({"pp": 2, "dp": 2}, {"zero": 3}), ({"dp": 4}, {"stages": None}), ({"pp": 4}, {})]
    ):
        train_both(model, reference, optimizers, make_rows(), mesh)
        folder = tmp_path / str(number)
        dcp.save(get_state(model, optimizers[0]), checkpoint_id=folder)
        model, _ = make_twins(Chain(), make_rows(), mesh := make_mesh(**sizes), **options)
        optimizers[:1] = make_optimizers(model)
        dcp.load(state := get_state(model, optimizers[0]), checkpoint_id=folder)
        set_state_dict(model, optimizers[0], **state)
        assert_same_state(model, reference)
    train_both(model, reference, optimizers, make_rows(), mesh)
    assert_same_state(model, reference)


@pytest.mark.parametrize("from_first", [False, True])
@on_ranks
def test_a_full_state_dict_loads(from_first):
    mesh, trained = make_mesh(pp=2, dp=2), Chain(4)
    model, _ = make_twins(Chain(4), make_rows(), mesh, microbatches=2, zero=3)
    optimizers = make_optimizers(model, trained, foreach=from_first)
    trained(**make_rows())["loss"].backward()
    optimizers[1].step()
    optimizers[1].zero_grad()
    whole = get_state_dict(trained, optimizers[1])
    weights, moments = ({}, {}) if from_first and dist.get_rank() else copy.deepcopy(whole)
    options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=from_first)
    set_model_state_dict(model, weights, options=options)
    set_optimizer_state_dict(model, optimizers[0], moments, options=options)
    _, loaded = get_state_dict(model, optimizers[0], options=options)
    torch.testing.assert_close(loaded["state"], whole[1]["state"])
    train_both(model, trained, optimizers, make_rows(), mesh)
    assert_same_state(model, trained)


@on_ranks
def test_from_the_meta_device_and_through_a_folder(tmp_path):
    batch, models = make_text(), []
    for sizes, options in (({"dp": 4}, {"stages": None}), ({"pp": 4}, {})):
        with torch.device("meta"):
            model = make_gpt2()
        torch.manual_seed(1)
        models.append(make_twins(model, batch, make_mesh(**sizes), **options)[0])
    meshwright.torch.save_pretrained(models[1], tmp_path)
    reference = transformers.GPT2LMHeadModel.from_pretrained(tmp_path)
    assert_same_state(models[0], reference, 0)

    with torch.device("meta"):
        model = make_gpt2()
    make_twins(model, batch, mesh := make_mesh(pp=2, dp=2), pretrained=tmp_path, microbatches=2)
    assert list_holders(model.transformer.wpe.weight) == [0, 1]
    step_both(model, reference, batch, mesh)


@on_ranks
def test_what_cannot_work_is_an_error_on_all_ranks():
    mesh = make_mesh(pp=4)
    for options, error, message in (
        ({"stages": "dp"}, ValueError, r"must name an axis of the mesh, which has \['pp'\]"),
        ({"stages": None, "cuts": ["layers.1"]}, ValueError, "'cuts' needs 'stages'"),
        ({"cuts": ["layer.1"]}, ValueError, "matches no module; did you mean 'layers.1'"),
        ({"cuts": ["layers.?"]}, CompileError, "one too many for 4 stages"),
        ({"schedule": "2f2b"}, CompileError, "neither a file nor one of gpipe"),
        ({"shardings": {"x": P("pp")}}, CompileError, 'cannot use "pp"'),
    ):
        with pytest.raises(error, match=message):
            make_twins(Chain(), make_rows(), mesh, **options)
    model, _ = make_twins(make_llama(2), batch := make_text(), mesh, microbatches=2)
    with pytest.raises(ValueError, match=r"with stages, .* one scalar .* not from \['logits'\]"):
        model(batch["input_ids"])
    with pytest.raises(RunError, match="equal along 'pp'"):
        model(**batch | {"labels": batch["labels"] * (dist.get_rank() > 0)})


@pytest.mark.parametrize(("schedule", "count"), [("zb-v", 2), ("1f1b", 1)])
def test_compile_runs_a_pipeline_in_one_process(schedule, count):
    model, batch = make_t5(), make_text(padded=True)
    step = meshwright.torch.compile(
        model,
        kwargs=batch,
        mesh=Mesh(pp=2, dp=2),
        shardings=dict.fromkeys(batch, P("dp")),
        grad=True,
        stages="pp",
        schedule=schedule,
        microbatches=count,
        cuts=["encoder"],
    )
    (output, gradients), expected = step(**batch), model(**batch).loss
    expected.backward()
    torch.testing.assert_close(output.loss, expected.detach())
    torch.testing.assert_close(gradients, {n: p.grad for n, p in model.named_parameters()})


def test_a_model_on_the_meta_device_has_a_report():
    with torch.device("meta"):
        model, ids = make_llama(8), torch.zeros(8, 8, dtype=torch.long)
    options = {"mesh": Mesh(pp=4), "grad": True, "stages": "pp", "microbatches": 8}
    step = meshwright.torch.compile(model, kwargs={"input_ids": ids, "labels": ids}, **options)
    held = [rank["parameter_bytes"] for rank in step.report.data["ranks"]]
    assert sum(held) == sum(p.nbytes for p in model.parameters()) and max(held) < sum(held) / 2


def test_what_fits_is_not_recomputed():
    def make_report(**options):
        step = meshwright.torch.compile(
            make_gpt2(), (), make_text(8), mesh=Mesh(pp=2), grad=True, stages="pp", **options
        )
        return step.report.data

    options = {"microbatches": 8, "schedule": "gpipe"}
    peak = make_report(**options)["peak_bytes"]
    report = make_report(recompute="auto", memory_limit=1.02 * peak, **options)
    assert report["full_segments"] == report["selective_segments"] == 0
