import copy
import inspect

import pytest

import meshwright as mw
from meshwright import P

pytest.importorskip("torch", reason="needs PyTorch; run scripts/test frameworks")

import torch
from torch import nn

import meshwright.torch

MESH = mw.Mesh(dp=2, tp=2)
CONSTANT = torch.ones(6)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class Function(nn.Module):
    """Applies `body` to an input that is scaled by a parameter."""

    def __init__(self, body):
        super().__init__()
        self.scale = nn.Parameter(torch.randn(6))
        self.body = body

    def forward(self, x, *rest):
        return self.body(x * self.scale, *rest)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(7, 4)
        self.head = nn.Linear(4, 7, bias=False)
        self.head.weight = self.embed.weight
        self.register_buffer("shift", torch.randn(4), persistent=False)
        self.plain = torch.randn(7)

    def forward(self, ids, *, scale=1.0):
        hidden = self.embed(ids) + self.shift
        return {"logits": self.head(hidden) * scale + self.plain, "extra": None}


def compare(module, *args, shardings, loss=lambda out: out.sin().sum(), **tolerances):
    sharded = mw.torch.compile(module, args, mesh=MESH, shardings=shardings, grad=loss)
    reference = copy.deepcopy(module)
    output, gradients = sharded(*args)
    expected = reference(*args)
    loss(expected).backward()
    torch.testing.assert_close(output, expected, **tolerances)
    wanted = {name: p.grad for name, p in reference.named_parameters() if p.requires_grad}
    torch.testing.assert_close(gradients, wanted, **tolerances)
    torch.testing.assert_close(dict(module.named_buffers()), dict(reference.named_buffers()))
    return sharded


def test_a_tied_weight_is_one_named_parameter():
    ids = torch.randint(7, (3, 5))
    shardings = {"head.weight": P("tp"), "ids": P("dp")}
    sharded = compare(Tied(), ids, shardings=shardings, loss=lambda out: out["logits"].sin().sum())
    ports = [(port.name, port.is_param) for port in sharded.program.arguments]
    assert ports == [("embed.weight", True), ("shift", False), ("ids", False)]
    with pytest.raises(ValueError, match="tied"):
        mw.torch.compile(Tied(), [ids], mesh=MESH, shardings={"head.*": P("tp"), "embed.*": P()})


def test_calls_follow_the_weights_and_check_their_arguments():
    module, ids = Tied(), torch.randint(7, (3, 5))
    shardings = {"embed.weight": P("tp"), "ids": P("dp")}
    sharded = mw.torch.compile(module, [ids], {"scale": 2.0}, mesh=MESH, shardings=shardings)
    for _ in range(2):
        torch.testing.assert_close(sharded(ids=ids, scale=2.0), module(ids, scale=2.0))
        with torch.no_grad():
            module.embed.weight.mul_(3)
    assert sharded.check(ids, scale=2.0)
    with pytest.raises(mw.RunError, match=r"test_torch\.py.*index out of range"):
        sharded(ids + 7, scale=2.0)
    with pytest.raises(TypeError, match=r"'scale': 2\.0"):
        sharded(ids, scale=3.0)
    module.eval()
    with pytest.raises(ValueError, match="compile it again"):
        sharded(ids, scale=2.0)


def test_detach_and_custom_functions_count():
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            return -3 * gradient

    module = Function(lambda x: Reverse.apply(x) * x.detach())
    compare(module, torch.randn(4, 6), shardings={"x": P("dp", "tp")})
    total = Function(lambda x: (x * x.detach()).sum())
    forward = mw.torch.compile(total, [torch.randn(4, 6)], mesh=MESH).program.ir("input")
    with pytest.raises(mw.CompileError, match=r"pass grad=True to meshwright\.torch\.compile"):
        mw.compile(forward, grad=True)


def test_the_report_gives_a_gradients_sum_the_line_of_its_forward_op():
    sharded = compare(Function(torch.tanh), torch.randn(4, 6), shardings={"x": P("dp")})
    assert f"test_torch.py:{inspect.getsourcelines(Function.forward)[1] + 1}" in str(sharded.report)


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x.cumsum(1) + x.logcumsumexp(1),
        lambda x: x.sort(1, descending=True).values,
        lambda x: x.topk(2).values,
        lambda x: x.softmax(1) + x.argmax(1, keepdim=True),
        lambda x: x[torch.tensor([3, -4, -1])],
        lambda x: nn.functional.scaled_dot_product_attention(*[x[None]] * 3, is_causal=True),
        lambda x: nn.functional.max_pool2d(x[None, None], (2, 3), (1, 2), 1, ceil_mode=True),
        lambda x: nn.functional.avg_pool2d(x[None, None], 3, 2, 1, count_include_pad=False),
        lambda x: nn.functional.cross_entropy(x, torch.tensor([1, -100, 5, 0]), torch.arange(6.0)),
    ],
    ids=[
        "cumsum",
        "sort",
        "topk",
        "softmax",
        "index",
        "attention",
        "max_pool",
        "avg_pool",
        "cross_entropy",
    ],
)
def test_ops_with_their_gradients(body):
    compare(Function(body), torch.randn(4, 6), shardings={"x": P("dp", "tp")})


def compare_forward(bodies, x):
    """One program for all, since the time goes into starting a trace."""

    class All(nn.Module):
        def forward(self, x):
            return {name: body(x) for name, body in bodies.items()}

    sharded = mw.torch.compile(All(), [x], mesh=MESH, shardings={"x": P("dp", "tp")})
    torch.testing.assert_close(sharded(x), All()(x), equal_nan=True)


