"""What the compiler's worker does. It keeps nothing between calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _attributes, _patterns
from ._capi import Printed, c
from ._ir import Module, Pipeline, Source, get_symbol_name, parse
from .errors import CompileError, Diagnostic
from .sharding import Mesh, NamedSharding, PartitionSpec
from .signature import Port

# One spec for all, one for each in order, or one for each pattern.
Specs: TypeAlias = PartitionSpec | list[PartitionSpec | None] | Mapping[str, PartitionSpec | None]

REPORT_FORMATS = ("table", "json", "html")


@dataclass(frozen=True)
class Annotations:
    mesh: Mesh | None
    arguments: Specs
    results: Specs
    params: Sequence[str]
    # The pipeline searches for a mesh, or has a plan's.
    brings_mesh: bool = False


@dataclass(frozen=True)
class Compiled:
    annotated: Source
    partitioned: Source
    passes: tuple[str, ...]
    mesh: Mesh
    arguments: tuple[Port, ...]
    results: tuple[Port, ...]
    came_partitioned: bool
    gained_gradients: bool
    remarks: list[Diagnostic]


@dataclass(frozen=True)
class _Value:
    """An argument or result of a function."""

    name: str
    type: int
    sharding: int | None
    is_param: bool = False
    chunks: int | None = None

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        if not c.mlirTypeIsARankedTensor(self.type):
            return None
        rank = c.mlirShapedTypeGetRank(self.type)
        extents = (c.mlirShapedTypeGetDimSize(self.type, dim) for dim in range(rank))
        return tuple(extent if extent >= 0 else None for extent in extents)

    def to_port(self, mesh: Mesh) -> Port:
        assert self.sharding
        element = Printed()
        is_scalar = self.shape is None
        c.mlirTypePrint(
            self.type if is_scalar else c.mlirShapedTypeGetElementType(self.type), *element.sink
        )
        sharding = NamedSharding(mesh, _attributes.read_spec(self.sharding))
        chunks = _attributes.read_chunks(self.chunks) if self.chunks else None
        return Port(self.name, self.shape or (), str(element), sharding, self.is_param, chunks)


def _get_values(function: int) -> tuple[list[_Value], list[_Value]]:
    """Returns the arguments and the results, under the names that `mw-run` gives them."""
    signature = c.mlirTypeAttrGetValue(c.mlirOperationGetAttributeByName(function, "function_type"))

    def get_attribute(index: int, name: str, side: str = "arg_attrs") -> Any:
        dictionaries = c.mlirOperationGetAttributeByName(function, side)
        return dictionaries and c.mlirDictionaryAttrGetElementByName(
            c.mlirArrayAttrGetElement(dictionaries, index), name
        )

    arguments, results = [], []
    for index in range(c.mlirFunctionTypeGetNumInputs(signature)):
        value = c.mwFunctionGetGlobalArgument(function, index)
        given = get_attribute(index, "mw.name")
        name = str(c.mlirStringAttrGetValue(given)) if given else f"arg{index}"
        is_param = bool(get_attribute(index, "mw.param"))
        chunks = get_attribute(index, "mw.chunks")
        arguments.append(_Value(name, value.type, value.sharding, is_param, chunks))
    for index in range(c.mlirFunctionTypeGetNumResults(signature)):
        value = c.mwFunctionGetGlobalResult(function, index)
        chunks = get_attribute(index, "mw.chunks", "res_attrs")
        results.append(_Value(f"result{index}", value.type, value.sharding, chunks=chunks))
    return arguments, results


def _assign(specs: Specs, values: list[_Value], kind: str) -> dict[int, PartitionSpec | None]:
    if isinstance(specs, PartitionSpec):
        return dict.fromkeys(range(len(values)), specs)
    if isinstance(specs, Mapping):
        assigned = _patterns.assign(specs, [value.name for value in values], kind)
        return {index: specs[pattern] for index, pattern in assigned.items()}
    if len(specs) != len(values):
        raise ValueError(f"@main has {len(values)} {kind}(s), but {len(specs)} spec(s) are given")
    return dict(enumerate(specs))


def _check_names(arguments: list[_Value]) -> None:
    """The verifier compares only the names that are given, but one may be another's default."""
    positions: dict[str, int] = {}
    for index, value in enumerate(arguments):
        if (first := positions.setdefault(value.name, index)) != index:
            message = f"arguments {first} and {index} of @main are both named '{value.name}'"
            raise CompileError(Diagnostic("error", message))


def _is_symbol(op: int) -> bool:
    return bool(c.mlirOperationGetAttributeByName(op, "sym_name"))


