"""Plans for PyTorch's models: their figures, and training by them on four gloo ranks."""

import copy
import json
import sys

import pytest

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
import torch.distributed as dist
import transformers
from ranks import assert_same_state, make_mesh, on_ranks
from test_parallelize import VOCABULARY, make_llama, make_text
from test_torch_memory import make_mixtral
from test_torch_pipelines import Chain, make_gpt2, make_optimizers, make_t5
from torch.testing._internal.distributed.fake_pg import FakeStore

import meshwright.torch
from meshwright import plan
from meshwright.plan import _hugging_face
from meshwright.plan.__main__ import main
from meshwright.torch import _repeats
from meshwright.torch._workload import ModuleWorkload

SIZES = {"vocab_size": VOCABULARY, "hidden_size": 32, "intermediate_size": 48, "use_cache": False}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 4}


def make_gemma():
    """Its layers alternate between two masks."""
    config = transformers.Gemma2Config(
        num_hidden_layers=5, head_dim=8, sliding_window=4, **SIZES, **HEADS
    )
    return transformers.Gemma2ForCausalLM(config)


def make_deepseek():
    """Dense layers, and then some with experts."""
    ranks = {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 4}
    experts = {"n_routed_experts": 4, "num_experts_per_tok": 2, "n_group": 1, "topk_group": 1}
    config = transformers.DeepseekV3Config(
        num_hidden_layers=5,
        first_k_dense_replace=2,
        moe_intermediate_size=16,
        v_head_dim=4,
        **SIZES | HEADS | ranks | experts,
    )
    return transformers.DeepseekV3ForCausalLM(config)


def make_smollm():
    """A number says which layers have rotary positions."""
    config = transformers.SmolLM3Config(
        num_hidden_layers=4, no_rope_layers=[0, 1, 0, 1], pad_token_id=0, **SIZES, **HEADS
    )
    return transformers.SmolLM3ForCausalLM(config)


MODELS = {
    "llama": lambda: make_llama(4),
    "gpt2": make_gpt2,
    "gemma": make_gemma,
    "mixtral": make_mixtral,
    "deepseek": make_deepseek,
    "smollm": make_smollm,
    "t5": make_t5,
}


def make_batch(size=8):
    return dict.fromkeys(["input_ids", "labels"], torch.randint(VOCABULARY, (size, 8)))


def describe(captured):
    """Each op with its place and its shapes, and where its operands come from."""
    sources = {value: name for name, value in captured.state.items()}
    for number, node in enumerate(captured.nodes):
        sources.update((value, (number, n)) for n, value in node.results.items())
    ops = [
        (
            n.name,
            n.place,
            [sources.get(v) for v in n.operands],
            [v.shape for v in n.results.values()],
        )
        for n in captured.nodes
    ]
    return ops, {name: sources[value] for name, value in captured.backward.results.items()}


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("llama", 1), ("gpt2", 1), ("gemma", 2), ("deepseek", 2), ("smollm", 2), ("t5", 0)],
)
def test_copies_of_a_layer_are_what_capturing_all_gives(name, kinds, monkeypatch):
    model, batch = MODELS[name](), make_batch()
    repeats = ModuleWorkload(model, (), batch)._repeats
    assert len(set(repeats.originals.values())) == kinds
    monkeypatch.setattr(_repeats, "_find_layers", lambda _: {})
    whole = ModuleWorkload(model, (), batch)._repeats.captured
    assert describe(repeats.expand(list(repeats.originals))) == describe(whole)


def test_layers_that_share_a_weight_or_run_twice_are_captured_whole():
    class Twice(Chain):
        def forward(self, x):
            for layer in [*self.layers, *self.layers]:
                x = layer(x)
            return x.sum()

    batch = {"x": torch.randn(8, 6, requires_grad=True)}
    for model in (Chain(), Twice()):
        assert not ModuleWorkload(model, (), batch)._repeats.originals


class Stack(torch.nn.Module):
    def __init__(self, rates=(0.0,) * 4, tapped=()):
        super().__init__()
        self.first, self.tapped = torch.nn.Linear(6, 6), tapped
        self.layers = torch.nn.ModuleList(
            torch.nn.Sequential(torch.nn.Linear(6, 6), torch.nn.Dropout(rate)) for rate in rates
        )

    def forward(self, x):
        states = [self.first(x)]
        for layer in self.layers:
            states.append(layer(states[-1]))
        return sum(states[n].sum() for n in (*self.tapped, -1))


