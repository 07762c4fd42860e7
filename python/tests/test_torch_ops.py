"""Single ops: a seeded part of OpInfo, custom ops, and higher-order ops."""

import copy
import random

import pytest

import meshwright as mw
from meshwright import P

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
from torch import Tensor, nn
from torch.nn.attention.flex_attention import flex_attention

import meshwright.torch
import torch_ops

X = torch.randn(5, 6, generator=torch.manual_seed(0))


# Those that have gone wrong before, and a seeded part of the rest.
NAMES = {"masked_select", "nn.functional.ctc_loss", "repeat", "t", "tensor_split"}
NAMES.update(random.Random(0).sample(sorted(torch_ops.OPS), 60))


@pytest.mark.parametrize("name", sorted(NAMES))
def test_opinfo(name):
    outcomes = torch_ops.run_op(name, cases=2, seed=0)
    if not outcomes:
        pytest.skip("no sample has a dimension to split")
    worst = torch_ops.get_worst(outcomes)
    assert worst.verdict in ("whole", "split", "unchecked"), worst


class Layer(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 6, generator=torch.manual_seed(1)))
        self.register_buffer("total", torch.zeros(4))
        self.body = body

    def forward(self, x):
        return self.body(self, x)


def get_loss(output):
    return output.sin().sum()


def shard(module, **specs):
    specs = {"x": P("dp")} | specs
    return mw.torch.compile(module, [X], mesh=mw.Mesh(dp=2, tp=2), shardings=specs, grad=get_loss)


def compare(module, sharded, x=X):
    reference = copy.deepcopy(module)
    expected = reference(x)
    get_loss(expected).backward()
    output, gradients = sharded(x)
    torch.testing.assert_close(output, expected)
    torch.testing.assert_close(gradients, {n: p.grad for n, p in reference.named_parameters()})
    torch.testing.assert_close(module.state_dict(), reference.state_dict())


def define_projection(name):
    @torch.library.custom_op(f"tests::{name}", mutates_args=())
    def project(x: Tensor, weight: Tensor, scale: float) -> Tensor:
        return x @ weight.T * scale

    def save(ctx, inputs, output):
        ctx.save_for_backward(*inputs[:2])
        ctx.scale = inputs[2]

    def backward(ctx, gradient):
        x, weight = ctx.saved_tensors
        return project(gradient, weight.T, ctx.scale), project(gradient.T, x.T, ctx.scale), None

    project.register_fake(lambda x, weight, scale: x.new_empty(len(x), len(weight)))
    project.register_autograd(backward, setup_context=save)
    return project


def add_factors(rule, x, weight, scale):
    rule.add(x[0], rule.result[0])
    rule.add(weight[0], rule.result[1])
    rule.add(x[1], weight[1], kind="reduced")


@pytest.mark.parametrize(("name", "rule"), [("equation", "...i,oi->...o"), ("filled", add_factors)])
def test_a_registered_rule_splits_a_custom_op(name, rule):
    project = define_projection(name)
    mw.torch.register_rule(project, rule, contraction=True)
    module = Layer(lambda self, x: project(x, self.weight, 0.5))
    sharded = shard(module, x=P("dp", "tp"), weight=P(None, "tp"))
    compare(module, sharded)
    assert "mw.all_gather" not in sharded.program.ir()
    # The result and the weight's gradient, for the larger block of the five rows.
    assert sharded.report.matmul_flops == 2 * (2 * 3 * 4 * 3)


def test_a_rule_that_does_not_fit_is_an_error_at_the_call():
    project = define_projection("misfit")
    mw.torch.register_rule(torch.ops.tests.misfit, "ab,bc->ac")
    with pytest.raises(mw.CompileError, match=r"test_torch_ops\.py.*rule of 'tests\.misfit"):
        shard(Layer(lambda self, x: project(x, self.weight, 1.0)))
    with pytest.raises(TypeError, match=r"op must be from torch\.ops"):
        mw.torch.register_rule(torch.matmul, "ab,bc->ac")


