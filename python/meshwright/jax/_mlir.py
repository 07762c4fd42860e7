"""Work on a module in JAX's own MLIR, which is another build than ours."""

import json
import linecache
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from jaxlib.mlir import ir, passmanager

from ..errors import CompileError, Diagnostic, Location

# Attributes by name. A string stands for itself, and `Text` for what it spells.
Attributes: TypeAlias = Mapping[str, "str | Text"]


class Text(str):
    """An attribute in MLIR's syntax."""


def quote(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)


def format_mesh(shape: Mapping[str, int]) -> str:
    return f"mesh<[{', '.join(f'{quote(name)}={size}' for name, size in shape.items())}]>"


def refuse(message: str, location: Location | None) -> CompileError:
    line = linecache.getline(location.file, location.line).rstrip() if location else None
    return CompileError(Diagnostic("error", message, location, line))


def find_location(where: Any) -> Location | None:
    """Returns the first source line in a location of any build of MLIR."""
    place = re.search(r'"([^"]+)":(\d+):(\d+)', str(where))
    return Location(place[1], int(place[2]), int(place[3])) if place else None


def is_ordered(op: Any) -> bool:
    """The token of such an op is an argument of `@main` that the function does not have."""
    return bool(op.name == "stablehlo.custom_call") and any(
        str(operand.type) == "!stablehlo.token" for operand in op.operands
    )


class ForeignModule:
    """A module of jaxlib's."""

    def __init__(self, module: Any) -> None:
        self._module = module

    @classmethod
    def copy(cls, module: Any) -> "ForeignModule":
        """JAX keeps what it has lowered, so that must not change."""
        return cls(ir.Module.parse(cls(module).get_text(), module.context))

    def run(self, pipeline: str, *, verify: bool = True) -> None:
        with self._module.context:
            passes = passmanager.PassManager.parse(f"builtin.module({pipeline})")
            passes.enable_verifier(verify)
            try:
                passes.run(self._module.operation)
            except ir.MLIRError as error:
                raise self._translate(error) from None
            self._remove_empty_slices()

    def find(self, is_wanted: Callable[[Any], bool]) -> list[Any]:
        found = []

        def visit(op: Any) -> Any:
            if is_wanted(op):
                found.append(op)
            return ir.WalkResult.ADVANCE

        self._module.operation.walk(visit)
        return found

    def list_meshes(self) -> set[str]:
        """JAX also declares meshes without axes, for keys and callbacks. Those are left out."""
        declared = (op for op in self._module.body.operations if op.operation.name == "sdy.mesh")
        spelled = (str(op.attributes["mesh"]).removeprefix("#sdy.") for op in declared)
        return {text for text in spelled if "<[]" not in text}

    def has_mesh(self) -> bool:
        return bool(self.list_meshes())

    def declare_mesh(self, shape: Mapping[str, int]) -> None:
        with self._module.context, ir.Location.unknown():
            mesh = ir.Attribute.parse(f"#sdy.{format_mesh(shape)}")
            op = ir.Operation.create(
                "sdy.mesh",
                attributes={"sym_name": ir.StringAttr.get("mesh"), "mesh": mesh},
                ip=False,
            )
            ir.SymbolTable(self._module.operation).insert(op)

    def _remove_empty_slices(self) -> None:
        """Lowerings put them at the end of a tensor, where MLIR's verifier allows none."""
        for op in self.find(lambda op: op.name in ("tensor.extract_slice", "tensor.insert_slice")):
            if 0 not in op.attributes["static_sizes"]:
                continue
            if op.name == "tensor.insert_slice":
                replacement = op.operands[1]
            else:
                place = {"loc": op.location, "ip": ir.InsertionPoint(op)}
                replacement = ir.Operation.create("tensor.empty", [op.result.type], **place).result
            op.result.replace_all_uses_with(replacement)
            op.erase()

    def _translate(self, error: Any) -> CompileError:
        if not error.error_diagnostics:
            return refuse(str(error), None)
        first = error.error_diagnostics[0]
        # What follows that is the op's text.
        return refuse(first.message.partition(": %")[0], find_location(first.location))

    def print(
        self, function: Attributes, arguments: Sequence[Attributes], results: Sequence[Attributes]
    ) -> str:
        """Adds attributes to `@main`, and returns the text."""

        def build(attributes: Attributes) -> dict[str, Any]:
            return {
                name: (ir.Attribute.parse if isinstance(value, Text) else ir.StringAttr.get)(value)
                for name, value in attributes.items()
            }

        with self._module.context:
            main = ir.SymbolTable(self._module.operation)["main"].attributes
            for name, value in build(function).items():
                main[name] = value
            for key, added in (("arg_attrs", arguments), ("res_attrs", results)):
                dictionaries = list(map(build, added))
                if key in main:
                    for dictionary, old in zip(dictionaries, main[key], strict=True):
                        dictionary.update({entry.name: entry.attr for entry in ir.DictAttr(old)})
                main[key] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, dictionaries)))
        return self.get_text()

    def get_text(self) -> str:
        """The generic form does not depend on MLIR's version."""
        return str(
            self._module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
        )