def count_kinds(model):
    originals = ModuleWorkload(model, (), {"x": torch.randn(8, 6)})._repeats.originals
    return len(set(originals.values()))


def test_layers_differ_by_a_rate_only_if_it_is_zero():
    assert count_kinds(Stack((0.1, 0.2, 0.3, 0.4))) == 1
    assert count_kinds(Stack((0.0, 0.1, 0.2, 0.3))) == 2


@pytest.mark.parametrize("layer", [1, 3])
def test_layers_whose_results_are_also_read_elsewhere_are_captured_whole(layer):
    assert count_kinds(Stack(tapped=[layer])) == 0


@on_ranks
def train_by_plan(name, path):
    model = MODELS[name]()
    reference, chosen = copy.deepcopy(model), plan.load(path)[0]
    meshwright.torch.parallelize(model, plan=path)
    assert "search_gap" not in meshwright.torch.report(model).data
    index, count = chosen.locate_batch(dist.get_rank())
    optimizers = make_optimizers(model, reference)
    for batch in (make_batch(), make_batch(), make_text(8, 6, padded=True)):
        own = {key: tensor.chunk(count)[index] for key, tensor in batch.items()}
        loss = meshwright.torch.forward_backward(model, **own)
        (expected := reference(**batch).loss).backward()
        torch.testing.assert_close(loss, expected.detach(), rtol=1e-5, atol=0)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert_same_state(model, reference, tolerance=1e-4)


@pytest.mark.parametrize(
    ("name", "pins"),
    [
        ("llama", {}),
        ("llama", {"pp": 2, "tp": 2, "microbatches": 4}),
        ("llama", {"dp": 2, "cp": 2, "zero": 3, "recompute": "full"}),
        ("gpt2", {"dp": 2, "tp": 2, "zero": 1, "microbatches": 2}),
        ("deepseek", {"dp": 4, "ep": 2}),
        ("t5", {"dp": 2, "pp": 2, "microbatches": 2}),
    ],
)
def test_a_plan_file_trains_with_one_devices_losses(name, pins, tmp_path):
    plans = plan.search(MODELS[name](), kwargs=make_batch(), devices=4, pin=pins, count=1)
    assert plans[0].recipe.items() >= pins.items()
    plan.save(plans, path := tmp_path / "plans.json")
    train_by_plan(name=name, path=path)


@on_ranks
def refuse_others(path):
    with pytest.raises(
        ValueError, match=r"layers.\{1..3\}.self_attn.q_proj.weight. is only in the plan"
    ):
        meshwright.torch.parallelize(make_llama(1), plan=path)
    with pytest.raises(
        ValueError, match=r"k_proj.weight' is \[16, 32\] in the plan, and \[32, 32\] here"
    ):
        meshwright.torch.parallelize(make_llama(4, heads=(4, 4)), plan=path)
    with pytest.raises(ValueError, match="the plan is for 4 devices, and there are 2"):
        meshwright.torch.parallelize(make_llama(4), make_mesh(dp=2, tp=2)["tp"], plan=path)
    with pytest.raises(TypeError, match="a plan has its own 'shardings'"):
        meshwright.torch.parallelize(make_llama(4), plan=path, shardings={})
    with pytest.raises(ValueError, match="plan again with zero=0 pinned"):
        meshwright.torch.parallelize(make_llama(4), plan=path, zero=0)


def test_a_plan_for_something_else_is_refused(tmp_path):
    plans = plan.search(make_llama(4), kwargs=make_batch(), devices=4, pin={"dp": 4}, count=1)
    plan.save(plans, path := tmp_path / "plans.json")
    refuse_others(path=path)


@pytest.fixture
def config(tmp_path):
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 4}
    (path := tmp_path / "config.json").write_text(json.dumps({"model_type": "llama", **sizes}))
    return path


def apply_on_first_rank(model, chosen):
    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=chosen.mesh.size)
    try:
        return meshwright.torch.report(meshwright.torch.parallelize(model, plan=chosen))
    finally:
        dist.destroy_process_group()


def run_tool(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["mw-plan", *map(str, arguments)])
    main()


