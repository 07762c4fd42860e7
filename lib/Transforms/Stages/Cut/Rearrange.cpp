//===- Rearrange.cpp - Turns an assignment into passes --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Stages/Cut/Rearrange.h"
#include "Analysis/TrainingStep.h"
#include "Transforms/Common/Accumulation.h"
#include "Transforms/Stages/Passes.h"
#include "mlir/IR/IRMapping.h"

#include <map>

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;

namespace {
struct PassContents {
  /// In their old order.
  SmallVector<Operation *> ops;
  SetVector<Value> sent;
};

class Rearranger {
public:
  Rearranger(scf::ForOp loop, const Homes &homes, const Copies &copies,
             int64_t numStages)
      : loop(loop), body(*loop.getBody()), homes(homes), copies(copies),
        forward(numStages), backward(numStages), locals(numStages) {}

  LogicalResult run(bool hasBackward);

private:
  /// For each stage, whether only its backward pass needs a value.
  using Needs = std::map<int64_t, bool>;

  PassContents &getPass(Home home) {
    return (home.isBackward ? backward : forward)[home.stage];
  }
  void require(Value value, Home reader);
  void addOp(Operation *op, Home home);
  void findContents();
  void addCounters();
  void buildPass(Home home, ArrayRef<Value> received);

  scf::ForOp loop;
  Block &body;
  const Homes &homes;
  const Copies &copies;
  std::vector<PassContents> forward, backward;
  DenseMap<Operation *, Needs> needs;
  SetVector<Value> counters;
  /// What stands for a value in each stage.
  std::vector<IRMapping> locals;
  SmallVector<Value> newInits;
};
} // namespace

void Rearranger::require(Value value, Home reader) {
  Operation *op = value.getDefiningOp();
  if (copies.isCounter(value))
    counters.insert(value);
  if (!op || op->getBlock() != &body)
    return;
  auto home = homes.find(op);
  if (home == homes.end()) {
    needs[op].try_emplace(reader.stage, true).first->second &=
        reader.isBackward;
    return;
  }
  // The stages in between hand it on.
  for (int64_t stage = home->second.stage; stage < reader.stage; ++stage)
    forward[stage].sent.insert(value);
  for (int64_t stage = home->second.stage; stage > reader.stage; --stage)
    backward[stage].sent.insert(value);
}

void Rearranger::addOp(Operation *op, Home home) {
  getPass(home).ops.push_back(op);
  forEachRead(op, [&](OpOperand &use) { require(use.get(), home); });
}

void Rearranger::findContents() {
  int64_t last = std::ssize(forward) - 1;
  for (auto [carried, next] :
       llvm::zip_equal(loop.getRegionIterArgs(), loop.getYieldedValues())) {
    if (homes.contains(next.getDefiningOp()))
      continue;
    // It takes a stage next to no time to count, so all do.
    int64_t first = copies.isCounter(carried) ? 0 : last;
    for (int64_t stage : llvm::seq_inclusive(first, last))
      require(next, {stage, /*isBackward=*/false});
  }
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    if (auto home = homes.find(&op); home != homes.end())
      addOp(&op, home->second);
    for (auto [stage, isBackward] : needs.lookup(&op))
      addOp(&op, {stage, isBackward});
  }
  for (PassContents &pass : llvm::concat<PassContents>(forward, backward))
    std::ranges::reverse(pass.ops);
}

/// The last stage keeps the counter that the loop has.
void Rearranger::addCounters() {
  for (Value counter : counters) {
    for (IRMapping &local : llvm::drop_end(locals)) {
      newInits.push_back(
          loop.getInitArgs()[cast<BlockArgument>(counter).getArgNumber() - 1]);
      local.map(counter, body.addArgument(counter.getType(), counter.getLoc()));
    }
  }
}