def _set_mesh(module: Module, mesh: Mesh | None) -> str:
    """Returns the name of the mesh that specs refer to."""
    declared = [op for op in module.get_ops() if c.mwOperationIsAMesh(op)]
    if not declared:
        if not mesh:
            raise ValueError(
                f"{module.source.name} has no mesh; pass one, as in mesh=Mesh(x=2), or give no "
                "specs and search for one with devices=2"
            )
        taken = {get_symbol_name(op) for op in module.get_ops() if _is_symbol(op)}
        name = "mesh"
        while name in taken:
            name += "_"
        return get_symbol_name(_attributes.declare_mesh(module, name, mesh))
    if not mesh:
        return get_symbol_name(declared[0])
    for op in declared:
        if _attributes.read_mesh(op) == mesh:
            return get_symbol_name(op)
    if len(declared) > 1:
        raise ValueError(f"{module.source.name} has several meshes, and {mesh} is none of them")
    c.mlirOperationSetAttributeByName(declared[0], "grid", _attributes.make_mesh(module, mesh))
    return get_symbol_name(declared[0])


def _annotate(module: Module, annotations: Annotations) -> None:
    main = module.find_main()
    if not c.mlirRegionGetFirstBlock(c.mlirOperationGetRegion(main, 0)):
        raise CompileError(Diagnostic("error", "@main must have a body"))
    arguments, results = _get_values(main)
    _check_names(arguments)
    in_specs = _assign(annotations.arguments, arguments, "argument")
    out_specs = _assign(annotations.results, results, "result")
    fixed = c.mwFunctionGetPartitionMesh(main)
    if fixed and (
        in_specs or out_specs or annotations.mesh not in (None, _attributes.read_mesh(fixed))
    ):
        raise ValueError("@main is already partitioned, so its mesh and shardings are fixed")
    needs_mesh = annotations.mesh or in_specs or out_specs or not annotations.brings_mesh
    mesh_name = _set_mesh(module, annotations.mesh) if needs_mesh else ""

    for values, specs, set_attribute in (
        (arguments, in_specs, c.mlirFuncSetArgAttr),
        (results, out_specs, c.mlirFuncSetResultAttr),
    ):
        for index, spec in specs.items():
            name, shape = values[index].name, values[index].shape
            rank = len(shape or ())
            if spec is None:
                spec = PartitionSpec(*[PartitionSpec.UNCONSTRAINED] * rank)
            if len(spec) > rank:
                raise ValueError(f"{spec} has more entries than '{name}' has dimensions: {rank}")
            if shape is not None or spec.unreduced:
                sharding = _attributes.make_sharding(module, mesh_name, spec, rank)
                set_attribute(main, index, "mw.sharding", sharding)
    for pattern in annotations.params:
        for index in _patterns.find(pattern, [value.name for value in arguments], "argument"):
            c.mlirFuncSetArgAttr(main, index, "mw.param", c.mlirUnitAttrGet(module.context))
    # Nothing calls @main, so a private one would be removed.
    c.mlirOperationRemoveAttributeByName(main, "sym_visibility")
    module.require(c.mlirOperationVerify(module.op))


def compile_program(source: Source, annotations: Annotations, pipeline: Pipeline) -> Compiled:
    with parse(source) as module:
        # The mesh may still be Shardy's.
        module.run("mw-import")
        _annotate(module, annotations)
        annotated = module.save()
        came_partitioned = bool(c.mwFunctionGetPartitionMesh(module.find_main()))
        own_results = _get_values(module.find_main())[1]
        # Only a search of several meshes gains more from threads than their locks cost.
        c.mlirContextEnableMultithreading(module.context, "devices" in pipeline)
        passes: list[str] = []
        module.run(pipeline, passes.append)
        main = module.find_main()
        mesh_op = c.mwFunctionGetPartitionMesh(main)
        if not mesh_op:
            raise CompileError(Diagnostic("error", "@main must have no caller"))
        mesh = _attributes.read_mesh(mesh_op)
        arguments, results = _get_values(main)
        return Compiled(
            annotated,
            module.save(),
            tuple(name for name in dict.fromkeys(passes) if name.startswith("mw-")),
            mesh,
            tuple(value.to_port(mesh) for value in arguments),
            tuple(value.to_port(mesh) for value in results),
            came_partitioned,
            len(results) > len(own_results),
            module.diagnostics,
        )


def transform(source: Source, pipeline: str, locations: bool) -> tuple[str, list[Diagnostic]]:
    """Returns the IR after `pipeline`, and the remarks."""
    with parse(source) as module:
        if pipeline:
            module.run(pipeline)
        return module.print(locations=locations), module.diagnostics


def print_after(source: Source, pipeline: Pipeline, wanted: str, locations: bool) -> str:
    """Returns the IR after the first run of the pass `wanted` in `pipeline`."""
    printed: list[str] = []
    with parse(source) as module:

        def after_pass(name: str) -> None:
            if name == wanted and not printed:
                printed.append(module.print(locations=locations))

        module.run(pipeline, after_pass)
    return printed[0]


def print_report(partitioned: Source, form: str) -> str:
    text = Printed()
    with parse(partitioned) as module:
        main = module.find_main()
        module.require(c.mwFunctionPrintReport(main, REPORT_FORMATS.index(form), *text.sink))
    return str(text)
