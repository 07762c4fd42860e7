//===- tinyc.cpp - A compiler with an op of its own -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// `tiny.linear` has a sharding rule and a gradient. That is all that Meshwright
// needs to propagate through it, search, partition and differentiate it.
//
//===----------------------------------------------------------------------===//

#include "meshwright-c/Execution.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/GradientInterface.h"
#include "meshwright/Dialect/ShardingInterfaces.h"
#include "meshwright/Driver/Registration.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"

#include "TinyDialect.h.inc"
#define GET_OP_CLASSES
#include "TinyOps.h.inc"

#include "TinyDialect.cpp.inc"
#define GET_OP_CLASSES
#include "TinyOps.cpp.inc"

using namespace mlir;
using tiny::LinearOp;
namespace cl = llvm::cl;

//===----------------------------------------------------------------------===//
// The dialect
//===----------------------------------------------------------------------===//

void tiny::TinyDialect::initialize() { addOperations<LinearOp>(); }

LogicalResult LinearOp::verify() {
  ArrayRef<int64_t> x = getInput().getType().getShape();
  ArrayRef<int64_t> w = getWeight().getType().getShape();
  if (x.size() != 2 || w.size() != 2 || x[1] != w[1] ||
      getType().getShape() != ArrayRef<int64_t>({x[0], w[0]}))
    return emitOpError("must map [batch, in] and [out, in] to [batch, out]");
  return success();
}

/// ([batch, in], [out, in]) -> ([batch, out]), summed over `in`.
FailureOr<mw::ShardingRule> LinearOp::getShardingRule() {
  mw::ShardingRule rule;
  unsigned batch = rule.addFactor(getType().getDimSize(0));
  unsigned out = rule.addFactor(getType().getDimSize(1));
  unsigned in = rule.addFactor(getInput().getType().getDimSize(1),
                               mw::FactorKind::Reduced);
  // The op or its gradient sums over each factor, and neither masks padding.
  for (mw::Factor &factor : rule.factors)
    factor.evenOnly = true;
  rule.operands = {{&getInputMutable(), {batch, in}},
                   {&getWeightMutable(), {out, in}}};
  rule.results = {{{batch, out}}};
  rule.isContraction = true;
  return rule;
}

template <typename MatmulOp>
static Value multiply(OpBuilder &builder, Location loc, Value lhs, Value rhs,
                      Type type) {
  Value zeros =
      arith::ConstantOp::create(builder, loc, builder.getZeroAttr(type));
  return MatmulOp::create(builder, loc, type, ValueRange{lhs, rhs}, zeros)
      ->getResult(0);
}

/// This runs on shards, yet knows nothing of devices: the sums across them
/// follow from the sharding rule.
LogicalResult LinearOp::buildGradient(mw::ReverseSweep &sweep) {
  OpBuilder &builder = sweep.getBuilder();
  Value x = getInput(), w = getWeight(), dy = sweep.takeCotangent(getResult());
  if (sweep.isActive(x))
    sweep.accumulate(x, multiply<linalg::MatmulOp>(builder, getLoc(), dy,
                                                   sweep.getPrimal(w),
                                                   x.getType()));
  if (sweep.isActive(w))
    sweep.accumulate(
        w, multiply<linalg::MatmulTransposeAOp>(
               builder, getLoc(), dy, sweep.getPrimal(x), w.getType()));
  return success();
}

