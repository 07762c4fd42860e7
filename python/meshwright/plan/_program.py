"""The search's view of a program in MLIR."""

import math
from collections.abc import Mapping
from typing import Any

from .. import _attributes, _worker, compiler
from .._capi import c
from .._ir import Source, parse
from ..program import Program
from ..sharding import Mesh, P, PartitionSpec
from . import _names
from ._estimates import Profile
from ._plans import Job, Plan
from ._recipes import Outline, Recipe
from ._workload import NO_LIMIT, read_figures, read_whole_profile


def _open_shardings(source: Source) -> tuple[bytes, list[Mesh]]:
    """Returns the program without the annotations that a plan replaces, and its meshes."""
    with parse(source) as module:
        module.run("mw-import,mw-open-shardings")
        meshes = [_attributes.read_mesh(op) for op in module.get_ops() if c.mwOperationIsAMesh(op)]
        return module.save().code, meshes


class ProgramWorkload:
    """The batch is the first dimension of the first argument that is no parameter."""

    def __init__(self, code: compiler.Code, devices: int) -> None:
        source = compiler.read_source(code)
        self._code, meshes = _worker.compiler.call(_open_shardings, source)
        if other := next((mesh for mesh in meshes if mesh.size != devices), None):
            raise ValueError(
                f"{source.name} has a mesh of {other.size} devices, and so would refuse a plan "
                f"for {devices}; change its sizes, or remove it"
            )
        program = compiler.compile(self._code, Mesh(dp=1), memory_limit=NO_LIMIT)
        # With more results, the program has its own backward pass.
        self.returns_only_loss = len(program.results) == 1
        ports = program.arguments
        if dynamic := next((port.name for port in ports if None in port.shape), None):
            raise ValueError(f"a plan needs static shapes, which '{dynamic}' does not have")
        shapes = {port.name: tuple(n or 0 for n in port.shape) for port in ports}
        weights = [port for port in ports if port.is_param]
        self.parameters = {port.name: shapes[port.name] for port in weights}
        data = [port for port in ports if not port.is_param and port.shape]
        if not data or not weights:
            raise ValueError("@main needs arguments marked mw.param, and another with the batch")
        self.inputs = {port.name: (shapes[port.name], str(port.dtype)) for port in data}
        size = sum(math.prod(shapes[port.name]) * port.dtype.itemsize for port in weights)
        self.outline = Outline(
            batch=shapes[data[0].name][0],
            layers=max(1, sum(len(port.shape) > 1 for port in weights) // 2),
            dense_bytes=size,
            width=size / sum(map(math.prod, self.parameters.values())),
        )

    def _solve(self, recipe: Recipe, options: Mapping[str, Any]) -> Program:
        batched = (
            name for name, (shape, _) in self.inputs.items() if shape[0] == self.outline.batch
        )
        specs = dict.fromkeys(batched, P(recipe.data_axes))
        given = {**options, **recipe.options, "memory_limit": NO_LIMIT}
        return compiler.compile(self._code, recipe.mesh, in_shardings=specs, auto=True, **given)

    def probe(self, recipe: Recipe, options: Mapping[str, Any]) -> Profile:
        return read_whole_profile(self._solve(recipe._replace(pp=1), options).report.data, recipe)

    def compile(self, recipe: Recipe, options: Mapping[str, Any], job: Job) -> Plan:
        solved = self._solve(recipe._replace(pp=1), options)
        specs: dict[str, PartitionSpec] = {p.name: p.sharding.spec for p in solved.arguments}
        specs = _names.to_patterns(specs)
        given = {**options, **recipe.options}
        report = compiler.compile(self._code, recipe.mesh, in_shardings=specs, **given).report
        given.pop("machine", None)
        return Plan(job, recipe.label, read_figures(report.data), recipe.mesh, given, specs)
