//===- SplitRanks.cpp - A function for each rank of a pipeline ------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "Dialect/StepSettings.h"
#include "Transforms/Common/Signature.h"
#include "Transforms/Stages/RankPlacement.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Transforms/Stages.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::mw {
#define GEN_PASS_DEF_SPLITRANKS
#include "meshwright/Transforms/Stages/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;

static DictionaryAttr withRanks(Builder &builder, DictionaryAttr attrs,
                                const Ranks *ranks) {
  NamedAttrList list(attrs);
  list.erase(ranksAttrName);
  if (ranks)
    list.set(ranksAttrName,
             builder.getDenseI64ArrayAttr(
                 llvm::to_vector_of<int64_t>(ranks->set_bits())));
  return list.getDictionary(builder.getContext());
}

namespace {
/// The function of one rank, while it is being built.
struct RankProgram {
  func::FuncOp function;
  OpBuilder builder;
  IRMapping values = {};
};

class RankSplitter {
public:
  RankSplitter(FunctionOpInterface function, ArrayRef<MarkedPass> passes,
               const StageSettings &settings)
      : function(function), body(function.front()), passes(passes),
        settings(settings),
        stacks(passes.empty() ? Stacks() : splitStacks(function, settings)),
        placement(function, passes, settings, stacks) {}

  LogicalResult run();

private:
  void addProgram(int64_t rank, SymbolTable &symbols);
  LogicalResult provide(Value value, int64_t rank);
  LogicalResult copyOp(Operation *op);
  void moveLoop(scf::ForOp loop, int64_t rank);
  LogicalResult buildReturns();
  void buildDispatch();

  FunctionOpInterface function;
  Block &body;
  ArrayRef<MarkedPass> passes;
  const StageSettings &settings;
  Stacks stacks;
  RankPlacement placement;
  std::vector<RankProgram> programs;
};
} // namespace

void RankSplitter::addProgram(int64_t rank, SymbolTable &symbols) {
  OpBuilder builder(function.getContext());
  auto own =
      func::FuncOp::create(builder, function.getLoc(),
                           (function.getName() + ".rank" + Twine(rank)).str(),
                           builder.getFunctionType({}, {}));
  own.setPrivate();
  own->setDiscardableAttrs(function->getDiscardableAttrDictionary());
  own->setDiscardableAttr(rankAttrName, builder.getI64IntegerAttr(rank));
  Operation *previous = programs.empty() ? function : programs.back().function;
  symbols.insert(own, ++previous->getIterator());
  Block *entry = builder.createBlock(&own.getBody());
  RankProgram &program = programs.emplace_back(RankProgram{own, builder});

  Boundary all = Boundary::getArguments(function), arguments, results;
  for (auto [argument, attrs] :
       llvm::zip_equal(body.getArguments(), all.attrs)) {
    if (!placement.getMakers(argument)[rank])
      continue;
    arguments.append(argument.getType(), withRanks(builder, attrs, nullptr));
    program.values.map(
        argument, entry->addArgument(argument.getType(), argument.getLoc()));
  }
  all = Boundary::getResults(function);
  for (auto [index, type, attrs] : llvm::enumerate(all.types, all.attrs))
    if (placement.getResultRanks(index)[rank])
      results.append(type, withRanks(builder, attrs, nullptr));
  setSignature(own, arguments, results);
}

/// Sends `value` to `rank`, unless it has it. All ranks are built in step, so
/// the transfers have one order, and each is as late as it can be.
LogicalResult RankSplitter::provide(Value value, int64_t rank) {
  RankProgram &receiver = programs[rank];
  if (receiver.values.contains(value))
    return success();
  if (failed(verifySendable(value)))
    return failure();
  int64_t maker = placement.getMakers(value).find_first();
  RankProgram &sender = programs[maker];
  SendOp::create(sender.builder, value.getLoc(),
                 buildPacking(sender.builder, sender.values.lookup(value)),
                 rank);
  Value message = ReceiveOp::create(receiver.builder, value.getLoc(),
                                    getMessageType(value.getType()), maker);
  receiver.values.map(
      value, buildUnpacking(receiver.builder, message, value.getType()));
  return success();
}

LogicalResult RankSplitter::copyOp(Operation *op) {
  Ranks runners = placement.getRunners(op);
  bool hasAll = true;
  for (int64_t rank : runners.set_bits())
    forEachRead(op, [&](OpOperand &use) {
      hasAll = hasAll && succeeded(provide(use.get(), rank));
    });
  for (int64_t rank : runners.set_bits())
    programs[rank].builder.clone(*op, programs[rank].values);
  return success(hasAll);
}

