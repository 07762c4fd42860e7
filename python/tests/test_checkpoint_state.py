"""nanotron's optimizer and scheduler state, resharded, is what its ranks would have written."""

import itertools
import json
import os
import re
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from checkpoints import WEIGHTS, get_values, write_weights

import meshwright as mw
from meshwright import checkpoint
from meshwright.checkpoint.__main__ import main

torch = pytest.importorskip("torch")

SHARED = Path(os.environ.get("MESHWRIGHT_SHARED", Path(__file__).parents[3] / "shared"))
SAMPLES = SHARED / "conformance/nanotron_checkpoint"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="no shared data")


def get_parameters(pp, stage, tp, rank):
    """A rank's shards. The head is tied to the embedding, and tp rank 0 has the biases."""
    names = list(WEIGHTS)
    if pp == 2:
        names = names[:4] if stage == 0 else names[4:] + names[:1]
    shards = {}
    for name in names:
        _, dim, chunks = WEIGHTS[name]
        values = torch.from_numpy(get_values(name))
        if dim is not None:
            parts = values.split(chunks) if chunks else [values]
            shards[name] = torch.cat([part.chunk(tp, dim)[rank] for part in parts], dim)
        elif rank == 0 or not name.endswith("bias"):
            shards[name] = values
    return shards


def train(shards, names, shares_groups):
    """The states after a step whose gradient is the weight. Each group has a rate of its own."""
    members = {list(WEIGHTS).index(name): [name] for name in names}
    if shares_groups:
        members = {i: [n for n in names if ("norm" in n) == bool(i)] for i in range(2)}
    parameters = {name: torch.nn.Parameter(shard.clone()) for name, shard in shards.items()}
    optimizer = torch.optim.AdamW(
        [
            {"params": [parameters[name] for name in group if name in shards], "lr": number + 1.0}
            for number, group in members.items()
        ],
        betas=(0.5, 0.75),
    )
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 0.5**step)
    for name, parameter in parameters.items():
        parameter.grad = shards[name].clone()
    optimizer.step()
    scheduler.step()
    order = [name for group in members.values() for name in group if name in shards]
    state = optimizer.state_dict()
    state["names"] = dict(enumerate(order))
    state["gradient_accumulator"] = {name: -shards[name] for name in order}
    return {"optimizer": state, "lr_scheduler": scheduler.state_dict()}


def write_checkpoint(path, tp=2, pp=1, dp=1, zero=False, shares_groups=False, dp_schedulers=False):
    write_weights(path, tp=tp, pp=pp, dp=dp)
    offsets, shapes = {}, {}
    for stage, rank, part in itertools.product(range(pp), range(tp), range(dp if zero else 1)):
        shards = get_parameters(pp, stage, tp, rank)
        names = list(shards)
        for name in names if zero else []:
            shape = shards[name].shape
            held = np.array_split(np.arange(shape.numel()), dp)[part]
            shards[name] = shards[name].flatten()[held]
            if held.size == 0:
                del shards[name]
            elif rank == 0:
                shapes[name] = list(map(str, shape))
                offsets.setdefault(name, {})[str(part)] = [str(held[0]), str(held[-1] + 1)]
        for kind, state in train(shards, names, shares_groups).items():
            # The dp ranks of nanotron's trainer all write the same scheduler's file.
            has_dp = zero and (kind == "optimizer" or dp_schedulers)
            infix = f"_dp-{part}-of-{dp}" if has_dp else ""
            (path / kind).mkdir(exist_ok=True)
            ranks = f"pp-{stage}-of-{pp}{infix}_tp-{rank}-of-{tp}_exp-0-of-1"
            torch.save(state, path / kind / f"{kind}_{ranks}.pt")
    sizes = {"tp_size": tp, "dp_size": dp, "pp_size": pp, "expert_parallel_size": 1}
    ranges = {"param_name_to_dp_rank_offsets": offsets, "orig_param_shapes": shapes}
    config = {
        "type": "ZeroDistributedOptimizer" if zero else "NamedOptimizer",
        "parallelism": {key: str(size) for key, size in sizes.items()},
        "configs": ranges if zero else {},
    }
    (path / "optimizer/optimizer_config.json").write_text(json.dumps(config))
    return path


def to_plain(value):
    if isinstance(value, torch.Tensor):
        return value.dtype, value.shape, value.numpy().tobytes()
    return {key: to_plain(each) for key, each in value.items()} if type(value) is dict else value


