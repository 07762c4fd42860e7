//===- OutlinePasses.cpp - A function for each pass of a stage ------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/PeakMemory.h"
#include "Analysis/TrainingStep.h"
#include "Transforms/Common/Recompute.h"
#include "Transforms/Stages/Passes.h"
#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Transforms/Stages.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::mw {
#define GEN_PASS_DEF_OUTLINEPASSES
#include "meshwright/Transforms/Stages/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;

namespace {
/// A pass, as the ops that will be its function.
struct Outline {
  PassKind kind;
  int32_t stage;
  Location loc;
  SmallVector<Value> received, sent;
  SmallVector<Operation *> ops;

  func::FuncOp function = nullptr;
  /// What it reads from elsewhere, and what it makes for elsewhere.
  SetVector<Value> inputs = {};
  SmallVector<Value> outputs = {};
};
} // namespace

//===----------------------------------------------------------------------===//
// The weight gradient
//===----------------------------------------------------------------------===//

/// Whether keeping the operands of `op` takes no more than keeping its results.
static bool isCheaperToDelay(Operation *op) {
  double growth = 0;
  for (Type type : op->getResultTypes())
    growth += getTensorBytes(type);
  forEachRead(op, [&](OpOperand &use) {
    growth -= isBlank(use.get()) ? 0 : getTensorBytes(use.get().getType());
  });
  return op->getNumResults() > 0 && growth >= 0 && !multiplies(op);
}

/// The ops of a backward pass that can wait: the last product on each way to a
/// total, what follows it, and what only makes larger operands for it.
static DenseSet<Operation *> findDeferred(const Outline &pass,
                                          scf::ForOp loop) {
  DenseSet<Operation *> urgent, deferred;
  for (Value value : pass.sent)
    urgent.insert(value.getDefiningOp());
  for (Operation *op : llvm::reverse(pass.ops))
    if (urgent.contains(op) || multiplies(op))
      forEachRead(op, [&](OpOperand &use) {
        urgent.insert(use.get().getDefiningOp());
      });

  for (Operation *op : pass.ops) {
    bool waits = !urgent.contains(op) && multiplies(op);
    forEachRead(op, [&](OpOperand &use) {
      waits |= deferred.contains(use.get().getDefiningOp());
    });
    if (waits)
      deferred.insert(op);
  }
  // One pass must read a total and make the next.
  Block &body = *loop.getBody();
  for (auto [total, next] :
       llvm::zip_equal(loop.getRegionIterArgs(), loop.getYieldedValues()))
    if (deferred.contains(next.getDefiningOp()) &&
        llvm::any_of(total.getUsers(), [&](Operation *user) {
          return !deferred.contains(body.findAncestorOpInBlock(*user));
        }))
      return {};

  for (Operation *op : llvm::reverse(pass.ops))
    if (isCheaperToDelay(op) && !op->use_empty() &&
        llvm::all_of(op->getUsers(), [&](Operation *user) {
          return deferred.contains(body.findAncestorOpInBlock(*user));
        }))
      deferred.insert(op);
  return deferred;
}

static std::vector<Outline> listOutlines(ArrayRef<MarkedPass> passes,
                                         scf::ForOp loop) {
  std::shared_ptr<const pipeline::Schedule> schedule =
      StageSettings::get(loop)->getSchedule();
  std::vector<Outline> outlines;
  for (MarkedPass marked : passes) {
    Outline &pass = outlines.emplace_back(
        Outline{marked.begin.getKind(), marked.getStage(), marked.end.getLoc(),
                llvm::to_vector_of<Value>(marked.begin.getReceived()),
                llvm::to_vector(marked.end.getSent()),
                llvm::to_vector(llvm::make_pointer_range(
                    llvm::drop_end(llvm::drop_begin(marked.getOps()))))});
    if (pass.kind == PassKind::Forward ||
        !schedule->runs(pass.stage, pipeline::ActionKind::InputGradient))
      continue;
    DenseSet<Operation *> deferred = findDeferred(pass, loop);
    auto isDeferred = [&](Operation *op) { return deferred.contains(op); };
    Outline later{PassKind::WeightGradient,
                  pass.stage,
                  pass.loc,
                  {},
                  {},
                  llvm::filter_to_vector(pass.ops, isDeferred)};
    pass.kind = PassKind::InputGradient;
    llvm::erase_if(pass.ops, isDeferred);
    outlines.push_back(std::move(later));
  }
  return outlines;
}

//===----------------------------------------------------------------------===//
// Functions
//===----------------------------------------------------------------------===//

