//===- check-c-api.c - Uses the C API from C ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright-c/Dialect.h"
#include "meshwright-c/Execution.h"
#include "meshwright-c/Opaque.h"
#include "meshwright-c/Passes.h"
#include "mlir-c/BuiltinAttributes.h"
#include "mlir-c/Dialect/Func.h"
#include "mlir-c/RegisterEverything.h"

#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)                                                     \
  if (!(condition)) {                                                          \
    fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition);           \
    exit(EXIT_FAILURE);                                                        \
  }

static MlirStringRef toRef(const char *text) {
  return mlirStringRefCreateFromCString(text);
}

static bool equals(MlirStringRef lhs, const char *rhs) {
  return mlirStringRefEqual(lhs, toRef(rhs));
}

static void print(MlirStringRef text, void *userData) {
  fwrite(text.data, 1, text.length, stderr);
}

static void printLine(MlirStringRef text, void *userData) {
  print(text, userData);
  fputc('\n', stderr);
}

static void printPass(MlirStringRef pass, MlirOperation op, void *userData) {
  printLine(pass, userData);
}

static void testDialectHandle(void) {
  MlirContext context = mlirContextCreate();
  mlirDialectHandleLoadDialect(mlirGetDialectHandle__mw__(), context);
  MlirAttribute mesh = mlirAttributeParseGet(
      context, toRef("#mw.mesh<[\"x\"=2], device_ids=[1, 0]>"));
  REQUIRE(mwAttributeIsAMesh(mesh) && !mwAttributeIsASharding(mesh));
  REQUIRE(mwMeshAttrGetNumAxes(mesh) == 1);
  REQUIRE(equals(mwMeshAttrGetAxisName(mesh, 0), "x"));
  REQUIRE(mwMeshAttrGetAxisSize(mesh, 0) == 2);
  REQUIRE(mwMeshAttrGetNumDeviceIds(mesh) == 2);
  REQUIRE(mwMeshAttrGetDeviceId(mesh, 0) == 1);
  mlirContextDestroy(context);
}

static void testAttributes(MlirLocation loc) {
  MlirContext context = mlirLocationGetContext(loc);
  MlirAttribute axes[] = {mwAxisRefAttrGetChecked(loc, toRef("x"), 2, 4),
                          mwAxisRefAttrGetChecked(loc, toRef("y"), 1, 0),
                          mwAxisRefAttrGetChecked(loc, toRef("z"), 1, 0)};
  MlirAttribute dim =
      mwDimShardingAttrGet(context, 1, axes, /*isOpen=*/true, 3);
  MlirAttribute sharding = mwShardingAttrGetChecked(
      loc, toRef("m"), 1, &dim, 1, axes + 1, 1, axes + 2, toRef("max"));
  // CHECK: #mw.sharding<@m, [{"x":(2)4, ?}p3], replicated={"y"},
  // CHECK-SAME: unreduced=max{"z"}>
  mlirAttributeDump(sharding);

  REQUIRE(mwAttributeIsAAxisRef(axes[0]) && mwAttributeIsADimSharding(dim));
  REQUIRE(equals(mwAxisRefAttrGetName(axes[0]), "x"));
  REQUIRE(mwAxisRefAttrGetPreSize(axes[0]) == 2 &&
          mwAxisRefAttrGetSize(axes[0]) == 4);
  REQUIRE(mwDimShardingAttrIsOpen(dim) &&
          mwDimShardingAttrGetPriority(dim) == 3);
  REQUIRE(equals(mwShardingAttrGetMeshName(sharding), "m"));
  REQUIRE(mwShardingAttrGetNumReplicated(sharding) == 1);
  REQUIRE(
      mlirAttributeEqual(mwShardingAttrGetReplicated(sharding, 0), axes[1]));
  REQUIRE(mlirAttributeEqual(mwShardingAttrGetUnreduced(sharding, 0), axes[2]));
  REQUIRE(equals(mwShardingAttrGetCombiner(sharding), "max"));

  // CHECK: error: a sub-axis of "x" needs
  REQUIRE(mlirAttributeIsNull(mwAxisRefAttrGetChecked(loc, toRef("x"), 0, 2)));
  // CHECK: error: unknown combiner 'mean'
  REQUIRE(mlirAttributeIsNull(mwShardingAttrGetChecked(
      loc, toRef("m"), 0, NULL, 0, NULL, 0, NULL, toRef("mean"))));
  MlirStringRef names[] = {toRef("x"), toRef("x")};
  int64_t sizes[] = {2, 2};
  // CHECK: error: {{.*}}"x"
  REQUIRE(
      mlirAttributeIsNull(mwMeshAttrGetChecked(loc, 2, names, sizes, 0, NULL)));
}

