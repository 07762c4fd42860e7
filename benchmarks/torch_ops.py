"""Runs the ops of PyTorch's OpInfo suite on two devices, and compares them with eager PyTorch.

A case is a float32 sample with one dimension of one of its tensors split. The compiler chooses
the other shardings. Exits with 1 if any op is wrong or crashes.
"""

import argparse
import copy
import itertools
import random
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import meshwright as mw
import meshwright.torch

OPS = {op.full_name: op for op in op_db if torch.float32 in op.supported_dtypes("cpu")}
# From the best to the worst. An op has the worst verdict of its cases, and is split if any is.
VERDICTS = {
    "whole": "right, with an operand gathered in every case",
    "split": "right, and split without a gather in some case",
    "unchecked": "random or uninitialised, with the right shapes and types",
    "refused": "refused with a located error",
    "wrong": "wrong",
    "crashed": "crashed",
}
# Of the largest finite magnitude in a tensor, or of one.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Outcome:
    verdict: str
    detail: str = ""


class Sample(torch.nn.Module):  # type: ignore[misc]
    """Calls an op. Tensors that get a gradient are parameters, and those that it writes buffers."""

    def __init__(self, name: str, sample: Any) -> None:
        super().__init__()
        self.name = name
        leaves, self.tree = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        self.leaves = {f"t{n}": leaf for n, leaf in enumerate(leaves)}
        self.inputs = {k: v.detach().clone() for k, v in self.leaves.items() if torch.is_tensor(v)}
        self.shapes = {key: tensor.shape for key, tensor in self.inputs.items()}
        before = copy.deepcopy(self.inputs)
        self(self.inputs)
        for key, tensor in before.items():
            if self.leaves[key].requires_grad:
                self.register_parameter(key, torch.nn.Parameter(self.inputs.pop(key)))
            # Batch normalisation writes without saying so.
            elif self.inputs[key]._version or not tensor.allclose(self.inputs[key], equal_nan=True):
                self.register_buffer(key, self.inputs.pop(key))
            self.leaves[key] = None

    def forward(self, inputs: dict[str, Tensor]) -> Any:
        leaves = [inputs.get(key, getattr(self, key, leaf)) for key, leaf in self.leaves.items()]
        first, args, kwargs = pytree.tree_unflatten(leaves, self.tree)
        return pytree.tree_leaves(OPS[self.name](first, *args, **kwargs))

    def list_splits(self) -> list[tuple[str, int]]:
        return [
            (f"inputs.{key}" if key in self.inputs else key, dim)
            for key, shape in self.shapes.items()
            for dim, extent in enumerate(shape)
            if extent > 1 and 0 not in shape
        ]


def compute_loss(outputs: Sequence[Any]) -> Tensor:
    """Weighs each element differently, so that a gradient in the wrong place shows."""
    terms = []
    for output in outputs:
        if torch.is_tensor(output) and output.requires_grad:
            dense = output.to_dense()
            real = torch.view_as_real(dense.resolve_conj()) if dense.is_complex() else dense
            weights = torch.arange(real.numel()).cos().view(real.shape)
            terms.append((real * weights).sum())
    return sum(terms[1:], terms[0])


def run_eagerly(sample: Sample) -> tuple[list[Any], dict[str, Tensor | None], dict[str, Tensor]]:
    """Returns the outputs, the gradients and the buffers."""
    sample = copy.deepcopy(sample)
    outputs, gradients = sample(sample.inputs), {}
    if any(torch.is_tensor(output) and output.requires_grad for output in outputs):
        compute_loss(outputs).backward()
        gradients = {name: parameter.grad for name, parameter in sample.named_parameters()}
    return outputs, gradients, dict(sample.named_buffers())


def compare(actual: Any, expected: Any, *, by_value: bool) -> None:
    for ours, theirs in zip(pytree.tree_leaves(actual), pytree.tree_leaves(expected), strict=True):
        limit = 0.0
        if torch.is_tensor(theirs) and not by_value:
            ours, theirs = ours.to("meta"), theirs.to("meta")
        elif torch.is_tensor(theirs) and (theirs.is_floating_point() or theirs.is_complex()):
            theirs = theirs.detach().to_dense()
            magnitudes = theirs[theirs.isfinite()].abs().double()
            tolerance = max(TOLERANCE, torch.finfo(theirs.dtype).eps)
            limit = tolerance * max(float(magnitudes.max()) if magnitudes.numel() else 0, 1)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=limit, equal_nan=True)