void RankSplitter::moveLoop(scf::ForOp loop, int64_t rank) {
  auto &[own, builder, values] = programs[rank];
  SmallVector<OpResult> totals;
  for (OpResult total : loop->getOpResults())
    if (placement.getMakers(total)[rank])
      totals.push_back(total);
  Location loc = loop.getLoc();
  Value begin = buildIndex(builder, loc, 0);
  Value end = buildIndex(builder, loc, settings.numMicrobatches);
  Value step = buildIndex(builder, loc, 1);
  auto part = scf::ForOp::create(
      builder, loc, begin, end, step,
      llvm::map_to_vector(totals,
                          [&](OpResult total) {
                            return values.lookup(
                                loop.getTiedLoopInit(total)->get());
                          }),
      [](OpBuilder &, Location, Value, ValueRange) {});
  part->setDiscardableAttr(microbatchesAttrName, builder.getUnitAttr());

  values.map(loop.getInductionVar(), part.getInductionVar());
  SmallVector<Value> yielded;
  for (auto [total, carried, result] :
       llvm::zip_equal(totals, part.getRegionIterArgs(), part.getResults())) {
    values.map(loop.getRegionIterArg(total.getResultNumber()), carried);
    values.map(total, result);
    yielded.push_back(loop.getYieldedValues()[total.getResultNumber()]);
  }
  Block &block = *part.getBody();
  std::shared_ptr<const pipeline::Schedule> schedule = settings.getSchedule();
  for (const MarkedPass &pass : passes)
    if (schedule->getRankOf(pass.getStage()) == rank)
      block.getOperations().splice(block.end(), loop.getBody()->getOperations(),
                                   pass.getOps().begin(), pass.getOps().end());
  block.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      use.set(values.lookupOrDefault(use.get()));
  });
  auto atEnd = OpBuilder::atBlockEnd(&block);
  scf::YieldOp::create(atEnd, loc, yielded);
}

LogicalResult RankSplitter::buildReturns() {
  std::vector<SmallVector<Value>> returned(programs.size());
  for (unsigned index : llvm::seq(function.getNumResults())) {
    for (int64_t rank : placement.getResultRanks(index).set_bits()) {
      Value value = placement.getResult(index, rank);
      if (failed(provide(value, rank)))
        return failure();
      returned[rank].push_back(programs[rank].values.lookup(value));
    }
  }
  for (auto [program, values] : llvm::zip_equal(programs, returned))
    func::ReturnOp::create(program.builder, body.back().getLoc(), values);
  return success();
}

void RankSplitter::buildDispatch() {
  OpBuilder builder(function);
  Boundary arguments = Boundary::getArguments(function);
  Boundary results = Boundary::getResults(function);
  for (auto [argument, attrs] :
       llvm::zip_equal(body.getArguments(), arguments.attrs)) {
    Ranks ranks = placement.getMakers(argument);
    attrs = withRanks(builder, attrs, &ranks);
  }
  for (auto [index, attrs] : llvm::enumerate(results.attrs))
    attrs = withRanks(builder, attrs, &placement.getResultRanks(index));
  setSignature(function, arguments, results);

  Operation *terminator = body.getTerminator();
  builder.setInsertionPoint(terminator);
  auto callees = llvm::map_to_vector(programs, [](RankProgram &program) {
    return Attribute(FlatSymbolRefAttr::get(program.function));
  });
  auto dispatch =
      DispatchOp::create(builder, function.getLoc(), results.types,
                         builder.getArrayAttr(callees), body.getArguments());
  terminator->setOperands(dispatch.getResults());
  while (Operation *op = dispatch->getPrevNode())
    op->erase();
}

LogicalResult RankSplitter::run() {
  SymbolTable symbols(function->getParentOp());
  for (int64_t rank : llvm::seq(settings.numRanks))
    addProgram(rank, symbols);
  Operation *loop =
      passes.empty() ? nullptr : passes.front().begin->getParentOp();
  for (Operation &op : body.without_terminator()) {
    if (&op != loop) {
      if (failed(copyOp(&op)))
        return failure();
      continue;
    }
    for (int64_t rank : llvm::seq(settings.numRanks))
      for (Value input : placement.getLoopInputs(rank))
        if (failed(provide(input, rank)))
          return failure();
    for (int64_t rank : llvm::seq(settings.numRanks))
      moveLoop(cast<scf::ForOp>(op), rank);
  }
  if (failed(buildReturns()))
    return failure();
  buildDispatch();
  return success();
}

namespace {
struct SplitRanksPass : mw::impl::SplitRanksBase<SplitRanksPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    std::optional<StageSettings> settings = StageSettings::get(module);
    auto function = module.lookupSymbol<FunctionOpInterface>(mainFunctionName);
    if (!settings || !function || !function.getFunctionBody().hasOneBlock() ||
        !getPartitionMesh(function) || getDispatch(function))
      return markAllAnalysesPreserved();
    SmallVector<MarkedPass> passes = findMarkedPasses(function);
    if ((!passes.empty() && failed(verifyMarkedPasses(passes))) ||
        failed(RankSplitter(function, passes, *settings).run()))
      signalPassFailure();
  }
};
} // namespace