static void testGroups(MlirLocation loc) {
  MlirStringRef names[] = {toRef("tp"), toRef("ep")};
  int64_t sizes[] = {4, 2};
  MlirAttribute mesh = mwMeshAttrGetTopologyChecked(loc, 2, names, sizes);
  REQUIRE(mlirAttributeEqual(
      mesh, mlirAttributeParseGet(mlirLocationGetContext(loc),
                                  toRef("#mw.mesh<topology tp=4, ep=2>"))));
  intptr_t last = mwMeshAttrGetNumGroups(mesh);
  MlirAttribute half = mwAxisRefAttrGetChecked(loc, toRef("tp"), 1, 2);
  mesh = mwMeshAttrAddGroupChecked(loc, mesh, toRef("half"), 1, &half);
  REQUIRE(equals(mwMeshAttrGetGroupName(mesh, last), "half"));
  REQUIRE(mwMeshAttrGetGroupNumAxes(mesh, last) == 1);
  REQUIRE(mlirAttributeEqual(mwMeshAttrGetGroupAxis(mesh, last, 0), half));
}

/// Sums five numbers, which are split over two devices.
static MlirModule buildSum(MlirLocation loc) {
  MlirContext context = mlirLocationGetContext(loc);
  MlirModule module = mwModuleCreateParse(
      context,
      toRef("func.func @main(%x: tensor<5xf32>) -> tensor<f32> {\n"
            "  %zero = arith.constant dense<0.0> : tensor<f32>\n"
            "  %sum = linalg.reduce { arith.addf } ins(%x : tensor<5xf32>)\n"
            "      outs(%zero : tensor<f32>) dimensions = [0]\n"
            "  return %sum : tensor<f32>\n"
            "}"),
      toRef("sum.mlir"));
  MlirOperation function =
      mlirBlockGetFirstOperation(mlirModuleGetBody(module));
  MlirStringRef name = toRef("x");
  int64_t size = 2;
  MlirOperation mesh = mwMeshOpCreate(
      loc, toRef("mesh"), mwMeshAttrGetChecked(loc, 1, &name, &size, 0, NULL));
  mlirBlockAppendOwnedOperation(mlirModuleGetBody(module), mesh);
  MlirAttribute sharding =
      mlirAttributeParseGet(context, toRef("#mw.sharding<@mesh, [{\"x\"}]>"));
  mlirFuncSetArgAttr(function, 0, toRef("mw.sharding"), sharding);

  int64_t extent = 5, offsets[2], extents[2];
  REQUIRE(mlirLogicalResultIsSuccess(
      mwMeshOpGetTiles(mesh, sharding, 1, &extent, offsets, extents)));
  REQUIRE(offsets[1] == 3 && extents[0] == 3 && extents[1] == 2);
  return module;
}