void Rearranger::buildPass(Home home, ArrayRef<Value> received) {
  PassContents &pass = getPass(home);
  IRMapping &local = locals[home.stage];
  auto builder = OpBuilder::atBlockTerminator(&body);
  Location loc = pass.ops.empty() ? loop.getLoc() : pass.ops.back()->getLoc();
  auto begin = BeginPassOp::create(
      builder, received.empty() ? loop.getLoc() : received.front().getLoc(),
      llvm::map_to_vector(
          received,
          [](Value value) { return getMessageType(value.getType()); }),
      home.isBackward ? PassKind::Backward : PassKind::Forward, home.stage);
  for (auto [value, message] : llvm::zip_equal(received, begin.getReceived()))
    local.map(value, buildUnpacking(builder, message, value.getType()));

  for (Operation *op : pass.ops) {
    if (!homes.contains(op)) {
      builder.clone(*op, local);
      continue;
    }
    op->moveBefore(body.getTerminator());
    forEachRead(
        op, [&](OpOperand &use) { use.set(local.lookupOrDefault(use.get())); });
  }
  EndPassOp::create(
      builder, loc, llvm::map_to_vector(pass.sent, [&](Value value) {
        return buildPacking(builder, local.lookupOrDefault(value));
      }));
}

LogicalResult Rearranger::run(bool hasBackward) {
  findContents();
  for (PassContents &pass : llvm::concat<PassContents>(forward, backward))
    for (Value value : pass.sent)
      if (failed(verifySendable(value)))
        return failure();

  addCounters();
  int64_t numStages = std::ssize(forward);
  ArrayRef<Value> message;
  for (int64_t stage : llvm::seq(numStages)) {
    buildPass({stage, /*isBackward=*/false}, message);
    message = forward[stage].sent.getArrayRef();
  }
  for (int64_t stage = numStages; hasBackward && stage-- > 0;) {
    buildPass({stage, /*isBackward=*/true}, message);
    message = backward[stage].sent.getArrayRef();
  }

  Operation *yield = body.getTerminator();
  size_t numOld = yield->getNumOperands();
  for (Value counter : counters) {
    Value next =
        yield->getOperand(cast<BlockArgument>(counter).getArgNumber() - 1);
    for (IRMapping &local : llvm::drop_end(locals))
      yield->insertOperands(yield->getNumOperands(), local.lookup(next));
  }
  for (OpOperand &use : yield->getOpOperands().take_front(numOld))
    if (!homes.contains(use.get().getDefiningOp()))
      use.set(locals.back().lookupOrDefault(use.get()));

  // The copied ops' originals are all that is left before the first pass.
  for (Operation *op = (*body.getOps<BeginPassOp>().begin())->getPrevNode();
       op;)
    std::exchange(op, op->getPrevNode())->erase();
  for (BarrierOp pin : llvm::make_early_inc_range(body.getOps<BarrierOp>())) {
    // A total must be made in a pass, and a barrier may be all that does.
    if (pin->removeDiscardableAttr(cutAttrName) &&
        !llvm::is_contained(pin->getUsers(), yield)) {
      pin->replaceAllUsesWith(pin.getInputs());
      pin.erase();
    }
  }
  addInits(loop, newInits);
  return success();
}

static bool takesMicrobatchesInTurn(const pipeline::Schedule &schedule) {
  std::vector<int32_t> next(schedule.getNumStages());
  for (int32_t rank : llvm::seq(schedule.getNumRanks()))
    for (const pipeline::Action &action : schedule.getActions(rank))
      if (action.kind == pipeline::ActionKind::Forward &&
          action.microbatch != next[action.stage]++)
        return false;
  return true;
}

LogicalResult stages::rearrange(scf::ForOp loop, const Homes &homes,
                                const Copies &copies,
                                const StageSettings &settings,
                                bool hasBackward) {
  if (llvm::any_of(loop.getRegionIterArgs(),
                   [&](Value value) { return copies.isCounter(value); }) &&
      !takesMicrobatchesInTurn(*settings.getSchedule()))
    return emitError(loop.getLoc(),
                     "this loop counts its micro-batches, so the schedule must "
                     "run each stage's forward passes in their order");
  return Rearranger(loop, homes, copies, settings.numStages).run(hasBackward);
}
