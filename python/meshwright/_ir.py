"""A module and its diagnostics, over the C API. This runs in workers."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias, TypeVar

from . import _capi
from ._capi import Printed, c
from .errors import CompileError, Diagnostic, Location

T = TypeVar("T")

# Passes as text, or the options of `mw-pipeline`, whose values then need no quoting.
Pipeline: TypeAlias = str | Mapping[str, str]

_SEVERITIES = ("error", "warning", "note", "remark")


@dataclass(frozen=True)
class Source:
    """IR as text or bytecode, and the file that the user knows it from."""

    code: bytes
    name: str
    text: bytes = b""

    def get_line(self, location: Location) -> str | None:
        lines = self.text.split(b"\n") if location.file == self.name else []
        if not 0 < location.line <= len(lines):
            return None
        return lines[location.line - 1].decode(errors="replace").rstrip()


@cache
def _get_registry() -> int:
    registry: int = c.mlirDialectRegistryCreate()
    c.mlirRegisterAllDialects(registry)
    c.mwRegisterDialect(registry)
    c.mwRegisterForeignDialects(registry)
    c.mlirRegisterAllPasses()
    c.mwRegisterPasses()
    return registry


def _find_location(loc: int) -> Location | None:
    if c.mlirLocationIsAFileLineColRange(loc):
        return Location(
            str(c.mlirIdentifierStr(c.mlirLocationFileLineColRangeGetFilename(loc))),
            c.mlirLocationFileLineColRangeGetStartLine(loc),
            c.mlirLocationFileLineColRangeGetStartColumn(loc),
        )
    if c.mlirLocationIsACallSite(loc):
        callee = _find_location(c.mlirLocationCallSiteGetCallee(loc))
        return callee or _find_location(c.mlirLocationCallSiteGetCaller(loc))
    if c.mlirLocationIsAName(loc):
        return _find_location(c.mlirLocationNameGetChildLoc(loc))
    if c.mlirLocationIsAFused(loc):
        parts = (_capi.Handle * c.mlirLocationFusedGetNumLocations(loc))()
        c.mlirLocationFusedGetLocations(loc, parts)
        return next(filter(None, map(_find_location, parts)), None)
    return None


def get_symbol_name(op: int) -> str:
    return str(c.mlirStringAttrGetValue(c.mlirOperationGetAttributeByName(op, "sym_name")))


def _add_passes(passes: int, pipeline: Pipeline) -> None:
    error = Printed()
    if isinstance(pipeline, str):
        # Added, this spelling would mean the modules inside this one, and so do nothing.
        is_anchored = pipeline.partition("(")[0].strip() == "builtin.module"
        add = c.mlirParsePassPipeline if is_anchored else c.mlirOpPassManagerAddPipeline
        if not add(passes, pipeline, *error.sink):
            raise ValueError(f"invalid pipeline '{pipeline}': {str(error).strip()}")
        return
    count, names = _capi.make_list(_capi.String, map(_capi.String.from_param, pipeline))
    _, values = _capi.make_list(_capi.String, map(_capi.String.from_param, pipeline.values()))
    if not c.mwOpPassManagerAddShardingPipeline(passes, count, names, values, *error.sink):
        raise ValueError(str(error))


class Module:
    """A parsed module in a context of its own. See `parse`."""

    def __init__(self, source: Source, resources: ExitStack) -> None:
        self.source = source
        self.diagnostics: list[Diagnostic] = []
        self.context: int = c.mlirContextCreateWithRegistry(_get_registry(), False)
        resources.callback(c.mlirContextDestroy, self.context)
        self._handler = _capi.DiagnosticHandler(self._record)
        c.mlirContextAttachDiagnosticHandler(self.context, self._handler, None, None)
        c.mlirContextGetOrLoadDialect(self.context, "mw")
        self.nowhere: int = c.mlirLocationUnknownGet(self.context)

        self.handle: int = self.require(
            c.mwModuleCreateParse(self.context, source.code, source.name)
        )
        resources.callback(c.mlirModuleDestroy, self.handle)
        self.op: int = c.mlirModuleGetOperation(self.handle)

    @property
    def body(self) -> int:
        """A pass may replace this block."""
        block: int = c.mlirModuleGetBody(self.handle)
        return block

    def _convert(self, diagnostic: int) -> Diagnostic:
        message = Printed()
        c.mlirDiagnosticPrint(diagnostic, *message.sink)
        location = _find_location(c.mlirDiagnosticGetLocation(diagnostic))
        notes = (
            self._convert(c.mlirDiagnosticGetNote(diagnostic, index))
            for index in range(c.mlirDiagnosticGetNumNotes(diagnostic))
        )
        return Diagnostic(
            _SEVERITIES[c.mlirDiagnosticGetSeverity(diagnostic)],
            str(message),
            location,
            self.source.get_line(location) if location else None,
            # That note repeats the op in generic form, even if it is a whole function.
            tuple(note for note in notes if not note.message.startswith("see current operation")),
        )

    def _record(self, diagnostic: int, _: int) -> bool:
        self.diagnostics.append(self._convert(diagnostic))
        return True

    def require(self, result: T) -> T:
        """Returns the result of a call, or raises its errors if that is null or a failure."""
        if not result:
            errors = [entry for entry in self.diagnostics if entry.severity == "error"]
            raise CompileError(*errors or [Diagnostic("error", "failed without a message")])
        return result

    def get_ops(self) -> Iterator[int]:
        op = c.mlirBlockGetFirstOperation(self.body)
        while op:
            yield op
            op = c.mlirOperationGetNextInBlock(op)

    def find_main(self) -> int:
        for op in self.get_ops():
            kind = str(c.mlirIdentifierStr(c.mlirOperationGetName(op)))
            if kind == "func.func" and get_symbol_name(op) == "main":
                return op
        raise CompileError(Diagnostic("error", f"{self.source.name} has no function @main"))

    def run(self, pipeline: Pipeline, after_pass: Callable[[str], None] | None = None) -> None:
        """Runs a pipeline. `after_pass` gets the name of each pass on the whole module."""

        def observe(name: _capi.String, op: int, _: int) -> None:
            if after_pass and op == self.op:
                after_pass(str(name))

        observer = _capi.PassObserver(observe)
        manager = c.mlirPassManagerCreateOnOperation(self.context, "builtin.module")
        try:
            _add_passes(c.mlirPassManagerGetAsOpPassManager(manager), pipeline)
            c.mwPassManagerAddObserver(manager, observer, None)
            self.require(c.mlirPassManagerRunOnOp(manager, self.op))
        finally:
            c.mlirPassManagerDestroy(manager)

    def print(self, *, locations: bool = False) -> str:
        text = Printed()
        flags = c.mlirOpPrintingFlagsCreate()
        c.mlirOpPrintingFlagsEnableDebugInfo(flags, locations, False)
        c.mlirOperationPrintWithFlags(self.op, flags, *text.sink)
        c.mlirOpPrintingFlagsDestroy(flags)
        return str(text)

    def save(self) -> Source:
        """Returns the module as bytecode, which keeps the locations that the report reads."""
        bytecode = Printed()
        c.mlirOperationWriteBytecode(self.op, *bytecode.sink)
        return Source(bytes(bytecode.data), self.source.name, self.source.text)


@contextmanager
def parse(source: Source) -> Iterator[Module]:
    with ExitStack() as resources:
        yield Module(source, resources)
