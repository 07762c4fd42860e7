"""Captures each kind of repeated layer once, and copies its ops to make a model of any depth."""

import inspect
import itertools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial
from typing import Any

import torch

from ._capture import Capture, Pass, Request, capture
from ._graph import Node, Value
from ._private import pytree


class _IrregularError(Exception):
    """The layers are no chain along which one tensor passes."""


def is_inside(name: str, module: str) -> bool:
    return f"{name}.".startswith(f"{module}.")


def _find_layers(model: torch.nn.Module) -> dict[str, torch.nn.Module]:
    """Returns the entries of the list that has most of the weights."""
    lists = [
        (name, part)
        for name, part in model.named_modules()
        if isinstance(part, torch.nn.ModuleList | torch.nn.Sequential)
    ]
    if not lists:
        return {}
    name, layers = max(lists, key=lambda each: sum(p.numel() for p in each[1].parameters()))
    return {f"{name}.{own}".lstrip("."): layer for own, layer in layers.named_children()}


def _list_tensors(nested: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(nested) if torch.is_tensor(leaf)]


def _describe(value: Any) -> object:
    """As much of a setting or an argument as may decide which ops run."""
    if isinstance(value, str | int | Enum):
        return value
    if isinstance(value, float):
        # A scale changes no op, but a rate of zero leaves one out.
        return float, not value
    if isinstance(value, tuple | list):
        return tuple(map(_describe, value))
    if isinstance(value, torch.Tensor):
        return value.shape, value.dtype, value.requires_grad
    return value.__qualname__ if inspect.isroutine(value) else type(value)


def _describe_layers(layers: Mapping[str, torch.nn.Module]) -> dict[str, object]:
    """Layers with the same ops get equal descriptions. Those leave out a layer's own index."""
    described = {
        name: {
            (path, type(part), key): _describe(value)
            for path, part in layer.named_modules()
            for key, value in (
                vars(part)
                | dict(part.named_parameters(recurse=False))
                | dict(part.named_buffers(recurse=False))
            ).items()
        }
        for name, layer in layers.items()
    }
    offsets: dict[object, set[int | None]] = {}
    for position, settings in enumerate(described.values()):
        for key, value in settings.items():
            offsets.setdefault(key, set()).add(value - position if type(value) is int else None)
    indices = {key for key, own in offsets.items() if len(own) == 1 and None not in own}
    return {
        name: tuple(each for each in settings.items() if each[0] not in indices)
        for name, settings in described.items()
    }


