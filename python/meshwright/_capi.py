"""The C API's prototypes, for ctypes. Only workers load the library."""

import ctypes
from collections.abc import Iterable
from ctypes import POINTER, c_bool, c_double, c_size_t, c_uint64
from functools import cache
from typing import Any

from ._tools import explain_missing_libraries, find_library
from .errors import InstallationError

# MLIR's handles and its logical result are structs of one member, which are passed as that member.
Handle = ctypes.c_void_p
Status = ctypes.c_int8
Index = ctypes.c_ssize_t
Int = ctypes.c_int
Int64 = ctypes.c_int64


class String(ctypes.Structure):
    """`MlirStringRef`. A parameter of this type takes `str` and `bytes`."""

    _fields_ = (("data", POINTER(ctypes.c_char)), ("length", c_size_t))

    @classmethod
    def from_param(cls, text: str | bytes) -> "String":
        data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
        return cls(ctypes.create_string_buffer(data), len(data))

    def __bytes__(self) -> bytes:
        return ctypes.string_at(self.data, self.length) if self.length else b""

    def __str__(self) -> str:
        return bytes(self).decode(errors="surrogateescape")


class GlobalValue(ctypes.Structure):
    _fields_ = (("type", Handle), ("sharding", Handle))


StringCallback = ctypes.CFUNCTYPE(None, String, Handle)
DiagnosticHandler = ctypes.CFUNCTYPE(Status, Handle, Handle)
PassObserver = ctypes.CFUNCTYPE(None, String, Handle, Handle)


class RunOptions(ctypes.Structure):
    _fields_ = (
        ("timeoutSeconds", c_double),
        ("poisonMemory", c_bool),
        ("onTraffic", StringCallback),
        ("onUnresponsive", StringCallback),
    )


class Tolerance(ctypes.Structure):
    _fields_ = (
        ("relative", c_double),
        ("absolute", c_double),
        ("allowNonFinite", c_bool),
        ("hasOwnInputs", c_bool),
    )


class Action(ctypes.Structure):
    _fields_ = (
        ("kind", Int),
        ("stage", ctypes.c_int32),
        ("microbatch", ctypes.c_int32),
        ("peer", ctypes.c_int32),
        ("joinsNext", c_bool),
    )


class Playback(ctypes.Structure):
    _fields_ = (("seconds", c_double), ("staggeredSeconds", c_double), ("bubble", c_double))


class RankTotals(ctypes.Structure):
    _fields_ = (("end", c_double), ("busy", c_double), ("peakBytes", c_double))


ActionCallback = ctypes.CFUNCTYPE(None, Action, Handle)
TimedActionCallback = ctypes.CFUNCTYPE(None, Action, c_double, c_double, Handle)


class Printed:
    """Collects what a function prints. Pass `*printed.sink` as its callback and user data."""

    def __init__(self) -> None:
        data = self.data = bytearray()
        self.sink = (StringCallback(lambda text, _: data.extend(bytes(text))), None)

    def __str__(self) -> str:
        return self.data.decode(errors="replace")


def make_list(element: Any, values: Iterable[Any]) -> tuple[int, Any]:
    """Returns a count and a C array, which is how the API takes a list."""
    values = list(values)
    return len(values), (element * len(values))(*values)


_SINK = (StringCallback, Handle)
_HANDLES = (Index, POINTER(Handle))
_INTEGERS = (Index, POINTER(Int64))

