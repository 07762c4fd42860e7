"""Models on the meta device: initialised or loaded shard by shard, and saved again."""

import copy
import gc
import json

import pytest

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
import torch.distributed as dist
import transformers
from ranks import assert_same_state, join, make_mesh, on_ranks, take_own
from torch import nn

import meshwright.torch
from meshwright import P, RunError
from meshwright.torch import _hugging_face

SIZES = {"vocab_size": 61, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
CONFIGS = {
    # A tied weight, and initialisers that write their parts' weights a second time.
    "gpt2": {},
    # A buffer that no file has.
    "llama": {"intermediate_size": 24},
    # transformers joins the experts that a folder has apart.
    "mixtral": {"intermediate_size": 24, "num_key_value_heads": 2, "num_local_experts": 4},
}
IDS = torch.arange(32).view(4, 8)


def make_model(family, device="cpu", **settings):
    config = transformers.AutoConfig.for_model(family, **SIZES | CONFIGS[family] | settings)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config).eval()


def shard(model, mesh, x=IDS, **options):
    specs = {
        name: P(*mesh.mesh_dim_names[::-1][: parameter.dim()])
        for name, parameter in model.named_parameters()
    }
    own = [take_own(x, mesh)]
    return meshwright.torch.parallelize(model, mesh, own, shardings=specs, auto=False, **options)


def assert_same_logits(model, reference, mesh):
    with torch.no_grad():
        actual, expected = model(take_own(IDS, mesh)).logits, reference(IDS).logits
    torch.testing.assert_close(actual, take_own(expected, mesh))


@pytest.mark.parametrize("family", CONFIGS)
@on_ranks
def test_a_folder_is_loaded_and_saved(family, tmp_path):
    reference, mesh = make_model(family), make_mesh(dp=2, tp=2)
    reference.save_pretrained(tmp_path / "in", max_shard_size=4000)
    dist.barrier()
    model = shard(make_model(family, "meta"), mesh, pretrained=tmp_path / "in")
    assert_same_state(model, reference, tolerance=0)
    assert_same_logits(model, reference, mesh)

    # The second save must leave nothing of the first.
    for size, files in ((1, 4), (2 << 30, 1)):
        _hugging_face._FILE_BYTES = size
        meshwright.torch.save_pretrained(model, tmp_path / "out")
        saved = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out")
        assert_same_state(saved, reference, tolerance=0)
        assert len(list(tmp_path.glob("out/*.safetensors"))) == files
        if files > 1:
            old, new = (json.loads(p.read_text()) for p in tmp_path.glob("*/*.index.json"))
            assert old["weight_map"].keys() == new["weight_map"].keys()
        dist.barrier()


@on_ranks
def test_a_folder_that_does_not_fit_is_refused(tmp_path):
    mesh = make_mesh(dp=4)
    make_model("llama").save_pretrained(tmp_path)
    dist.barrier()
    with pytest.raises(FileNotFoundError, match="is not a folder with"):
        shard(make_model("llama", "meta"), mesh, pretrained=tmp_path / "typo")
    with pytest.raises(ValueError, match=r"lacks 9 .* such as 'model.layers.2.self_attn"):
        shard(make_model("llama", "meta", num_hidden_layers=3), mesh, pretrained=tmp_path)
    with pytest.raises(ValueError, match=r"has the shape \(61, 16\) .* \(64, 16\) in the model"):
        shard(make_model("llama", "meta", vocab_size=64), mesh, pretrained=tmp_path)
    model = shard(make_model("llama", "meta"), mesh, pretrained=tmp_path)
    with pytest.raises((FileExistsError, RunError), match="config"):
        meshwright.torch.save_pretrained(model, tmp_path / "config.json")


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@on_ranks
def test_initial_weights_follow_the_seed_and_not_the_mesh(family):
    reference, models = make_model(family), []
    for seed, mesh in ((1, make_mesh(dp=4)), (2, make_mesh(dp=4)), (2, make_mesh(dp=2, tp=2))):
        torch.manual_seed(seed)
        model = shard(make_model(family, "meta"), mesh)
        models.append({name: join(tensor) for name, tensor in model.state_dict().items()})
    torch.testing.assert_close(models[1], models[2], rtol=0, atol=0)
    for name, expected in reference.state_dict().items():
        if expected.std() == 0:
            assert torch.equal(models[0][name], expected)
        else:
            assert not torch.equal(models[0][name], models[1][name])
            assert 0.8 < models[0][name].std() / expected.std() < 1.2
    reference.load_state_dict(models[2])
    assert_same_logits(model, reference, mesh)


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(32, 32) for _ in range(8)), nn.BatchNorm1d(32))
        self.gain = nn.Parameter(torch.empty(32))

    def reset_parameters(self):
        for layer in self.layers[:-1]:
            nn.init.trunc_normal_(layer.weight, a=-1, b=1)
            layer.weight.data[0].zero_()
        self.gain.data = self.layers[0].weight.norm(dim=1)

    def forward(self, x):
        return self.layers(x) * self.gain


@on_ranks
def test_any_initialiser_runs_on_few_whole_tensors():
    with torch.device("meta"):
        model = Tower()
    model.layers[1] = nn.Linear(32, 32)
    kept, counts = model.layers[1].weight.detach().clone(), []

    def reset_parameters():
        before = count_whole()
        Tower.reset_parameters(model)
        counts.append(count_whole() - before)

    def count_whole():
        tensors = (t for t in gc.get_objects() if type(t) is torch.Tensor)
        return sum(t.shape == (32, 32) and not t.is_meta for t in tensors)

    model.reset_parameters = reset_parameters
    shard(model, make_mesh(dp=4), torch.ones(8, 32))
    state = {name: join(tensor) for name, tensor in model.state_dict().items()}
    assert counts[0] <= 1
    weight = state["layers.0.weight"]
    assert not weight[0].any() and 0.9 < weight.abs().max() <= 1
    torch.testing.assert_close(state["gain"], weight.norm(dim=1))
    assert torch.equal(state["layers.1.weight"], kept)
    assert torch.equal(state["layers.8.running_var"], torch.ones(32))


@on_ranks
def test_a_weight_that_nothing_initialises_is_refused():
    with torch.device("meta"):
        model = Tower()
    model.reset_parameters = lambda: None
    with pytest.raises(ValueError, match="'gain' is on the meta device, and nothing initialises"):
        shard(model, make_mesh(dp=4), torch.ones(8, 32))


@on_ranks
def test_a_mesh_whose_ranks_are_out_of_order(tmp_path):
    mesh = dist.device_mesh.DeviceMesh("cpu", [[3, 0], [1, 2]], mesh_dim_names=("dp", "tp"))
    reference = make_model("llama")
    model = shard(copy.deepcopy(reference), mesh, IDS[:2].repeat(2, 1))
    assert_same_state(model, reference, tolerance=0)
    meshwright.torch.save_pretrained(model, tmp_path)
    saved = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert_same_state(saved, reference, tolerance=0)