class _Skipper:
    """Has a layer only clone its predecessor's result, if another of its kind has run."""

    def __init__(self, settings: Mapping[str, object]) -> None:
        self._settings = settings
        # The layers of the chain, each with the first of its kind.
        self.originals: dict[str, str] = {}
        self.is_chain = True
        self._kinds: dict[object, str] = {}
        self._last: Any = None

    def call(self, name: str, run: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = _list_tensors((args, kwargs))[:1]
        # The first layer may have no gradient to hand back, and is then unlike the others.
        if not self.originals and not any(tensor.requires_grad for tensor in given):
            return run(*args, **kwargs)
        follows = list(map(id, given)) == list(map(id, _list_tensors(self._last)[:1]))
        self.is_chain &= not self.originals or (follows and name not in self.originals)
        kind = self._settings[name], _describe(pytree.tree_leaves((args, kwargs)))
        self.originals[name] = self._kinds.get(kind, name)
        if self.originals[name] == name or not self.is_chain:
            self._last = run(*args, **kwargs)
            if _describe(_list_tensors(self._last)[:1]) == _describe(given):
                self._kinds[kind] = name
        else:
            clones = {id(tensor): tensor.clone() for tensor in given}
            self._last = pytree.tree_map(lambda leaf: clones.get(id(leaf), leaf), self._last)
        return self._last


def _capture_skipping(
    request: Request, layers: Mapping[str, torch.nn.Module]
) -> tuple[Capture, _Skipper]:
    settings = _describe_layers(layers)
    skippers: list[_Skipper] = []

    def forward(*args: Any, **kwargs: Any) -> Any:
        """A model may be traced twice. Either time, what is assigned here is taken back."""
        skippers.append(_Skipper(settings))
        for name, layer in layers.items():
            layer.forward = partial(skippers[-1].call, name, layer.forward)
        return request.forward(*args, **kwargs)

    return capture(replace(request, forward=forward)), skippers[-1]


@dataclass
class _Block:
    """One pass of a layer, with the one value that enters it and the one that leaves."""

    nodes: list[Node] = field(default_factory=list)
    entering: set[Value] = field(default_factory=set)
    leaving: set[Value] = field(default_factory=set)


def _copy(nodes: Sequence[Node], values: dict[Value, Value], old: str, new: str) -> list[Node]:
    """Adds the copies' results to `values`. What ran in the module `old` now runs in `new`."""
    copies = []
    for node in nodes:
        place = node.place
        if old != new and is_inside(place.module, old):
            place = replace(place, module=new + place.module.removeprefix(old))
        copies.append(twin := replace(node, place=place))
        twin.replace_operands(lambda value: values.get(value, value))
        twin.results = {position: value.copy(twin) for position, value in node.results.items()}
        values.update(zip(node.results.values(), twin.results.values(), strict=True))
    return copies


class RepeatedCapture:
    """`originals` has the repeated layers in order, each with the first of its kind.

    A model whose layers cannot be copied is captured whole, and has none.
    """

    def __init__(self, request: Request, finish: Callable[[Capture], None]) -> None:
        """`finish` drops the outputs that are not wanted."""
        layers = _find_layers(request.module)
        captured, skipper = _capture_skipping(request, layers)
        finish(captured)
        self.originals = skipper.originals
        try:
            if not skipper.is_chain:
                raise _IrregularError
            self._remove_clones(captured)
            self._divide(captured, layers)
        except _IrregularError:
            self.originals = {}
            finish(captured := capture(request))
            self._divide(captured, {})
        self.captured = captured

    def find_layer(self, name: str) -> str | None:
        """Returns the repeated layer that has this module or weight."""
        prefixes = (name[:end] for end, char in enumerate(f"{name}.") if char == ".")
        return next(filter(self.originals.__contains__, prefixes), None)

    def _remove_clones(self, captured: Capture) -> None:
        """They stand for the skipped layers, and show whether only the next one reads each."""
        following = dict(itertools.pairwise(self.originals))
        makers: dict[Value, str] = {}
        sources: dict[Value, Value] = {}
        for node in captured.nodes:
            layer = self.find_layer(node.place.module)
            for maker in filter(None, map(makers.get, node.operands)):
                if layer not in (maker, following[maker]):
                    raise _IrregularError
            node.replace_operands(lambda value: sources.get(value, value))
            if layer in following and not node.is_backward:
                makers.update(dict.fromkeys(node.results.values(), layer))
            if layer and self.originals[layer] != layer:
                # A hook may have run other ops.
                if node.target is not torch.ops.aten.clone.default:
                    raise _IrregularError
                sources[node.results[None]] = node.operands[0]
        if not sources.keys().isdisjoint(captured.values):
            raise _IrregularError
        captured.remove_dead_nodes()

    def _find_owners(self, captured: Capture) -> dict[Node, str]:
        owners = {n: layer for n in captured.nodes if (layer := self.find_layer(n.place.module))}
        # Autograd may copy a gradient on its way into the parameter.
        for name, gradient in captured.backward.results.items():
            layer, node = self.find_layer(name), gradient.node
            while layer and node and node not in owners and len(node.operands) == 1:
                owners[node], node = layer, node.operands[0].node
        return owners

    def _divide(self, captured: Capture, layers: Collection[str]) -> None:
        """Sorts the nodes into the layers' blocks, and those before, between and after them."""
        owners = self._find_owners(captured)
        self._blocks = {
            (name, is_backward): _Block()
            for name in self.originals.values()
            for is_backward in (False, True)
        }
        self._outside: list[list[Node]] = [[], [], []]
        learned = {*map(captured.state.__getitem__, captured.parameters)}
        learned.update(captured.backward.inputs.values())
        homes = {
            value: layer
            for name, value in captured.state.items()
            for layer in layers
            if is_inside(name, layer)
        }
        last = next(reversed(dict.fromkeys(self.originals.values())), None)

        def read(value: Value, reader: str | None) -> None:
            maker = owners.get(value.node) if value.node else homes.get(value)
            if maker == reader or (maker not in self.originals and not reader):
                return
            if not value.node and (value in learned or maker in self.originals):
                raise _IrregularError
            is_backward = bool(value.node and value.node.is_backward)
            if maker in self.originals:
                self._blocks[maker, is_backward].leaving.add(value)
            if reader and value in learned:
                self._blocks[reader, is_backward].entering.add(value)

        part = 0
        for node in captured.nodes:
            owner, operands = owners.get(node), node.operands
            for value in operands:
                read(value, owner)
            if not learned.isdisjoint(operands):
                learned.update(node.results.values())
            if owner:
                self._blocks[owner, node.is_backward].nodes.append(node)
                part = 2 if node.is_backward else int(owner == last)
            else:
                self._outside[part].append(node)
        self._gradients = {
            name: value
            for name, value in captured.backward.results.items()
            if homes.get(captured.state.get(name, value)) in self.originals
        }
        for value in set(captured.values).difference(self._gradients.values()):
            read(value, None)
        if any(len(b.entering) != 1 or len(b.leaving) != 1 for b in self._blocks.values()):
            raise _IrregularError

    def count_crossing_bytes(self) -> int:
        """Of the results of all repeated layers."""
        results = (v for name in self.originals.values() for v in self._blocks[name, False].leaving)
        return sum(math.prod(value.shape) * value.dtype.itemsize for value in results)

    def expand(self, layers: Sequence[str]) -> Capture:
        """Returns a new capture that has only these of the repeated layers."""
        old, kept = self.captured, {None, *layers}
        state = {name: value for name, value in old.state.items() if self.find_layer(name) in kept}
        shared: dict[Value, Value] = {}
        nodes = _copy(self._outside[0], shared, "", "")
        own = {name: dict(shared) for name in layers}
        gradients: dict[str, Value] = {}
        for name, values in own.items():
            original = self.originals[name]
            for key in filter(lambda key: is_inside(key, original), old.state):
                values[old.state[key]] = state[name + key.removeprefix(original)]

        for is_backward in (False, True):
            traced = list(dict.fromkeys(self.originals.values()))[:: -1 if is_backward else 1]
            if traced:
                (start,) = self._blocks[traced[0], is_backward].entering
                (end,) = self._blocks[traced[-1], is_backward].leaving
                carried = shared[start]
                for name in layers[:: -1 if is_backward else 1]:
                    original, values = self.originals[name], own[name]
                    block = self._blocks[original, is_backward]
                    values.update(dict.fromkeys(block.entering, carried))
                    nodes += _copy(block.nodes, values, original, name)
                    (carried,) = map(values.__getitem__, block.leaving)
                shared[end] = carried
            nodes += _copy(self._outside[1 + is_backward], shared, "", "")

        for name, values in own.items():
            original = self.originals[name]
            for key in filter(lambda key: is_inside(key, original), self._gradients):
                gradients[name + key.removeprefix(original)] = values[self._gradients[key]]
        others = old.backward.results.items()
        gradients |= {key: shared.get(v, v) for key, v in others if key not in self._gradients}
        ordered = {key: gradients[key] for key in (*state, *old.forward.inputs) if key in gradients}

        def translate(old: Pass) -> Pass:
            results, updates = (
                {name: shared.get(value, value) for name, value in named.items()}
                for named in (old.results, old.updates)
            )
            return Pass(old.inputs, results, updates, [shared[value] for value in old.checks])

        return replace(
            old,
            nodes=nodes,
            state=state,
            parameters=old.parameters & state.keys(),
            forward=translate(old.forward),
            backward=replace(translate(old.backward), results=ordered),
        )