def test_nan_infinity_and_zero():
    nan, inf = torch.nan, torch.inf
    bodies = {
        "clamp": lambda x: (x.clamp(-1, 1), x.clamp(min=x.flip(0)), nn.functional.hardtanh(x)),
        "extremes": lambda x: (torch.maximum(x, x.flip(0)), torch.minimum(x, x.flip(0))),
        "finite": lambda x: (x.isfinite(), x == x),
        "logarithms": lambda x: (torch.logaddexp(x, x.flip(1)), x[1].logcumsumexp(0)),
        "reciprocal": lambda x: 1 / x,
        "sort": lambda x: (*x.sort(stable=True), *x.sort(descending=True, stable=True)),
    }
    compare_forward(bodies, torch.tensor([[3, nan, inf, -inf, nan], [200, 0, 200, -2, 1]]))


def test_unsigned_bytes():
    bodies = {
        "arithmetic": lambda x: (x.abs(), x + x, x // 3, x / 255, x.sum(1), x.int() ** 3),
        "order": lambda x: (x == 255, x > 127, x.amax(1), x.clamp(10, 200), x.sort().values),
    }
    compare_forward(bodies, torch.tensor([[0, 255, 128], [127, 200, 3]], dtype=torch.uint8))


def test_rarer_options():
    bodies = {
        "cut": lambda x: nn.functional.pad(x, (-1, 2, 1, -2)),
        "empty": lambda x: x[:, :0].cumsum(0),
        "gelu": lambda x: nn.functional.gelu(x, approximate="tanh"),
        "mask": lambda x: x.index_put((x > 0,), torch.tensor(5.0)),
        "nearest": lambda x: nn.functional.interpolate(x[None, None], (7, 4)),
        "pool": lambda x: (nn.functional.max_pool1d(x, 2), nn.functional.avg_pool2d(x[None], 2)),
        "roll": lambda x: (x.roll(-8, 1), x.roll(27)),
    }
    compare_forward(bodies, torch.randn(4, 6))


def test_batch_norm_updates_its_statistics():
    module = nn.Sequential(nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4))
    compare(module, torch.randn(4, 2, 5, 5), shardings={"input": P("dp")}, atol=1e-4, rtol=1e-4)


def test_transposed_convolution():
    module = nn.ConvTranspose2d(2, 4, 3, stride=2, padding=1, output_padding=1)
    compare(
        nn.Sequential(nn.Conv2d(2, 2, 1), module),
        torch.randn(4, 2, 3, 3),
        shardings={"input": P("dp")},
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (lambda: nn.Conv2d(4, 6, (2, 3), stride=2, padding=1, groups=2), (4, 4, 3, 5)),
        (lambda: nn.Conv2d(4, 4, 3, stride=2, padding=1, groups=4), (4, 4, 4, 5)),
        (lambda: nn.ConvTranspose1d(4, 4, 2, 1, 0, 1, groups=4, dilation=2), (4, 4, 3)),
    ],
    ids=["plain", "depthwise", "transposed"],
)
def test_grouped_convolution(module, shape):
    module = nn.Sequential(nn.BatchNorm1d(4) if len(shape) == 3 else nn.BatchNorm2d(4), module())
    compare(module, torch.randn(shape), shardings={"input": P("dp")}, atol=1e-4, rtol=1e-4)


def test_channels_last():
    module = nn.Sequential(nn.Conv2d(2, 4, 2), nn.AdaptiveAvgPool2d(1))
    layout = {"memory_format": torch.channels_last}
    compare(module.to(**layout), torch.randn(2, 2, 3, 4).to(**layout), shardings={"input": P("dp")})


def test_lstm():
    module, loss = nn.LSTM(3, 4), lambda output: output[0].sum()
    compare(module, torch.randn(2, 4, 3), shardings={"input": P(None, "dp")}, loss=loss)


def test_a_module_without_weights_gives_a_report():
    with torch.device("meta"):
        module, x = (
            Function(lambda x: x + x.new_ones(6) * torch.arange(6, device=x.device)),
            torch.empty(2**32, 6),
        )
    sharded = mw.torch.compile(
        module, [x], mesh=MESH, shardings={"x": P("dp"), "scale": P()}, grad=torch.sum
    )
    assert sharded.report.bytes_sent == 6 * 4


def test_bfloat16():
    module, x = nn.Linear(6, 4, dtype=torch.bfloat16), torch.randn(4, 6, dtype=torch.bfloat16)
    compare(module, x, shardings={"input": P("dp", "tp")}, atol=5e-2, rtol=5e-2)


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (lambda x: x.nonzero(), "'aten.nonzero"),
        (lambda x: setattr(x, "data", x * 2), "an assignment to '.data'"),
        (lambda x: x * CONSTANT.add_(1), "'aten.add_.*not a buffer"),
        (lambda x: x if x.sum() > 0 else -x, "Python code that depends"),
    ],
)
def test_an_op_that_cannot_be_imported_is_named_with_its_line(body, name):
    with pytest.raises(mw.CompileError, match=f"cannot import {name}") as error:
        mw.torch.compile(Function(body), [torch.randn(6, 6)], mesh=MESH)
    location = error.value.diagnostics[0].location
    assert (location.file, location.line) == (__file__, body.__code__.co_firstlineno)


def test_an_input_must_not_change():
    with pytest.raises(mw.CompileError, match=r"aten\.relu_.*changes 'input' in place"):
        mw.torch.compile(nn.ReLU(inplace=True), [torch.randn(2)], mesh=MESH)


def test_a_gradient_needs_a_scalar_loss():
    with pytest.raises(ValueError, match="returns a scalar"):
        mw.torch.compile(nn.Linear(2, 2), [torch.randn(2)], mesh=MESH, grad=True)