# The result's type, then the parameters'.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    # mlir-c
    "mlirBlockGetFirstOperation": (Handle, Handle),
    "mlirBlockGetArgument": (Handle, Handle, Index),
    "mlirBlockGetNumArguments": (Index, Handle),
    "mlirBlockInsertOwnedOperation": (None, Handle, Index, Handle),
    "mlirArrayAttrGetElement": (Handle, Handle, Index),
    "mlirArrayAttrGetNumElements": (Index, Handle),
    "mlirIntegerAttrGetValueInt": (Int64, Handle),
    "mlirIntegerAttrGetValueSInt": (Int64, Handle),
    "mlirContextAttachDiagnosticHandler": (c_uint64, Handle, DiagnosticHandler, Handle, Handle),
    "mlirContextCreateWithRegistry": (Handle, Handle, c_bool),
    "mlirContextDestroy": (None, Handle),
    "mlirContextEnableMultithreading": (None, Handle, c_bool),
    "mlirContextGetOrLoadDialect": (Handle, Handle, String),
    "mlirDenseArrayGetNumElements": (Index, Handle),
    "mlirDenseI64ArrayGetElement": (Int64, Handle, Index),
    "mlirDiagnosticGetLocation": (Handle, Handle),
    "mlirDiagnosticGetNote": (Handle, Handle, Index),
    "mlirDiagnosticGetNumNotes": (Index, Handle),
    "mlirDiagnosticGetSeverity": (Int, Handle),
    "mlirDiagnosticPrint": (None, Handle, *_SINK),
    "mlirDialectRegistryCreate": (Handle,),
    "mlirDictionaryAttrGetElementByName": (Handle, Handle, String),
    "mlirFlatSymbolRefAttrGetValue": (String, Handle),
    "mlirFuncSetArgAttr": (None, Handle, Index, String, Handle),
    "mlirFuncSetResultAttr": (None, Handle, Index, String, Handle),
    "mlirFunctionTypeGetNumInputs": (Index, Handle),
    "mlirFunctionTypeGetNumResults": (Index, Handle),
    "mlirIdentifierStr": (String, Handle),
    "mlirLocationCallSiteGetCallee": (Handle, Handle),
    "mlirLocationCallSiteGetCaller": (Handle, Handle),
    "mlirLocationFileLineColRangeGetFilename": (Handle, Handle),
    "mlirLocationFileLineColRangeGetStartColumn": (Int, Handle),
    "mlirLocationFileLineColRangeGetStartLine": (Int, Handle),
    "mlirLocationFusedGetLocations": (None, Handle, POINTER(Handle)),
    "mlirLocationFusedGetNumLocations": (ctypes.c_uint, Handle),
    "mlirLocationIsACallSite": (c_bool, Handle),
    "mlirLocationIsAFileLineColRange": (c_bool, Handle),
    "mlirLocationIsAFused": (c_bool, Handle),
    "mlirLocationIsAName": (c_bool, Handle),
    "mlirLocationNameGetChildLoc": (Handle, Handle),
    "mlirLocationUnknownGet": (Handle, Handle),
    "mlirModuleDestroy": (None, Handle),
    "mlirModuleGetBody": (Handle, Handle),
    "mlirModuleGetOperation": (Handle, Handle),
    "mlirOpPassManagerAddPipeline": (Status, Handle, String, *_SINK),
    "mlirOpPrintingFlagsCreate": (Handle,),
    "mlirOpPrintingFlagsDestroy": (None, Handle),
    "mlirOpPrintingFlagsEnableDebugInfo": (None, Handle, c_bool, c_bool),
    "mlirOperationGetAttributeByName": (Handle, Handle, String),
    "mlirOperationGetName": (Handle, Handle),
    "mlirOperationGetNextInBlock": (Handle, Handle),
    "mlirOperationGetNumOperands": (Index, Handle),
    "mlirOperationGetNumResults": (Index, Handle),
    "mlirOperationGetOperand": (Handle, Handle, Index),
    "mlirOperationGetResult": (Handle, Handle, Index),
    "mlirOperationGetRegion": (Handle, Handle, Index),
    "mlirOperationPrintWithFlags": (None, Handle, Handle, *_SINK),
    "mlirOperationRemoveAttributeByName": (c_bool, Handle, String),
    "mlirOperationSetAttributeByName": (None, Handle, String, Handle),
    "mlirOperationVerify": (c_bool, Handle),
    "mlirOperationWriteBytecode": (None, Handle, *_SINK),
    "mlirParsePassPipeline": (Status, Handle, String, *_SINK),
    "mlirPassManagerCreateOnOperation": (Handle, Handle, String),
    "mlirPassManagerDestroy": (None, Handle),
    "mlirPassManagerGetAsOpPassManager": (Handle, Handle),
    "mlirPassManagerRunOnOp": (Status, Handle, Handle),
    "mlirRegionGetFirstBlock": (Handle, Handle),
    "mlirRegisterAllDialects": (None, Handle),
    "mlirRegisterAllPasses": (None,),
    "mlirShapedTypeGetDimSize": (Int64, Handle, Index),
    "mlirShapedTypeGetElementType": (Handle, Handle),
    "mlirShapedTypeGetRank": (Int64, Handle),
    "mlirStringAttrGetValue": (String, Handle),
    "mlirTypeAttrGetValue": (Handle, Handle),
    "mlirTypeIsARankedTensor": (c_bool, Handle),
    "mlirTypePrint": (None, Handle, *_SINK),
    "mlirUnitAttrGet": (Handle, Handle),
    "mlirValueGetFirstUse": (Handle, Handle),
    "mlirValueGetType": (Handle, Handle),
    # meshwright-c/Dialect.h
    "mwAxisRefAttrGetChecked": (Handle, Handle, String, Int64, Int64),
    "mwAxisRefAttrGetName": (String, Handle),
    "mwAxisRefAttrGetPreSize": (Int64, Handle),
    "mwAxisRefAttrGetSize": (Int64, Handle),
    "mwDimShardingAttrGet": (Handle, Handle, *_HANDLES, c_bool, Int64),
    "mwDimShardingAttrGetAxis": (Handle, Handle, Index),
    "mwDimShardingAttrGetNumAxes": (Index, Handle),
    "mwFunctionGetGlobalArgument": (GlobalValue, Handle, Index),
    "mwFunctionGetGlobalResult": (GlobalValue, Handle, Index),
    "mwFunctionGetPartitionMesh": (Handle, Handle),
    "mwMeshAttrAddGroupChecked": (Handle, Handle, Handle, String, *_HANDLES),
    "mwMeshAttrGetAxisName": (String, Handle, Index),
    "mwMeshAttrGetAxisSize": (Int64, Handle, Index),
    "mwMeshAttrGetChecked": (Handle, Handle, Index, POINTER(String), POINTER(Int64), *_INTEGERS),
    "mwMeshAttrGetDeviceId": (Int64, Handle, Index),
    "mwMeshAttrGetGroupAxis": (Handle, Handle, Index, Index),
    "mwMeshAttrGetGroupName": (String, Handle, Index),
    "mwMeshAttrGetGroupNumAxes": (Index, Handle, Index),
    "mwMeshAttrGetNumAxes": (Index, Handle),
    "mwMeshAttrGetNumDeviceIds": (Index, Handle),
    "mwMeshAttrGetNumGroups": (Index, Handle),
    "mwMeshAttrGetTopologyChecked": (Handle, Handle, Index, POINTER(String), POINTER(Int64)),
    "mwMeshOpCreate": (Handle, Handle, String, Handle),
    "mwMeshOpGetTiles": (Status, Handle, Handle, *_INTEGERS, POINTER(Int64), POINTER(Int64)),
    "mwModuleCreateParse": (Handle, Handle, String, String),
    "mwOperationIsAMesh": (c_bool, Handle),
    "mwRegisterDialect": (None, Handle),
    "mwRegisterForeignDialects": (None, Handle),
    "mwShardingAttrGetChecked": (Handle, Handle, String, *_HANDLES, *_HANDLES, *_HANDLES, String),
    "mwShardingAttrGetCombiner": (String, Handle),
    "mwShardingAttrGetDim": (Handle, Handle, Index),
    "mwShardingAttrGetNumDims": (Index, Handle),
    "mwShardingAttrGetNumUnreduced": (Index, Handle),
    "mwShardingAttrGetUnreduced": (Handle, Handle, Index),
    # meshwright-c/Opaque.h
    "mwAttributeIsAAxesPerDim": (c_bool, Handle),
    "mwAxesPerDimAttrGetDim": (Handle, Handle, Index),
    "mwAxesPerDimAttrGetNumDims": (Index, Handle),
    "mwAxisListAttrGetAxis": (Handle, Handle, Index),
    "mwAxisListAttrGetNumAxes": (Index, Handle),
    "mwCombinerAttrGetName": (String, Handle),
    # meshwright-c/Passes.h
    "mwFunctionPrintReport": (Status, Handle, Int, *_SINK),
    "mwOpPassManagerAddShardingPipeline": (Status, Handle, Index, *[POINTER(String)] * 2, *_SINK),
    "mwPassManagerAddObserver": (None, Handle, PassObserver, Handle),
    "mwRegisterPasses": (None,),
    # meshwright-c/Schedules.h
    "mwScheduleCreate": (Handle, String, Int64, Int64, Int64, *_SINK),
    "mwScheduleCreateParse": (Handle, String, *_SINK),
    "mwScheduleDestroy": (None, Handle),
    "mwScheduleGetNumMicrobatches": (Index, Handle),
    "mwScheduleGetNumStages": (Index, Handle),
    "mwScheduleGetRankOfStage": (Index, Handle, Index),
    "mwSchedulePlay": (
        Playback,
        Handle,
        POINTER(c_double),
        POINTER(RankTotals),
        TimedActionCallback,
        Handle,
    ),
    "mwSchedulePrintCsv": (None, Handle, *_SINK),
    "mwScheduleWalkActions": (None, Handle, Index, POINTER(c_double), ActionCallback, Handle),
    # meshwright-c/Execution.h
    "mwArrayDestroy": (None, Handle),
    "mwArrayGetDimSize": (Int64, Handle, Index),
    "mwArrayGetRank": (Index, Handle),
    "mwArrayGetShardData": (Handle, Handle, Int64),
    "mwArrayGetShardDimSize": (Int64, Handle, Index),
    "mwArrayJoin": (Status, Handle, c_bool, c_size_t, Handle, *_SINK),
    "mwExecutableCreate": (Handle, Handle),
    "mwExecutableCreateRandomArgument": (Handle, Handle, Index, c_uint64, *_SINK),
    "mwExecutableDestroy": (None, Handle),
    "mwExecutableGetNumResults": (Index, Handle),
    "mwExecutableGetTolerance": (c_double, Handle),
    "mwExecutableCheckResults": (
        Status,
        Handle,
        POINTER(Handle),
        POINTER(Handle),
        POINTER(RunOptions),
        POINTER(Tolerance),
        POINTER(c_bool),
        StringCallback,
        *_SINK,
    ),
    "mwExecutableRun": (
        Status,
        Handle,
        POINTER(Handle),
        POINTER(Handle),
        POINTER(RunOptions),
        *_SINK,
    ),
    "mwExecutableSplitArgument": (Handle, Handle, Index, *_INTEGERS, c_size_t, Handle, *_SINK),
    "mwModuleUnshard": (Status, Handle, c_bool),
}


@cache
def _load() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(find_library("libMeshwrightC.so")))
    except OSError as error:
        raise InstallationError(explain_missing_libraries(str(error)) or str(error)) from None


class _Functions:
    """The functions above, as attributes. The first use loads the library."""

    def __getattr__(self, name: str) -> Any:
        if name not in _PROTOTYPES:
            raise AttributeError(name)
        function = _load()[name]
        function.restype, *function.argtypes = _PROTOTYPES[name]
        setattr(self, name, function)
        return function


c = _Functions()