def test_an_op_without_a_rule_runs_whole_and_names_its_module():
    project = define_projection("unknown")
    module = Layer(lambda self, x: self.blocks[0](x))
    module.blocks = nn.ModuleList([Layer(lambda self, x: project(x, self.weight, 2.0))])
    with pytest.warns(mw.MeshwrightWarning, match=r"'tests\.unknown' has no .* in blocks\.0"):
        sharded = shard(module)
    compare(module, sharded)


@torch.library.custom_op("tests::accumulate", mutates_args=["total"])
def accumulate(total: Tensor, rows: Tensor) -> None:
    total += rows.sum(0)


@torch.library.custom_op("tests::double", mutates_args=["x"])
def double(x: Tensor) -> Tensor:
    return x.mul_(2).sum(1)


double.register_fake(lambda x: x.new_empty(len(x)))


def test_custom_ops_that_write():
    def body(self, x):
        y = x @ self.weight.T
        accumulate(self.total, y.detach())
        copied = x.clone()
        return y * double(copied[:, 1:])[:, None] + copied[:, :4] + self.total

    mw.torch.register_rule(accumulate, "c,rc->c", whole="r")
    mw.torch.register_rule(double, "rc->r,rc", whole="c")
    module = Layer(body)
    sharded = shard(module, weight=P("tp"))
    for _ in range(2):
        compare(module, sharded)


def test_control_flow_follows_the_inputs():
    def body(self, x):
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, [x @ self.weight.T])
        grow = lambda n, x: (n + 1, x * 2)  # noqa: E731
        count, _ = torch.while_loop(lambda n, x: x.abs().max() < 9, grow, (torch.tensor(1), x))
        return y * count

    def in_python(self, x):
        y, count = x @ self.weight.T, 1
        while x.abs().max() * 2 ** (count - 1) < 9:
            count += 1
        return (y.sin() if x.sum() > 0 else y.cos()) * count

    sharded = shard(Layer(body))
    for x in (X, -X, X * 4):
        compare(Layer(in_python), sharded, x)


def test_lists_from_tensors_and_tensors_from_lists():
    def body(self, x):
        signs = (x[:2, :2] > 0).long()
        signs += 1
        listed = torch.tensor([[x.max()], [signs[0, 0]], [2]])
        return self.to(x.dtype).weight * sum(map(sum, signs.tolist())) + listed.sum(0)

    module = Layer(body)
    sharded = shard(module)
    for x in (X, X.abs()):
        compare(module, sharded, x)


def test_a_compiled_function_is_captured_as_it_is_written():
    function = torch.compile(lambda x, weight: (x @ weight.T).tanh(), backend="eager")
    module = Layer(lambda self, x: function(x, self.weight))
    compare(module, shard(module))


@torch.library.custom_op("tests::shapeless", mutates_args=())
def shapeless(x: Tensor) -> Tensor:
    return x.clone()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda self, x: torch.cond(self.weight.sum() > 0, torch.sin, torch.cos, [x]), "weights"),
        (lambda self, x: flex_attention(*[x.view(1, 1, 5, 6)] * 3), "op 'flex_attention'"),
        (lambda self, x: accumulate(x[0], x) or x, "changes 'x' in place"),
        (lambda self, x: shapeless(x), "register_fake"),
        (lambda self, x: x @ self.weight, "reduction dim"),
    ],
    ids=["cond", "flex_attention", "input", "shapeless", "shapes"],
)
@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_what_cannot_be_captured_is_an_error_with_its_line_and_no_log(body, message, capfd):
    with pytest.raises(mw.CompileError, match=message) as error:
        shard(Layer(body))
    location = error.value.diagnostics[0].location
    assert (location.file, location.line) == (__file__, body.__code__.co_firstlineno)
    assert capfd.readouterr() == ("", "")