def run_case(sample: Sample, expected: Any, tensor: str, dim: int) -> Outcome:
    sample, has_gradients = copy.deepcopy(sample), bool(expected[1])
    try:
        sharded = mw.torch.compile(
            sample,
            [sample.inputs],
            mesh=mw.Mesh(x=2),
            shardings={tensor: mw.P(*[None] * dim, "x")},
            grad=has_gradients and compute_loss,
        )
        state = torch.get_rng_state()
        returned = sharded(sample.inputs)
    except mw.CompileError as error:
        first = error.diagnostics[0]
        return Outcome("refused" if first.location else "crashed", first.message)
    except Exception as error:
        return Outcome("crashed", f"{type(error).__name__}: {error}")
    is_random = not torch.equal(state, torch.get_rng_state())
    by_value = not is_random and not OPS[sample.name].has_nondeterministic_output
    actual = *(returned if has_gradients else (returned, {})), dict(sample.named_buffers())
    try:
        compare(actual, expected, by_value=by_value)
    except (AssertionError, TypeError, ValueError) as error:
        return Outcome("wrong", str(error))
    if not by_value:
        return Outcome("unchecked")
    return Outcome("whole" if "mw.all_gather" in sharded.program.ir() else "split")


def list_cases(name: str, choices: random.Random) -> Iterator[tuple[Sample, Any, str, int]]:
    """Gives two splits of each sample in turn, and then their other ones.

    The first of a sample is its first dimension, which is the batch if there is one.
    """
    op = OPS[name]
    is_differentiable = op.supports_autograd and torch.float32 in op.supported_backward_dtypes(
        "cpu"
    )
    torch.manual_seed(choices.getrandbits(32))
    samples = list(op.sample_inputs_func(op, "cpu", torch.float32, is_differentiable))
    choices.shuffle(samples)
    later = []
    for given in samples:
        try:
            sample = Sample(name, given)
            splits = sample.list_splits()
            expected = splits and run_eagerly(sample)
        # Some need a GPU, or cannot be copied.
        except (AssertionError, RuntimeError):
            continue
        splits[1:] = choices.sample(splits[1:], len(splits[1:]))
        cases = [(sample, expected, *split) for split in splits]
        yield from cases[:2]
        later += cases[2:]
    yield from later


def run_op(name: str, cases: int, seed: int) -> list[Outcome]:
    """Returns nothing for an op without a sample that can be split."""
    outcomes = []
    with warnings.catch_warnings(action="ignore"):
        listed = list_cases(name, random.Random(f"{name} {seed}"))
        for sample, expected, tensor, dim in itertools.islice(listed, cases):
            outcome = run_case(sample, expected, tensor, dim)
            shapes = {key: tuple(shape) for key, shape in sample.shapes.items()}
            others = [leaf for leaf in sample.leaves.values() if leaf is not None]
            case = f"dimension {dim} of {tensor} in {shapes}, {others}"
            outcomes.append(Outcome(outcome.verdict, f"{outcome.detail} ({case})"))
    return outcomes


def get_worst(outcomes: Sequence[Outcome]) -> Outcome:
    return max(outcomes, key=lambda outcome: list(VERDICTS).index(outcome.verdict))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", metavar="OP", help="such as nn.functional.conv2d")
    parser.add_argument("--cases", type=int, default=8, help="the most for one op")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.ops) - OPS.keys():
        parser.error(f"OpInfo has no float32 op {min(unknown)}")

    ops: Counter[str] = Counter()
    cases: Counter[str] = Counter()
    for name in options.ops or OPS:
        if outcomes := run_op(name, options.cases, options.seed):
            worst = get_worst(outcomes)
            ops[worst.verdict] += 1
            cases.update(outcome.verdict for outcome in outcomes)
            detail = "" if worst.verdict in ("split", "unchecked") else worst.detail
            print(f"{worst.verdict:10}{name} {' '.join(detail.split())[:400]}", flush=True)
    print("\n| Verdict | Ops | Cases |\n| --- | ---: | ---: |")
    for verdict, meaning in VERDICTS.items():
        print(f"| {meaning.capitalize()} | {ops[verdict]} | {cases[verdict]} |")
    print(f"| All | {ops.total()} | {cases.total()} |")
    return int(ops["wrong"] + ops["crashed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