/// Recomputation waits for some gradient, and may have taken another stage's.
static void confineBarriers(ArrayRef<MarkedPass> passes) {
  DenseMap<Operation *, int32_t> stages;
  for (const MarkedPass &pass : passes) {
    for (Operation &op : pass.getOps()) {
      stages[&op] = pass.getStage();
      if (!isa<BarrierOp>(op) || op.getNumOperands() != 2 ||
          !op.getResult(1).use_empty() ||
          stages.lookup_or(op.getOperand(1).getDefiningOp(), pass.getStage()) ==
              pass.getStage())
        continue;
      op.setOperand(1, op.getOperand(0));
      op.getResult(1).setType(op.getOperand(0).getType());
    }
  }
}

namespace {
class Outliner {
public:
  Outliner(FunctionOpInterface function, ArrayRef<MarkedPass> passes)
      : function(function), loop(findMicrobatchLoop(function)),
        outlines(listOutlines(passes, loop)) {}

  /// Returns the new functions.
  SmallVector<Operation *> run();

private:
  bool isRemade(Value value) const;
  Value import(Value value, Outline &pass, IRMapping &local,
               OpBuilder &builder);
  void buildBody(Outline &pass);
  void findOutputs();
  void finishFunction(Outline &pass);
  void buildPipeline();

  FunctionOpInterface function;
  scf::ForOp loop;
  std::vector<Outline> outlines;
  /// The number of the pass that makes each value of the loop, and its copy
  /// there.
  DenseMap<Value, std::pair<size_t, Value>> makers;
};
} // namespace

/// Whether a pass makes `value` again, rather than take it from another. A view
/// is, so that no memory is handed on twice.
bool Outliner::isRemade(Value value) const {
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumResults() != 1 || isa<BeginPassOp>(op))
    return false;
  if (op->hasTrait<OpTrait::ConstantLike>() || isBlank(value))
    return true;
  return op->getParentOp() == loop && !isa<BarrierOp>(op) &&
         (getViewed(cast<OpResult>(value)) ||
          (isPure(op) && op->getNumRegions() == 0 &&
           !isa<TensorType>(value.getType()) &&
           llvm::none_of(op->getOperandTypes(), llvm::IsaPred<TensorType>)));
}

Value Outliner::import(Value value, Outline &pass, IRMapping &local,
                       OpBuilder &builder) {
  if (Value known = local.lookupOrNull(value))
    return known;
  if (!isRemade(value)) {
    pass.inputs.insert(value);
    local.map(value, pass.function.front().addArgument(value.getType(),
                                                       value.getLoc()));
    return local.lookup(value);
  }
  Operation *op = value.getDefiningOp();
  forEachRead(op,
              [&](OpOperand &use) { import(use.get(), pass, local, builder); });
  return builder.clone(*op, local)->getResult(0);
}

void Outliner::buildBody(Outline &pass) {
  OpBuilder builder(function.getContext());
  pass.function =
      func::FuncOp::create(builder, pass.loc,
                           (mainFunctionName + ".stage" + Twine(pass.stage) +
                            "." + stringifyPassKind(pass.kind))
                               .str(),
                           builder.getFunctionType({}, {}));
  Block *entry = builder.createBlock(&pass.function.getBody());
  IRMapping local;
  size_t number = &pass - outlines.data();
  for (Value value : pass.received) {
    local.map(value, entry->addArgument(value.getType(), value.getLoc()));
    makers[value] = {number, local.lookup(value)};
  }
  for (Operation *op : pass.ops) {
    forEachRead(
        op, [&](OpOperand &use) { import(use.get(), pass, local, builder); });
    builder.clone(*op, local);
    for (Value result : op->getResults())
      makers[result] = {number, local.lookup(result)};
  }
  // A counter's later readers need the value that this pass has seen.
  for (auto [total, next] :
       llvm::zip_equal(loop.getRegionIterArgs(), loop.getYieldedValues()))
    if (pass.inputs.contains(total) && makers.contains(next) &&
        makers.at(next).first == number)
      makers[total] = {number, local.lookup(total)};
  func::ReturnOp::create(builder, pass.loc,
                         llvm::map_to_vector(pass.sent, [&](Value value) {
                           return import(value, pass, local, builder);
                         }));
}

/// Each pass returns what later ones read, and then its totals.
void Outliner::findOutputs() {
  DenseSet<Value> kept;
  for (auto [number, pass] : llvm::enumerate(outlines))
    for (Value input : pass.inputs)
      if (auto maker = makers.find(input); maker != makers.end() &&
                                           maker->second.first != number &&
                                           kept.insert(input).second)
        outlines[maker->second.first].outputs.push_back(input);
}