static void testPipeline(MlirModule module) {
  MlirOperation function =
      mlirBlockGetFirstOperation(mlirModuleGetBody(module));
  // CHECK: error: @main is not partitioned
  REQUIRE(mlirLogicalResultIsFailure(
      mwFunctionPrintReport(function, MwReportTable, print, NULL)));

  MlirPassManager passes = mlirPassManagerCreate(mlirModuleGetContext(module));
  mwRegisterPasses();
  mwRegisterPasses();
  mlirOpPassManagerAddPipeline(mlirPassManagerGetAsOpPassManager(passes),
                               toRef("mw-pipeline"), print, NULL);
  // CHECK: mw-propagate
  // CHECK: mw-partition
  mwPassManagerAddObserver(passes, printPass, NULL);
  REQUIRE(mlirLogicalResultIsSuccess(
      mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(module))));
  mlirPassManagerDestroy(passes);

  function = mlirBlockGetFirstOperation(mlirModuleGetBody(module));
  REQUIRE(mwOperationIsAMesh(mwFunctionGetPartitionMesh(function)));
  // CHECK: tensor<5xf32>
  mlirTypeDump(mwFunctionGetGlobalArgument(function, 0).type);
  // CHECK: all_reduce over {"x"} at sum.mlir:
  mwFunctionPrintReport(function, MwReportTable, print, NULL);
}

static MlirBlock getMainBlock(MlirModule module) {
  MlirOperation function =
      mlirBlockGetFirstOperation(mlirModuleGetBody(module));
  return mlirRegionGetFirstBlock(mlirOperationGetRegion(function, 0));
}

/// Puts an op with a rule into a function, and reads back how it was split.
static void testOpaque(MlirLocation loc) {
  MlirContext context = mlirLocationGetContext(loc);
  // CHECK: error: {{.*}}'j'
  REQUIRE(mlirAttributeIsNull(
      mwRuleAttrParse(context, toRef("([i]) -> ([j]) {i = 4}"))));
  MlirAttribute rule =
      mwRuleAttrParse(context, toRef("([i]) -> ([i]) {i = 4}"));
  REQUIRE(mwAttributeIsARule(rule));

  MlirModule module = mwModuleCreateParse(
      context,
      toRef("func.func @main(%x: tensor<4xf32>\n"
            "    {mw.sharding = #mw.sharding<@mesh, [{\"x\"}]>})\n"
            "    -> tensor<4xf32> { return %x : tensor<4xf32> }\n"
            "mw.mesh @mesh = <[\"x\"=2]>"),
      toRef("opaque.mlir"));
  MlirBlock body = getMainBlock(module);
  MlirValue x = mlirBlockGetArgument(body, 0);
  MlirType type = mlirValueGetType(x);
  MlirOperation op =
      mwOpaqueOpCreate(loc, toRef("relu"), rule, 1, &x, 1, &type);
  mlirBlockInsertOwnedOperation(body, 0, op);
  mlirOperationSetOperand(mlirBlockGetTerminator(body), 0,
                          mlirOperationGetResult(op, 0));

  MlirPassManager passes = mlirPassManagerCreate(context);
  MlirStringRef name = toRef("legalize"), value = toRef("false");
  REQUIRE(mlirLogicalResultIsSuccess(mwOpPassManagerAddShardingPipeline(
      mlirPassManagerGetAsOpPassManager(passes), 1, &name, &value, print,
      NULL)));
  REQUIRE(mlirLogicalResultIsSuccess(
      mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(module))));
  mlirPassManagerDestroy(passes);

  op = mlirBlockGetFirstOperation(getMainBlock(module));
  REQUIRE(mwOperationIsAOpaque(op));
  MlirAttribute split = mlirOperationGetAttributeByName(op, toRef("split"));
  REQUIRE(mwAttributeIsAAxesPerDim(split) &&
          mwAxesPerDimAttrGetNumDims(split) == 1);
  MlirAttribute axes = mwAxesPerDimAttrGetDim(split, 0);
  REQUIRE(mwAttributeIsAAxisList(axes) && mwAxisListAttrGetNumAxes(axes) == 1);
  REQUIRE(equals(mwAxisRefAttrGetName(mwAxisListAttrGetAxis(axes, 0)), "x"));
  mlirModuleDestroy(module);
}

