"""Small models of Hugging Face's `transformers`, with random weights.

An op without a sharding rule would warn, which fails a test.
"""

import functools

import pytest

import meshwright as mw
from meshwright import P

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")
transformers = pytest.importorskip("transformers")

import torch  # noqa: E402

import meshwright.torch  # noqa: E402

MESH = mw.Mesh(dp=2, tp=2)
BATCH, LENGTH, WIDTH, VOCABULARY = 4, 8, 32, 51
COMMON = {"vocab_size": VOCABULARY, "use_cache": False, "bos_token_id": 0, "eos_token_id": 0}
TOKENS = {"input_ids": P("dp"), "labels": P("dp")}


def make_gpt2(layers):
    config = transformers.GPT2Config(n_layer=layers, n_embd=WIDTH, n_head=4, **COMMON)
    shardings = {
        "*.c_attn.weight": P(None, "tp"),
        "*.c_fc.weight": P(None, "tp"),
        "*.c_proj.weight": P("tp"),
        "*.wte.weight": P("tp"),
    }
    plan = {"shardings": shardings | TOKENS, "chunks": {"*.c_attn.*": (-1, 3)}}
    return transformers.GPT2LMHeadModel(config), plan


def make_llama(layers):
    config = transformers.LlamaConfig(
        num_hidden_layers=layers,
        hidden_size=WIDTH,
        intermediate_size=96,
        num_attention_heads=4,
        num_key_value_heads=2,
        **COMMON,
    )
    rows = dict.fromkeys(["*.o_proj.weight", "*.down_proj.weight"], P(None, "tp"))
    columns = dict.fromkeys(["*_proj.weight", "*embed_tokens.weight", "lm_head.weight"], P("tp"))
    return transformers.LlamaForCausalLM(config), {"shardings": rows | columns | TOKENS}


def make_tokens():
    ids = torch.randint(VOCABULARY, (BATCH, LENGTH), generator=torch.manual_seed(0))
    return {"input_ids": ids, "labels": ids}


def shard(model, inputs, grad=True, **plan):
    return mw.torch.compile(model.eval(), (), inputs, mesh=MESH, grad=grad, **plan)


@functools.cache
def shard_decoder(make, layers, grad):
    tokens = make_tokens()
    model, plan = make(layers)
    return model, shard(model, tokens, grad, **plan)


def compare(model, sharded, inputs):
    output, gradients = sharded(**inputs)
    expected = model(**inputs)
    expected.loss.backward()
    torch.testing.assert_close(output.loss, expected.loss, rtol=0, atol=1e-4)
    torch.testing.assert_close(output.logits, expected.logits, rtol=0, atol=1e-4)
    for name, param in model.named_parameters():
        # The floor is for the keys' bias, whose gradient is zero but for rounding.
        limit = 1e-4 * param.grad.abs().max() + 1e-9
        assert (gradients[name] - param.grad).abs().max() <= limit, name
    assert all(".py:" in entry["location"] for entry in sharded.report.collectives)


@pytest.mark.parametrize("make", [make_gpt2, make_llama])
def test_decoder(make):
    compare(*shard_decoder(make, 2, True), make_tokens())


@pytest.mark.parametrize("make", [make_gpt2, make_llama])
@pytest.mark.parametrize("grad", [False, True])
def test_a_block_sends_no_more_over_tp_than_megatrons(make, grad):
    def count(layers):
        collectives = shard_decoder(make, layers, grad)[1].report.collectives
        return sum(entry["bytes"] for entry in collectives if "tp" in entry["axes"])

    # Between two devices, an all-reduce sends as much as the tensor holds.
    all_reduce = BATCH // 2 * LENGTH * WIDTH * 4
    assert 0 < count(2) - count(1) <= 2 * all_reduce * (2 if grad else 1)


def test_so_does_a_block_of_llama_8b_on_eight_devices():
    config = transformers.LlamaConfig(
        num_hidden_layers=1, num_key_value_heads=8, intermediate_size=14336, **COMMON
    )
    with torch.device("meta"):
        model = transformers.LlamaModel(config)
        inputs = {"input_ids": torch.zeros(2, 2048, dtype=torch.long)}
    plan = {k: v for k, v in make_llama(1)[1]["shardings"].items() if "_proj" in k}
    sharded = mw.torch.compile(
        model,
        (),
        inputs,
        mesh=mw.Mesh(tp=8),
        shardings=plan | {"*": P()},
        grad=lambda output: output.last_hidden_state.square().sum(),
    )
    all_reduce = 2 * (2 * 2048 * config.hidden_size * 4) * 7 / 8
    assert 0 < sharded.report.bytes_sent <= 4 * all_reduce


def test_bert_with_padding():
    tokens = make_tokens()
    config = transformers.BertConfig(
        num_hidden_layers=1,
        hidden_size=WIDTH,
        intermediate_size=64,
        num_attention_heads=4,
        vocab_size=VOCABULARY,
    )
    mask = (torch.arange(LENGTH) < torch.tensor([[8], [5], [2], [7]])).long()
    inputs = tokens | {"attention_mask": mask, "labels": tokens["labels"].where(mask == 1, -100)}
    shardings = {
        "*.self.*.weight": P("tp"),
        "*.intermediate.dense.weight": P("tp"),
        "*.output.dense.weight": P(None, "tp"),
        "*.word_embeddings.weight": P("tp"),
    }
    model = transformers.BertForMaskedLM(config)
    compare(model, shard(model, inputs, shardings=shardings | TOKENS), inputs)


def test_resnet_sends_only_its_gradients_under_data_parallelism():
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], num_labels=5
    )
    model = transformers.ResNetForImageClassification(config)
    inputs = {"pixel_values": torch.randn(BATCH, 3, 32, 32), "labels": torch.randint(5, (BATCH,))}
    shardings = {"pixel_values": P("dp"), "labels": P("dp"), "*": P()}
    sharded = shard(model, inputs, shardings=shardings)
    compare(model, sharded, inputs)
    # The loss and the number of labels are two more floats.
    assert sharded.report.bytes_sent <= 4 * (model.num_parameters() + 2)