static void lowerToLinalg(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  module.walk([&](LinearOp op) {
    rewriter.setInsertionPoint(op);
    rewriter.replaceOp(op, multiply<linalg::MatmulTransposeBOp>(
                               rewriter, op.getLoc(), op.getInput(),
                               op.getWeight(), op.getType()));
  });
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

static void printLine(MlirStringRef text, void *) {
  llvm::outs() << unwrap(text) << "\n";
}

using Arrays = SmallVector<MwArray>;

/// Runs `module` on seeded random arguments. The caller owns the results.
static FailureOr<Arrays> run(ModuleOp module) {
  MwExecutable executable = mwExecutableCreate(wrap(module));
  if (mwExecutableIsNull(executable))
    return failure();
  Arrays arguments, results(mwExecutableGetNumResults(executable));
  llvm::scope_exit release([&] {
    llvm::for_each(arguments, mwArrayDestroy);
    mwExecutableDestroy(executable);
  });
  for (intptr_t i = 0; i < mwExecutableGetNumArguments(executable); ++i)
    arguments.push_back(mwExecutableCreateRandomArgument(
        executable, i, /*seed=*/0, printLine, nullptr));
  MwRunOptions options = {};
  if (llvm::any_of(arguments, mwArrayIsNull) ||
      failed(
          unwrap(mwExecutableRun(executable, arguments.data(), results.data(),
                                 &options, printLine, nullptr))))
    return failure();
  return results;
}

static LogicalResult compare(ModuleOp sharded, ModuleOp unsharded) {
  FailureOr<Arrays> actual = run(sharded), expected = run(unsharded);
  if (failed(actual) || failed(expected))
    return failure();
  bool matches = true;
  for (auto [lhs, rhs] : llvm::zip_equal(*actual, *expected)) {
    matches &= succeeded(
        unwrap(mwArrayCompare(lhs, rhs, /*relativeTolerance=*/1e-4,
                              /*absoluteTolerance=*/0, printLine, nullptr)));
    mwArrayDestroy(lhs);
    mwArrayDestroy(rhs);
  }
  return success(matches);
}

//===----------------------------------------------------------------------===//
// The driver
//===----------------------------------------------------------------------===//

namespace {
enum class Action : uint8_t { Check, Partitioned, Nccl };
} // namespace

static LogicalResult
compile(ModuleOp module, const mw::PipelineOptions &options, Action action) {
  OwningOpRef<ModuleOp> unsharded = module.clone();
  PassManager sharding(module.getContext());
  mw::buildShardingPipeline(sharding, options);
  if (failed(sharding.run(module)))
    return failure();
  if (action != Action::Partitioned)
    lowerToLinalg(module);

  if (action == Action::Check) {
    // Lowered first, so that the reference does not rely on the op's gradient.
    lowerToLinalg(*unsharded);
    if (failed(unwrap(mwModuleUnshard(wrap(*unsharded), options.grad))))
      return failure();
    return compare(module, *unsharded);
  }
  if (action == Action::Nccl) {
    PassManager lowering(module.getContext());
    mw::buildBufferizationPipeline(lowering);
    lowering.addPass(mw::createLowerToNccl());
    if (failed(lowering.run(module)))
      return failure();
  }
  llvm::outs() << module << "\n";
  return success();
}

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  cl::opt<std::string> path(cl::Positional, cl::Required,
                            cl::desc("<program>"));
  cl::opt<std::string> optionText("options", cl::desc("As for --mw-pipeline"));
  cl::opt<Action> action(
      "emit", cl::desc("Print IR, instead of comparing with the unsharded run"),
      cl::values(
          clEnumValN(Action::Partitioned, "partitioned",
                     "One device's program"),
          clEnumValN(Action::Nccl, "nccl", "The same, with calls to NCCL")));
  cl::ParseCommandLineOptions(argc, argv, "Shards programs with tiny.linear\n");
  auto options = mw::PipelineOptions::createFromString(optionText);
  if (!options)
    return EXIT_FAILURE;

  DialectRegistry registry;
  mw::registerWithUpstream(registry);
  registry.insert<tiny::TinyDialect>();
  MLIRContext context(registry);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);
  OwningOpRef<ModuleOp> module =
      parseSourceFile<ModuleOp>(path, sources, &context);
  return module && succeeded(compile(*module, *options, action)) ? EXIT_SUCCESS
                                                                 : EXIT_FAILURE;
}
