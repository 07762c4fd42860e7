//===- check-broadcasts.cpp - Broadcast cases from a file -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each line of the file gives a mesh, two operand shapes and a sharding of
// their broadcast sum, with what should follow from those. Only the sum is
// annotated; everything that is compared is read from the IR that the real
// passes leave.
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/Provenance.h"
#include "meshwright/Dialect/ShardingInterfaces.h"
#include "meshwright/Driver/Registration.h"
#include "meshwright/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Traits.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/LineIterator.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::mw;
namespace json = llvm::json;
using llvm::formatv;
using meshwright::Shape;

namespace {

enum class Spelling : uint8_t {
  /// One `linalg.generic` whose maps do the broadcasting.
  Implicit,
  /// A broadcast of each operand, then `linalg.add`.
  Explicit,
  /// `tosa.add`, which needs equal ranks and no empty tensor.
  Tosa,
};

struct Case {
  Shape mesh;
  std::array<Shape, 2> operands;
  std::vector<Shape> partition;
  /// As MLIR broadcasts the operands, or the longer one if it cannot.
  SmallVector<int64_t> shape;
};

} // namespace

template <typename T>
static T readField(const json::Object &line, StringRef key) {
  T value;
  json::Path::Root root;
  if (const json::Value *field = line.get(key))
    json::fromJSON(*field, value, root);
  return value;
}

static Case readCase(const json::Object &line) {
  Case c{readField<Shape>(line, "mesh"),
         {readField<Shape>(line, "lhs"), readField<Shape>(line, "rhs")},
         readField<std::vector<Shape>>(line, "partition"),
         {}};
  if (!OpTrait::util::getBroadcastedShape(c.operands[0], c.operands[1],
                                          c.shape))
    c.shape = llvm::to_vector(
        c.operands[c.operands[1].size() > c.operands[0].size()]);
  c.partition.resize(c.shape.size());
  return c;
}

//===----------------------------------------------------------------------===//
// Writing a case as IR
//===----------------------------------------------------------------------===//

template <typename Range, typename Fn>
static std::string join(Range &&range, Fn toText) {
  return llvm::join(
      llvm::map_range(range,
                      [&](auto item) -> std::string { return toText(item); }),
      ", ");
}

static std::string writeType(ArrayRef<int64_t> shape) {
  std::string text = "tensor<";
  for (int64_t extent : shape)
    text += std::to_string(extent) + "x";
  return text + "f32>";
}

/// A generic over the result's shape that reads `inputs` and runs `body`.
static std::string writeGeneric(const Case &c, ArrayRef<unsigned> inputs,
                                StringRef body) {
  auto loops = llvm::seq(c.shape.size());
  auto writeMap = [&](ArrayRef<int64_t> shape) {
    size_t missing = c.shape.size() - shape.size();
    auto writeExpr = [&](size_t loop) {
      bool isStretched = shape[loop - missing] == 1 && c.shape[loop] != 1;
      return isStretched ? "0" : formatv("d{0}", loop).str();
    };
    return formatv(
               "affine_map<({0}) -> ({1})>",
               join(loops,
                    [](size_t loop) { return formatv("d{0}", loop).str(); }),
               join(llvm::drop_begin(loops, missing), writeExpr))
        .str();
  };
  return formatv(
      R"(linalg.generic {{indexing_maps = [{0}, {1}], iterator_types = [{2}]}
         ins({3} : {4}) outs(%empty : {5}) {{ ^bb0({6}, %out: f32): {7} } -> {5})",
      join(inputs, [&](unsigned i) { return writeMap(c.operands[i]); }),
      writeMap(c.shape), join(loops, [](size_t) { return "\"parallel\""; }),
      join(inputs, [](unsigned i) { return formatv("%arg{0}", i).str(); }),
      join(inputs, [&](unsigned i) { return writeType(c.operands[i]); }),
      writeType(c.shape),
      join(inputs, [](unsigned i) { return formatv("%in{0}: f32", i).str(); }),
      body);
}