def read_state(path):
    return {
        name: json.loads((path / name).read_text())
        if name.endswith(".json")
        else to_plain(torch.load(path / name, weights_only=True))
        for name in checkpoint.inspect(path).torch_files
    }


@pytest.mark.parametrize(
    "style", [{}, {"zero": True}, {"zero": True, "shares_groups": True}], ids=str
)
@pytest.mark.parametrize(
    ("old", "new"),
    [((2, 1, 2), (4, 1, 5)), ((1, 1, 1), (2, 2, 2)), ((4, 2, 5), (1, 1, 1))],
    ids=str,
)
def test_state_is_what_the_new_ranks_would_write(tmp_path, old, new, style):
    tp, pp, dp = new
    checkpoint.reshard(
        write_checkpoint(tmp_path / "old", *old, **style), tmp_path / "new", tp=tp, pp=pp, dp=dp
    )
    expected = write_checkpoint(tmp_path / "expected", *new, **style)
    assert read_state(tmp_path / "new") == read_state(expected)


def test_a_scheduler_for_each_dp_rank_becomes_the_trainers(tmp_path):
    old = write_checkpoint(tmp_path / "old", dp=2, zero=True, dp_schedulers=True)
    checkpoint.reshard(old, tmp_path / "new", dp=3)
    expected = write_checkpoint(tmp_path / "expected", dp=3, zero=True)
    assert read_state(tmp_path / "new") == read_state(expected)


def test_the_configuration_may_be_edited_on_windows(tmp_path):
    checkpoint.reshard(write_checkpoint(tmp_path / "old", zero=True), tmp_path / "new", dp=2)
    config = tmp_path / "new/optimizer/optimizer_config.json"
    config.write_text("// Two ranks.\r\n" + config.read_text(), encoding="utf-16")
    checkpoint.reshard(tmp_path / "new", tmp_path / "back", dp=1)
    assert read_state(tmp_path / "back") == read_state(tmp_path / "old")


def test_each_parameter_counts_its_own_steps(tmp_path):
    checkpoint.reshard(write_checkpoint(tmp_path / "old"), tmp_path / "new", tp=1)
    [path] = (tmp_path / "new").glob("optimizer/*.pt")
    steps = [state["step"] for state in torch.load(path)["state"].values()]
    assert len({step.data_ptr() for step in steps}) == len(WEIGHTS)


def edit_second_rank(path, change, kind="optimizer"):
    [file] = path.glob(f"{kind}/*tp-1-of-2*")
    content = torch.load(file)
    change(content)
    torch.save(content, file)
    return file


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.update(extra=Fraction(1)), "does not load this safely"),
        (lambda c: c.update(residual=[torch.ones(2)]), "differ in 'residual'"),
        (lambda c: c.pop("names"), "not the state of a nanotron optimizer"),
        (lambda c: c["state"][0].update(exp_avg=torch.ones(4)), r"exp_avg in the shape \[4\]"),
        (lambda c: c["state"][0].update(exp_avg=torch.ones(4, 3).half()), "as torch.float16"),
        (lambda c: c["state"][0]["step"].add_(1), "differ in step"),
        (lambda c: c["state"][0].pop("exp_avg"), "tensor 'token_embedding.weight'"),
    ],
)
def test_bad_state_leaves_the_old_checkpoint(tmp_path, change, message):
    path = write_checkpoint(tmp_path / "old")
    file = edit_second_rank(path, change)
    before = {each: each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()}
    with pytest.raises(mw.CheckpointError, match=message) as error:
        checkpoint.reshard(path, path, tp=4, overwrite=True)
    assert str(file) in str(error.value)
    assert before == {each: each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()}


def test_a_stage_does_not_take_the_rate_of_another(tmp_path):
    path = write_checkpoint(tmp_path / "old", tp=1, pp=2, shares_groups=True)
    [file] = path.glob("optimizer/*pp-1-of-2*")
    content = torch.load(file)
    content["param_groups"][0]["lr"] /= 10
    torch.save(content, file)
    with pytest.raises(mw.CheckpointError, match="have different parameter groups"):
        checkpoint.reshard(path, tmp_path / "new", pp=1)


def test_a_scalar_parameter_stays_flat_under_zero(tmp_path, monkeypatch):
    monkeypatch.setitem(WEIGHTS, "temperature", ((), None, None))
    checkpoint.reshard(write_checkpoint(tmp_path / "old", zero=True), tmp_path / "new", dp=2)
    expected = write_checkpoint(tmp_path / "expected", dp=2, zero=True)
    assert read_state(tmp_path / "new") == read_state(expected)