@pytest.mark.parametrize("pins", ["dp=8,tp=2,pp=1,zero=3", "dp=2,tp=2,pp=2,cp=2,zero=1"])
def test_a_plans_figures_are_those_of_the_model_that_runs(config, monkeypatch, pins):
    path = config.with_name("plans.json")
    sizes = "--devices=16", "--sequence=4096", "--batch=32", "--top=1"
    run_tool(monkeypatch, config.parent, *sizes, "--pin", pins, "--json", path)
    (best,), (model, _) = plan.load(path), _hugging_face.make_model(str(config), 1, 1)
    assert best.shardings["model.layers.*.mlp.up_proj.weight"].get_axes(0) == ("tp",)
    report = apply_on_first_rank(model, best)
    assert (report.simulated_step_s, report.peak_bytes) == (best.simulated_step_s, best.peak_bytes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"model_type": "llama",', "config.json: .* line 1"),
        ("{}", "has no model_type"),
        ('{"model_type": "lama"}', "'lama', which transformers does not know"),
        ('{"model_type": "llama", "hidden_size": "wide"}', "hidden_size"),
        ('{"model_type": "vit"}', "cannot make a language model"),
        ('{"model_type": "gpt2", "n_positions": 4}', "has 4 positions, so no sequence of 8"),
    ],
)
def test_a_bad_configuration(config, monkeypatch, text, message):
    config.write_text(text)
    with pytest.raises(SystemExit, match=f"mw-plan: error: .*{message}"):
        run_tool(monkeypatch, config, "--devices=8", "--sequence=8", "--batch=8")


def test_the_plans_do_not_replace_a_folders_configuration(config, monkeypatch):
    sizes = "--devices=8", "--sequence=8", "--batch=8"
    with pytest.raises(SystemExit, match="is the model, and would be lost"):
        run_tool(monkeypatch, config.parent, *sizes, "--json", config)


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({"model_type": "bert", "architectures": ["BertModel"]}, "BertForMaskedLM"),
        ({"model_type": "bert", "is_decoder": True}, "BertLMHeadModel"),
        ({"model_type": "llava"}, "LlavaForConditionalGeneration"),
        ({"model_type": "llama", "attn_implementation": "flash_attention_2"}, "LlamaForCausalLM"),
    ],
)
def test_the_model_of_a_configuration(config, settings, kind):
    config.write_text(json.dumps(settings))
    assert type(_hugging_face.make_model(str(config), 1, 8)[0]).__name__ == kind


def test_a_buffer_of_positions_is_not_taken_for_the_tokens():
    model = transformers.BertForMaskedLM(
        transformers.BertConfig(num_hidden_layers=1, num_attention_heads=4, **SIZES)
    )
    (best,) = plan.search(
        model, kwargs=make_batch(), devices=1, pin={"microbatches": 1, "recompute": "none"}
    )
    assert best.figures["tokens_per_s"] * best.simulated_step_s == pytest.approx(8 * 8)


def test_frozen_weights_leave_room_for_replicas(config):
    model, batch = _hugging_face.make_model(str(config), 8, 1024)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_("norm" in name)
    pins = {"tp": 1, "cp": 1, "zero": 0, "recompute": "none"}
    (best,) = plan.search(model, kwargs=batch, devices=2, pin=pins, memory_limit=8e9, count=1)
    assert best.recipe["dp"] == 2


def test_a_plan_with_a_mask_needs_no_example():
    model, batch = make_llama(1), make_batch() | {"attention_mask": torch.ones(8, 8).long()}
    pins = {"dp": 2, "zero": 3, "microbatches": 1, "recompute": "none"}
    (best,) = plan.search(model, kwargs=batch, devices=2, pin=pins)
    assert apply_on_first_rank(model, best).simulated_step_s == best.simulated_step_s


def test_a_model_that_takes_more_than_tensors_needs_an_example():
    class Scaled(Stack):
        def forward(self, x, scale):
            return scale * super().forward(x)

    (best,) = plan.search(Scaled(), (torch.randn(8, 6), 2), devices=1, count=1)
    with pytest.raises(TypeError, match=r"'scale'.*pass an example batch"):
        apply_on_first_rank(Scaled(), best)


def test_a_pinned_recipe_moves_no_tokens_to_spare_its_weights(config):
    model, batch = _hugging_face.make_model(str(config), 16, 1024)
    pins = {"dp": 4, "tp": 2, "zero": 1, "microbatches": 4}
    (best,) = plan.search(model, kwargs=batch, devices=8, pin=pins, count=1)
    report = apply_on_first_rank(model, best)
    # The first layer also takes what the embedding gives.
    in_layers = [each for each in report.collectives if "layers.1." in each["location"]]
    assert {each["count"] for each in in_layers if "dp" in each["axes"]} == {1}
    assert {each["count"] for each in in_layers if each["axes"] == '{"tp"}'} >= {4}
