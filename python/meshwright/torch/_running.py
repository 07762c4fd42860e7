"""One rank's program as two FX graphs, and the autograd function that runs them."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from . import _grid, _private
from ._graph import make_dense
from ._outlining import extract
from ._planning import Plan
from ._rebuilding import Rebuilder
from ._step import Step
from ._transports import Transport


class Runnable(Protocol):
    """One rank's program. `compiler` is that of a `torch.compile`, if there is one."""

    step: Step

    def run_forward(self, compiler: Any, inputs: list[Tensor]) -> list[Tensor]:
        """Takes the seed, the state and the inputs. Gives its results, and then what is saved."""

    def run_backward(self, compiler: Any, inputs: list[Tensor]) -> list[Tensor]:
        """Takes that, and the tangents."""


class RankProgram:
    """The program of a rank that runs all of the model."""

    def __init__(self, step: Step, plan: Plan, transport: Transport, device: torch.device) -> None:
        self.step, self.plan = step, plan
        built, (position,) = Rebuilder(step, plan, transport, device), transport.positions
        nodes = list(built.graph.nodes)
        middle = nodes.index(built.last_forward) + 1 if built.last_forward else len(nodes)
        count = 1 + len(step.arguments) - len(step.capture.backward.inputs)
        given, tangents = nodes[:count], nodes[count : 1 + len(step.arguments)]
        bodies = [nodes[1 + len(step.arguments) : middle], nodes[middle:]]

        results = []
        for blocks, value, port in zip(
            built.results, step.results, plan.program.results, strict=True
        ):
            shape = _grid.get_extents(position, port.sharding.mesh, port.sharding.spec, value.shape)
            last = next(reversed(built.graph.nodes))
            results.append(blocks.get_trimmed(0, shape).node)
            while last.next.op != "root":
                bodies[len(results) > step.num_forward_results].append(last := last.next)

        first, later = results[: step.num_forward_results], results[step.num_forward_results :]
        read = {source for node in bodies[1] for source in node.all_input_nodes}.union(later)
        saved = [node for node in (*given, *bodies[0]) if node in read]
        self.forward = extract(built.root, given, bodies[0], first + saved)
        self.backward = extract(built.root, saved + tangents, bodies[1], later)

    def run_forward(self, compiler: Any, inputs: list[Tensor]) -> list[Tensor]:
        return list(_private.call_compiled(compiler, self.forward.forward, inputs))

    def run_backward(self, compiler: Any, inputs: list[Tensor]) -> list[Tensor]:
        return list(_private.call_compiled(compiler, self.backward.forward, inputs))


@dataclass
class Run:
    """One call of the model on this rank."""

    program: Runnable
    module: torch.nn.Module
    seed: Tensor
    # This rank's blocks of the state and the inputs.
    blocks: Mapping[str, Tensor]
    # What turns this rank's block of a gradient into what autograd expects, by the name.
    wrappers: Mapping[str, Callable[[Tensor], Tensor]]
    # The share of the loss that the outputs of one rank have.
    share: float
    # Plans the same call again, for tangents of the outputs that it is given.
    replan: Callable[[list[str]], Runnable]
    find_any: Callable[[list[bool]], list[bool]]
    compiler: Any

    def _call(self, run: Callable[..., list[Tensor]], inputs: list[Tensor]) -> list[Tensor]:
        with torch.no_grad(), _private.without_autocast():
            return run(self.compiler, inputs)

    def _write_back(self, updates: Mapping[str, Tensor]) -> None:
        for name, value in updates.items():
            self.module.get_buffer(name).detach().copy_(value)

    def _run_forward(self) -> tuple[dict[str, Tensor], dict[str, Tensor], list[Tensor]]:
        captured = self.program.step.capture
        values = captured.state | captured.forward.inputs
        inputs = [make_dense(self.blocks[name], value.order) for name, value in values.items()]
        results = iter(self._call(self.program.run_forward, [self.seed, *inputs]))
        return *captured.forward.name_results(results), list(results)

    def forward(self) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Returns the outputs, and what the backward pass needs."""
        outputs, updates, saved = self._run_forward()
        self._write_back(updates)
        return outputs, saved

    def backward(self, saved: list[Tensor], tangents: Mapping[str, Tensor]) -> list[Tensor | None]:
        if tangents.keys() != self.program.step.capture.backward.inputs.keys():
            saved.clear()
            self.program = self.replan(list(tangents))
            saved += self._run_forward()[2]
        stage = self.program.step.capture.backward
        saved += [
            make_dense(tangents[name] * self.share, v.order) for name, v in stage.inputs.items()
        ]
        gradients, updates = stage.name_results(iter(self._call(self.program.run_backward, saved)))
        self._write_back(updates)
        return [
            wrap(gradients[name]) if name in gradients else None
            for name, wrap in self.wrappers.items()
        ]


class StepFunction(torch.autograd.Function):  # type: ignore[misc]
    """Takes a run, and the tensors that its `wrappers` are for."""

    @staticmethod
    def forward(context: Any, run: Run, *_: Tensor) -> tuple[Tensor, ...]:
        outputs, saved = run.forward()
        context.run = run
        context.outputs = {name: (t.shape, t.dtype, t.device) for name, t in outputs.items()}
        context.save_for_backward(*saved)
        context.set_materialize_grads(False)
        # A view that this function returned could not be changed in place, as by `loss /= 4`.
        outputs = {name: tensor.detach() for name, tensor in outputs.items()}
        differentiable = run.program.step.capture.differentiable
        context.mark_non_differentiable(
            *(t for name, t in outputs.items() if name not in differentiable)
        )
        return tuple(outputs.values())

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(context: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        saved = list(context.saved_tensors)
        _private.release_saved_tensors(context)
        # The ranks' losses may use different outputs, and all must run one backward pass.
        is_used = [tangent is not None for tangent in tangents]
        if len(context.run.program.step.capture.differentiable) > 1:
            is_used = context.run.find_any(is_used)
        given = {
            name: torch.zeros(shape, dtype=dtype, device=device) if tangent is None else tangent
            for (name, (shape, dtype, device)), tangent in itertools.compress(
                zip(context.outputs.items(), tangents, strict=True), is_used
            )
        }
        if not given:
            return (None,) * len(context.needs_input_grad)
        return None, *context.run.backward(saved, given)