def test_missing_and_truncated_files(tmp_path):
    path = write_checkpoint(tmp_path / "old")
    [file] = path.glob("optimizer/*tp-1-of-2*")
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(mw.ToolError, match=f"{file}: the file is truncated"):
        checkpoint.reshard(path, tmp_path / "new", tp=4)
    file.unlink()
    with pytest.raises(mw.ToolError, match=f"{file}: the file is missing"):
        checkpoint.verify(path)


def test_resharded_state_has_checksums(tmp_path):
    path = tmp_path / "new"
    checkpoint.reshard(write_checkpoint(tmp_path / "old"), path)
    checkpoint.verify(path)
    file = edit_second_rank(path, lambda content: content["state"][0]["exp_avg"].add_(1))
    with pytest.raises(mw.ToolError, match=f"{file}: does not match its checksum"):
        checkpoint.verify(path)
    with pytest.raises(mw.ToolError, match=f"{file}: does not match its checksum"):
        checkpoint.reshard(path, tmp_path / "wide", tp=4)
    checkpoint.verify(path, weights_only=True)
    checkpoint.reshard(path, tmp_path / "wide", tp=4, salvage=True)
    checkpoint.verify(tmp_path / "wide")


@pytest.mark.parametrize(
    ("kind", "change", "what"),
    [
        ("optimizer", lambda c: c["gradient_accumulator"]["norm.weight"].add_(1), "the gradient_"),
        ("optimizer", lambda c: c["param_groups"][0].update(lr=9.0), "the settings of 'token_"),
        ("lr_scheduler", lambda c: c.update(last_epoch=9), "last_epoch"),
        ("lr_scheduler", lambda c: c["base_lrs"].reverse(), "the schedule of 'token_"),
    ],
)
def test_a_replica_that_differs_is_not_dropped_unasked(tmp_path, kind, change, what):
    path = write_checkpoint(tmp_path / "old")
    file = edit_second_rank(path, change, kind)
    before = read_state(path)
    with pytest.raises(mw.CheckpointError, match=f"{file} and its replica .* differ in {what}"):
        checkpoint.reshard(path, path, tp=1, overwrite=True)
    assert read_state(path) == before
    checkpoint.reshard(path, path, tp=1, overwrite=True, keep_first_replica=True)
    assert read_state(path) == read_state(write_checkpoint(tmp_path / "expected", tp=1))


def test_the_command_keeps_the_first_replica(tmp_path, monkeypatch):
    path = write_checkpoint(tmp_path / "old")
    edit_second_rank(path, lambda content: content["gradient_accumulator"]["norm.weight"].add_(1))
    arguments = ["", "reshard", str(path), "-o", str(tmp_path / "new"), "--tp=1"]
    monkeypatch.setattr(sys, "argv", arguments)
    with pytest.raises(SystemExit, match="--keep-first-replica"):
        main()
    arguments.append("--keep-first-replica")
    main()
    assert checkpoint.inspect(tmp_path / "new").tp == 1


@needs_samples
@pytest.mark.parametrize("name", ["tp2", "tp2_dp2_zero1", "tp2_ep2_v1_4"])
def test_nanotron_moments_survive(tmp_path, name):
    expected = pytest.importorskip("safetensors.torch").load_file(
        SAMPLES / "expected_optimizer.safetensors"
    )
    sample = checkpoint.inspect(SAMPLES / name)
    checkpoint.reshard(sample.path, tmp_path / "wide", tp=4, dp=3, pp=2)
    checkpoint.reshard(tmp_path / "wide", tmp_path / "one", tp=1, dp=1, pp=1, ep=1)
    [path] = (tmp_path / "one").glob("optimizer/*.pt")
    content = torch.load(path, weights_only=True)
    moments = {
        f"{name}.{key}": content["state"][index][key].flatten()
        for index, name in content["names"].items()
        for key in ("exp_avg", "exp_avg_sq")
        if "experts" not in name
    }
    assert to_plain(moments) == to_plain({key: each.flatten() for key, each in expected.items()})

    checkpoint.reshard(tmp_path / "one", tmp_path / "back", tp=2, dp=sample.dp, ep=sample.ep)
    assert read_state(tmp_path / "back") == {
        re.sub(r"_dp-\d+-of-\d+", "", name) if "lr_scheduler" in name else name: content
        for name, content in read_state(sample.path).items()
    }
