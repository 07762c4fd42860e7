"""Small models of Hugging Face's `transformers`, with random weights.

An op without a sharding rule would warn, which fails a test.
"""

import pytest

import meshwright as mw
from meshwright import P

pytest.importorskip("torch_mlir", reason="needs PyTorch; run scripts/test frameworks")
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


def compare(model, inputs, plan):
    sharded = mw.torch.compile(model.eval(), (), inputs, mesh=MESH, grad=True, **plan)
    output, gradients = sharded(**inputs)
    expected = model(**inputs)
    expected.loss.backward()
    torch.testing.assert_close(output.loss, expected.loss, rtol=0, atol=1e-4)
    torch.testing.assert_close(output.logits, expected.logits, rtol=0, atol=1e-4)
    for name, param in model.named_parameters():
        # The floor is for the keys' bias, whose gradient is zero but for rounding.
        limit = 1e-4 * param.grad.abs().max() + 1e-9
        assert (gradients[name] - param.grad).abs().max() <= limit, name
    return sharded


@pytest.fixture
def tokens():
    torch.manual_seed(0)
    ids = torch.randint(VOCABULARY, (BATCH, LENGTH))
    return {"input_ids": ids, "labels": ids}


@pytest.mark.parametrize("make", [make_gpt2, make_llama])
def test_decoder(make, tokens):
    model, plan = make(2)
    compare(model, tokens, plan)


@pytest.mark.parametrize("make", [make_gpt2, make_llama])
@pytest.mark.parametrize("grad", [False, True])
def test_a_block_sends_no_more_over_tp_than_megatrons(make, grad, tokens):
    def count(layers):
        model, plan = make(layers)
        report = mw.torch.compile(model.eval(), (), tokens, mesh=MESH, grad=grad, **plan).report
        return sum(entry["bytes"] for entry in report.collectives if "tp" in entry["axes"])

    # Between two devices, an all-reduce sends as much as the tensor holds.
    all_reduce = BATCH // 2 * LENGTH * WIDTH * 4
    assert 0 < count(2) - count(1) <= 2 * all_reduce * (2 if grad else 1)


def test_bert_with_padding(tokens):
    config = transformers.BertConfig(
        num_hidden_layers=2,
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
    compare(transformers.BertForMaskedLM(config), inputs, {"shardings": shardings | TOKENS})


def test_resnet_sends_only_its_gradients_under_data_parallelism():
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], num_labels=5
    )
    model = transformers.ResNetForImageClassification(config)
    inputs = {"pixel_values": torch.randn(BATCH, 3, 32, 32), "labels": torch.randint(5, (BATCH,))}
    shardings = {"pixel_values": P("dp"), "labels": P("dp"), "*": P()}
    report = compare(model, inputs, {"shardings": shardings}).report
    # The loss and the number of labels are two more floats.
    assert report.bytes_sent <= 4 * (model.num_parameters() + 2)
