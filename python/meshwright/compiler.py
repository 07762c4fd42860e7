"""From MLIR to a `Program`."""

import codecs
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from . import _compiler, _worker
from ._checks import check_type, to_int64
from ._ir import Source
from .errors import Diagnostic, warn
from .program import Program
from .sharding import Mesh, NamedSharding, PartitionSpec
from .topology import Topology

Code: TypeAlias = str | bytes | os.PathLike[str]
Sharding: TypeAlias = PartitionSpec | NamedSharding | None
Shardings: TypeAlias = Sharding | Sequence[Sharding] | Mapping[str, Sharding]

_BYTECODE_MAGIC = b"ML\xefR"


def read_source(code: Code) -> Source:
    # No function can be written without braces.
    if isinstance(code, os.PathLike) or (
        isinstance(code, str) and code and not {"{", "\n"} & set(code)
    ):
        # Reading /dev/zero would take all of the interpreter's memory.
        if Path(code).is_char_device():
            raise ValueError(f"{os.fspath(code)} is a device, not a program")
        name, data = os.fspath(code), Path(code).read_bytes()
    elif isinstance(code, str | bytes):
        name, data = "<string>", code.encode() if isinstance(code, str) else code
    else:
        raise TypeError(f"a program is MLIR text, bytecode or a path, not {type(code).__name__}")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    return Source(data, name, b"" if data.startswith(_BYTECODE_MAGIC) else data)


def _get_specs(shardings: Shardings, meshes: set[Mesh]) -> _compiler.Specs:
    """Adds the meshes of named shardings to `meshes`."""

    def get_spec(sharding: object) -> PartitionSpec | None:
        if isinstance(sharding, NamedSharding):
            meshes.add(sharding.mesh)
            return sharding.spec
        if sharding is None or isinstance(sharding, PartitionSpec):
            return sharding
        raise TypeError(f"a sharding is a PartitionSpec, a NamedSharding or None, not {sharding!r}")

    if isinstance(shardings, Mapping):
        return {pattern: get_spec(sharding) for pattern, sharding in shardings.items()}
    if isinstance(shardings, list | tuple):
        return list(map(get_spec, shardings))
    spec = get_spec(shardings)
    return {} if spec is None else spec


def _format_options(options: Mapping[str, object]) -> dict[str, str]:
    def format_value(value: object) -> str:
        # 80e9 is how one writes a number of bytes.
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    return {
        name.replace("_", "-"): format_value(value)
        for name, value in options.items()
        if value is not None
    }


def _warn(remarks: Iterable[Diagnostic]) -> None:
    for remark in remarks:
        # The search's progress is stale by now, and depends on the clock.
        if not remark.message.startswith("searching "):
            warn(str(remark))


def compile(
    code: Code,
    mesh: Mesh | Topology | None = None,
    *,
    in_shardings: Shardings = None,
    out_shardings: Shardings = None,
    params: str | Iterable[str] = (),
    grad: bool | None = None,
    auto: bool = False,
    devices: int | None = None,
    memory_limit: float | None = None,
    machine: str | os.PathLike[str] | None = None,
    plan: str | os.PathLike[str] | None = None,
    **options: bool | float | str,
) -> Program:
    """Shards the function `@main`.

    Args:
        code: MLIR as text or bytecode, or the path of a file.
        mesh: Replaces the module's mesh, if it has one.
        in_shardings: One spec for all arguments, a list with one for each, or a dictionary from
            name patterns. There `*` and `?` are wildcards, the first match wins, and a pattern
            without effect is an error. A spec replaces the argument's annotation, and `None`
            leaves the choice to the compiler.
        out_shardings: The same for the results, which are named `result0` and so on.
        params: Patterns of further arguments to mark as `mw.param`.
        grad: Also compute the gradient of the one result for each parameter.
        auto: Choose the open shardings by search.
        devices: For a program with no mesh, search for a mesh of this many devices too.
        memory_limit: The most bytes that a device may hold at once.
        machine: A preset or a machine file, for the cost model.
        plan: A file of `mw-plan`. Its first plan gives the mesh, the arguments' shardings, the
            machine and the options that are not given here, `grad` among them.
        options: Other options of `--mw-pipeline`, such as `effort=4`, `recompute="auto"`,
            `zero=3`, `microbatches=4` or `optimizer_state=2`.
    """
    if isinstance(mesh, Topology):
        mesh = mesh.mesh
    if mesh is not None and not isinstance(mesh, Mesh):
        raise TypeError(f"mesh must be a Mesh or a Topology, not {mesh!r}")
    meshes = {mesh} if mesh else set()
    in_specs, out_specs = _get_specs(in_shardings, meshes), _get_specs(out_shardings, meshes)
    if len(meshes) > 1:
        raise ValueError(f"all shardings must be on one mesh, not on {sorted(meshes, key=repr)}")
    if plan is not None and in_specs != {}:
        raise ValueError("a plan has the arguments' shardings, so in_shardings cannot go with it")
    patterns = [params] if isinstance(params, str) else list(params)
    annotations = _compiler.Annotations(
        next(iter(meshes), None),
        in_specs,
        out_specs,
        patterns,
        brings_mesh=devices is not None or plan is not None,
    )

    # The report reads the file later, perhaps from another directory.
    if machine is not None and os.path.isfile(machine):
        machine = os.path.abspath(machine)
    if memory_limit is not None:
        if not isinstance(memory_limit, numbers.Real) or not 0 <= memory_limit < 2**63:
            raise ValueError(f"memory_limit is a number of bytes, such as 80e9: {memory_limit!r}")
        memory_limit = int(memory_limit)
    named = {
        "grad": None if grad is None else bool(grad),
        "auto": auto or None,
        "devices": None if devices is None else to_int64(devices, "devices", 1),
        "memory_limit": memory_limit,
        "machine": machine,
        # `Program.ir` reads it again.
        "plan": None if plan is None else os.path.abspath(plan),
    }
    pipeline = _format_options({**named, **options})
    compiled = _worker.compiler.call(
        _compiler.compile_program, read_source(code), annotations, pipeline
    )
    _warn(compiled.remarks)
    has_gradients = bool(grad) or (plan is not None and compiled.gained_gradients)
    return Program(compiled, pipeline, has_gradients)


def run_passes(code: Code, pipeline: str, *, locations: bool = False) -> str:
    """Returns the IR after any passes of Meshwright and MLIR, such as `"mw-prepare,cse"`.

    The pipeline may also be written as for `mlir-opt`, inside `builtin.module(...)`.
    """
    check_type(pipeline, str, "the pipeline")
    text, remarks = _worker.compiler.call(
        _compiler.transform, read_source(code), pipeline, locations
    )
    _warn(remarks)
    return text
