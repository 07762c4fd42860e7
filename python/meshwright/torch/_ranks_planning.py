"""Plans a step for ranks that each pass their own examples, and store weights as `DTensor`s."""

from collections.abc import Iterable, Mapping

from ..compiler import Sharding
from ..sharding import Axis, P, PartitionSpec
from ._batches import find_output_specs
from ._graph import Value
from ._planning import Plan, Planner
from ._step import Step
from ._storage import make_storable


def list_axes(specs: Iterable[PartitionSpec]) -> set[Axis]:
    return {axis for spec in specs for dim in range(len(spec)) for axis in spec.get_axes(dim)}


class RanksPlanner:
    """`inputs` say how the ranks' parts make the whole batch."""

    def __init__(self, planner: Planner, step: Step, inputs: Mapping[str, PartitionSpec]) -> None:
        self._planner, self._step, captured = planner, step, step.capture
        given = {value: inputs[name] for name, value in captured.forward.inputs.items()}
        outputs = dict(zip(captured.forward.results, find_output_specs(step, given), strict=True))
        # The ranks' tangents of an output that they all have are terms of a sum.
        tangents = [
            P(*outputs[name], unreduced=list_axes(given.values()) - list_axes([outputs[name]]))
            for name in captured.backward.inputs
        ]
        forward = [*outputs.values(), *[P()] * (step.num_forward_results - len(outputs))]
        self._data = [*given.values(), *tangents]
        self._results = [*forward, *[None] * (len(step.results) - len(forward))]
        # A caller may add to these.
        self.inside: dict[Value, PartitionSpec] = {}
        self.cuts: set[Value] = set()
        if step.tangents:
            self.inside.update(zip(step.results, forward, strict=False))
            self.inside.update(zip(step.tangents, tangents, strict=True))

    def plan(self, given: Mapping[str, Sharding], fixed: Mapping[str, Sharding]) -> Plan:
        """ZeRO may split the parameters of `given` further, and not those of `fixed`."""
        captured = self._step.capture
        state = [given.get(name) if name in captured.parameters else P() for name in captured.state]
        stored = {
            captured.state[name]: spec
            for name, spec in fixed.items()
            if name in captured.parameters and isinstance(spec, PartitionSpec)
        }
        arguments = [*state, *self._data]
        return self._planner.plan(
            self._step, arguments, self._results, self.inside, stored, self.cuts
        )

    def plan_storably(self, given: Mapping[str, Sharding]) -> Plan:
        """Plans again if it must, with the nearest layouts that a `DTensor` can have."""
        first, state = self.plan(given, {}), self._step.capture.state
        chosen, mesh = dict(zip(state, first.argument_specs, strict=False)), first.program.mesh
        storable = {n: make_storable(mesh, spec, state[n].shape) for n, spec in chosen.items()}
        changed = [name for name in chosen if storable[name] != chosen[name]]
        for name in changed:
            if given.get(name) == chosen[name]:
                raise ValueError(
                    f"no DTensor can hold '{name}' of shape {state[name].shape} as "
                    f"{chosen[name]}; the nearest is {storable[name]}"
                )
        return self.plan({}, storable) if changed else first