static void testStableHlo(MlirContext context) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mwRegisterForeignDialects(registry);
  mlirContextAppendDialectRegistry(context, registry);
  mlirDialectRegistryDestroy(registry);
  MlirModule module = mwModuleCreateParse(
      context,
      toRef("sdy.mesh @mesh = <[\"x\"=2]>\n"
            "func.func @main(%x: tensor<4xf32>\n"
            "    {sdy.sharding = #sdy.sharding<@mesh, [{\"x\"}]>})\n"
            "    -> tensor<4xf32> {\n"
            "  %y = \"stablehlo.abs\"(%x) : (tensor<4xf32>) -> tensor<4xf32>\n"
            "  return %y : tensor<4xf32> }"),
      toRef("abs.mlir"));
  MlirPassManager passes = mlirPassManagerCreate(context);
  mlirOpPassManagerAddPipeline(mlirPassManagerGetAsOpPassManager(passes),
                               toRef("mw-stablehlo-pipeline"), print, NULL);
  REQUIRE(mlirLogicalResultIsSuccess(
      mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(module))));
  mlirPassManagerDestroy(passes);
  // CHECK: "stablehlo.abs"(%arg0) : (tensor<2xf32>) -> tensor<2xf32>
  mlirOperationDump(mlirModuleGetOperation(module));
  mlirModuleDestroy(module);
}

static void testRun(MwExecutable executable) {
  float numbers[] = {1, 2, 3, 4, 5}, sum = 0;
  int64_t extent = 4;
  // CHECK: 'arg0': a tensor<4xf32> takes 16 bytes, not 20
  REQUIRE(mwArrayIsNull(mwExecutableSplitArgument(
      executable, 0, 1, &extent, sizeof numbers, numbers, printLine, NULL)));
  // CHECK: 'arg0': the value is a tensor<4xf32>, but the program takes a
  // CHECK-SAME: tensor<5xf32>
  REQUIRE(mwArrayIsNull(mwExecutableSplitArgument(executable, 0, 1, &extent, 16,
                                                  numbers, printLine, NULL)));

  extent = 5;
  MwArray x = mwExecutableSplitArgument(
      executable, 0, 1, &extent, sizeof numbers, numbers, printLine, NULL);
  REQUIRE(mwArrayGetDimSize(x, 0) == 5 && mwArrayGetShardDimSize(x, 0) == 3);
  REQUIRE(*(const float *)mwArrayGetShardData(x, 1) == 4);

  MwArray result;
  // CHECK: "ncclAllReduce": 1
  MwRunOptions options = {.onTraffic = print};
  REQUIRE(mlirLogicalResultIsSuccess(
      mwExecutableRun(executable, &x, &result, &options, printLine, NULL)));
  mwArrayJoin(result, /*checkReplicas=*/true, sizeof sum, &sum, printLine,
              NULL);
  REQUIRE(sum == 15);
  // CHECK: MISMATCH
  REQUIRE(mlirLogicalResultIsFailure(
      mwArrayCompare(result, x, 1, 1, printLine, NULL)));
  mwArrayDestroy(result);
  mwArrayDestroy(x);
}

int main(void) {
  testDialectHandle();
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirRegisterAllDialects(registry);
  mwRegisterDialect(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  mlirDialectRegistryDestroy(registry);
  mlirContextGetOrLoadDialect(context, toRef("mw"));

  MlirLocation loc = mlirLocationUnknownGet(context);
  testAttributes(loc);
  testGroups(loc);
  MlirModule module = buildSum(loc);
  testPipeline(module);
  testOpaque(loc);
  testStableHlo(context);
  MwExecutable executable = mwExecutableCreate(module);
  REQUIRE(!mwExecutableIsNull(executable));
  mlirModuleDestroy(module);
  mlirContextDestroy(context);

  testRun(executable);
  mwExecutableDestroy(executable);
  return EXIT_SUCCESS;
}