void Outliner::finishFunction(Outline &pass) {
  Block &body = pass.function.front();
  Operation *end = body.getTerminator();
  size_t number = &pass - outlines.data();
  for (Value output : pass.outputs)
    end->insertOperands(end->getNumOperands(), makers.at(output).second);
  for (Value next : loop.getYieldedValues())
    if (makers.at(next).first == number)
      end->insertOperands(end->getNumOperands(), makers.at(next).second);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();

  Builder builder(function.getContext());
  pass.function.setType(
      builder.getFunctionType(body.getArgumentTypes(), end->getOperandTypes()));
  pass.function.setPrivate();
  pass.function->setDiscardableAttrs(function->getDiscardableAttrDictionary());
  DictionaryAttr asTotal = builder.getDictionaryAttr(
      builder.getNamedAttr(totalAttrName, builder.getUnitAttr()));
  SmallVector<DictionaryAttr> attrs(body.getNumArguments());
  for (Value total : loop.getRegionIterArgs())
    if (auto maker = makers.find(total);
        maker != makers.end() && maker->second.first == number)
      attrs[cast<BlockArgument>(maker->second.second).getArgNumber()] = asTotal;
  pass.function.setAllArgAttrs(attrs);
}

void Outliner::buildPipeline() {
  OpBuilder builder(loop);
  auto pipeline = PipelineOp::create(builder, loop.getLoc(),
                                     loop.getResultTypes(), loop.getInitArgs());
  Block &old = *loop.getBody();
  Block *body = builder.createBlock(&pipeline.getRegion());
  IRMapping values;
  for (BlockArgument argument : old.getArguments())
    values.map(argument,
               body->addArgument(argument.getType(), argument.getLoc()));

  SmallVector<Value> totals(loop.getNumResults());
  for (auto [number, pass] : llvm::enumerate(outlines)) {
    auto call = PassOp::create(
        builder, pass.loc,
        pass.function.getResultTypes().drop_front(pass.sent.size()), pass.kind,
        pass.stage, pass.function.getName(),
        llvm::map_to_vector(
            pass.inputs,
            [&](Value input) { return values.lookupOrDefault(input); }),
        pass.received.size(), pass.sent.size());
    ValueRange results = call.getResults();
    values.map(pass.outputs, results.take_front(pass.outputs.size()));
    size_t position = pass.outputs.size();
    for (auto [total, next] : llvm::zip_equal(totals, loop.getYieldedValues()))
      if (makers.at(next).first == number)
        total = results[position++];
  }
  CarryOp::create(builder, loop.getLoc(), totals);
  loop->replaceAllUsesWith(pipeline);
  loop.erase();
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

SmallVector<Operation *> Outliner::run() {
  for (Outline &pass : outlines)
    buildBody(pass);
  findOutputs();
  SymbolTable symbols(function->getParentOp());
  SmallVector<Operation *> functions;
  for (Outline &pass : outlines) {
    finishFunction(pass);
    Operation *previous = functions.empty() ? function : functions.back();
    symbols.insert(pass.function, ++previous->getIterator());
    functions.push_back(pass.function);
  }
  buildPipeline();
  return functions;
}

double
stages::estimateOutlinedPeak(FunctionOpInterface function,
                             function_ref<void(FunctionOpInterface)> finish) {
  auto copy = cast<FunctionOpInterface>(function->clone());
  SymbolTable(function->getParentOp()).insert(copy);
  finish(copy);
  SmallVector<MarkedPass> passes = findMarkedPasses(copy);
  confineBarriers(passes);
  SmallVector<Operation *> made = Outliner(copy, passes).run();
  double peak = estimateMemory(copy).peakBytes;
  made.push_back(copy);
  for (Operation *op : made)
    op->erase();
  return peak;
}

namespace {
struct OutlinePassesPass : mw::impl::OutlinePassesBase<OutlinePassesPass> {
  void runOnOperation() override {
    if (!StageSettings::get(getOperation()))
      return markAllAnalysesPreserved();
    for (FunctionOpInterface function :
         llvm::to_vector(getOperation().getOps<FunctionOpInterface>())) {
      SmallVector<MarkedPass> passes = findMarkedPasses(function);
      if (passes.empty() || !getRank(function))
        continue;
      confineBarriers(passes);
      if (failed(verifyMarkedPasses(passes)))
        return signalPassFailure();
      Outliner(function, passes).run();
    }
  }
};
} // namespace