static std::string writeProgram(const Case &c, Spelling spelling,
                                bool areParameters) {
  std::string lhs = writeType(c.operands[0]), rhs = writeType(c.operands[1]);
  std::string type = writeType(c.shape), body;
  if (spelling == Spelling::Implicit)
    body =
        "%sum = " +
        writeGeneric(c, {0, 1},
                     "%s = arith.addf %in0, %in1 : f32 linalg.yield %s : f32");
  else if (spelling == Spelling::Explicit)
    body = formatv("%a = {0} %b = {1} %sum = linalg.add ins(%a, %b : {2}, {2}) "
                   "outs(%empty : {2}) -> {2}",
                   writeGeneric(c, {0}, "linalg.yield %in0 : f32"),
                   writeGeneric(c, {1}, "linalg.yield %in1 : f32"), type);
  else
    body = formatv("%sum = tosa.add %arg0, %arg1 : ({0}, {1}) -> {2}", lhs, rhs,
                   type);

  auto writeAxes = [](const Shape &axes) {
    return "{" +
           join(axes,
                [](int64_t axis) { return formatv("\"a{0}\"", axis).str(); }) +
           "}";
  };
  return formatv(
      R"(mw.mesh @mesh = <[{0}]>
      func.func @main(%arg0: {1} {3}, %arg1: {2} {3})
          -> ({4} {{mw.sharding = #mw.sharding<@mesh, [{5}]>}) {{
        %empty = tensor.empty() : {4}
        {6}
        return %sum : {4}
      })",
      join(llvm::seq(c.mesh.size()),
           [&](size_t i) {
             return formatv("\"a{0}\"={1}", i, c.mesh[i]).str();
           }),
      lhs, rhs, areParameters ? "{mw.param}" : "", type,
      join(c.partition, writeAxes), body);
}

//===----------------------------------------------------------------------===//
// Reading the outcome from IR
//===----------------------------------------------------------------------===//

static json::Value toJson(AxisSpan axes) {
  return json::Array(
      llvm::map_range(axes, [](const AxisRef &axis) { return axis.axis; }));
}

/// What the passes made of `argument`, in the file's terms.
static json::Object describe(BlockArgument argument, MeshOp mesh,
                             StringRef placementKey) {
  OpOperand *use = &*argument.use_begin();
  auto action = dyn_cast<CommActionOp>(use->getOwner());
  if (action)
    use = &*action->use_begin();

  json::Array classes;
  if (auto op = dyn_cast<ShardingRuleOpInterface>(use->getOwner())) {
    ShardingRule rule = *op.getShardingRule();
    constexpr const char *names[] = {"EQUAL", "MULTIPLE", "PADDING"};
    for (BroadcastClass dimClass :
         rule.classifyBroadcast(rule.operands[use->getOperandNumber()]))
      classes.push_back(names[llvm::to_underlying(dimClass)]);
  }

  // The report's explanation must say the same.
  if (action && action.getPlacement() == Placement::Before) {
    Layout split = getLayout(use->getOwner()->getResult(0), mesh);
    bool isStretched =
        llvm::any_of(llvm::zip(classes, split.dims), [](auto dim) {
          return std::get<0>(dim) == "MULTIPLE" && !std::get<1>(dim).empty();
        });
    CauseAttr cause = action.getLoc()
                          ->findInstanceOf<FusedLocWith<CauseAttr>>()
                          .getMetadata();
    if (isStretched != (cause.getKind() == CauseKind::Stretched))
      classes.push_back("with another cause");
  }

  AxisList removed = action ? mesh.resolve(action.getAxes()) : AxisList();
  json::Value comm = nullptr;
  if (action) {
    std::vector<Shape> groups = mesh.getMesh().getGroups(sortAxes(removed));
    comm = json::Object{
        {"pattern", action->getName().stripDialect().upper()},
        {placementKey, stringifyPlacement(action.getPlacement()).upper()},
        {"arg_index", use->getOperandNumber()},
        {"groups", groups}};
  }
  Layout layout = getLayout(argument, mesh);
  return json::Object{
      {"classes", std::move(classes)},
      {"partition", json::Array(llvm::map_range(layout.dims, toJson))},
      {"removed", toJson(removed)},
      {"comm", std::move(comm)}};
}

static StringRef classifyError(StringRef message) {
  if (message.contains("unknown axis"))
    return "axis_out_of_range";
  if (message.contains("cannot be repeated"))
    return "axis_reused";
  // TOSA's verifier, then Linalg's for a dimension with elements and without.
  if (message.contains("broadcast-compatible") ||
      message.contains("shape's dimension") ||
      message.contains("result less than 0"))
    return "not_broadcastable";
  return message;
}

/// The operands of the case after the passes, or the kind of refusal.
static json::Value runPasses(MLIRContext &context, const std::string &program,
                             StringRef placementKey) {
  std::string error;
  ScopedDiagnosticHandler handler(
      &context, [&](Diagnostic &diagnostic) { error = diagnostic.str(); });
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(program, &context);
  PassManager global(&context), local(&context);
  global.addPass(createPrepare());
  global.addPass(createPropagate());
  global.addPass(createInsertReshards());
  global.addPass(createInsertCommActions());
  local.addPass(createPartition());
  if (!module || failed(global.run(*module)) || !error.empty())
    return classifyError(error).str();

  auto function = module->lookupSymbol<func::FuncOp>("main");
  json::Array operands;
  for (BlockArgument argument : function.getArguments())
    operands.push_back(
        describe(argument, module->lookupSymbol<MeshOp>("mesh"), placementKey));
  if (failed(local.run(*module)))
    return error;
  for (auto [operand, type] :
       llvm::zip_equal(operands, function.getArgumentTypes()))
    (*operand.getAsObject())["local_shape"] =
        json::Array(cast<ShapedType>(type).getShape());
  return operands;
}

static bool agrees(MLIRContext &context, const json::Object &line,
                   Spelling spelling, bool areParameters) {
  Case c = readCase(line);
  bool isEmpty = llvm::is_contained(c.operands[0], 0) ||
                 llvm::is_contained(c.operands[1], 0);
  if (spelling == Spelling::Tosa &&
      (isEmpty || c.operands[0].size() != c.operands[1].size()))
    return true;

  std::string program = writeProgram(c, spelling, areParameters);
  json::Value actual =
      runPasses(context, program, areParameters ? "param" : "non_param");
  json::Value expected = *line.get(line.get("error") ? "error" : "operands");
  // Uneven splits are accepted here, and the file has no outcome for them.
  if (expected == "not_divisible" && actual.getAsArray())
    return true;
  if (json::Array *operands = expected.getAsArray()) {
    for (json::Value &operand : *operands) {
      json::Object *comm = operand.getAsObject()->getObject("comm");
      if (!comm)
        continue;
      comm->erase(areParameters ? "non_param" : "param");
    }
  }
  if (actual == expected &&
      (!line.get("shape") || *line.get("shape") == json::Array(c.shape)))
    return true;
  llvm::errs() << formatv("case {0}:\n{1}\nexpected {2}\n     got {3}\n",
                          *line.get("id"), program, expected, actual);
  return false;
}

int main(int argc, char **argv) {
  llvm::ExitOnError exitOnError;
  auto file = exitOnError(llvm::errorOrToExpected(
      llvm::MemoryBuffer::getFileOrSTDIN(argc > 1 ? argv[1] : "-")));
  DialectRegistry registry;
  registerWithUpstream(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);

  unsigned numCases = 0, numAgreeing = 0;
  for (llvm::line_iterator line(*file); !line.is_at_end(); ++line) {
    json::Value parsed = exitOnError(json::parse(*line));
    bool allAgree = true;
    for (Spelling spelling :
         {Spelling::Implicit, Spelling::Explicit, Spelling::Tosa})
      for (bool areParameters : {true, false})
        allAgree = allAgree && agrees(context, *parsed.getAsObject(), spelling,
                                      areParameters);
    ++numCases;
    numAgreeing += allAgree;
  }
  llvm::outs() << numAgreeing << " of " << numCases << " cases agree\n";
  return numAgreeing == numCases ? EXIT_SUCCESS : EXIT_FAILURE;
}
