//===- CutStages.cpp - Cuts a program into stages -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Positions.h lays both passes along one line, and is the place to start.
// Profile.h prices that line, Balance.cpp cuts it, and Rearrange.h rewrites the
// loop.
//
//===----------------------------------------------------------------------===//

#include "Analysis/Hardware.h"
#include "Analysis/TrainingStep.h"
#include "Analysis/Trips.h"
#include "Transforms/Stages/Cut/Profile.h"
#include "Transforms/Stages/Cut/Rearrange.h"
#include "Transforms/Stages/Cut/SingleTrip.h"
#include "Transforms/Stages/Passes.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Transforms/Stages.h"

namespace mlir::mw {
#define GEN_PASS_DEF_CUTSTAGES
#include "meshwright/Transforms/Stages/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;
using meshwright::Machine;

/// Annotations were checked before planning, which leaves manual regions.
static LogicalResult verifyAxisIsFree(FunctionOpInterface function,
                                      const StageSettings &settings) {
  MeshOp mesh = getPartitionMesh(function);
  std::optional<AxisRef> axis = findStageAxis(mesh);
  if (!axis || axis->size != settings.numRanks)
    return emitError(function.getLoc(), "the mesh of @")
           << function.getName() << " has no axis \"" << settings.axis
           << "\" of " << settings.numRanks << " for the stages";
  WalkResult result = function.walk([&](Operation *op) -> WalkResult {
    if (!usesStageAxis(op))
      return success();
    return emitError(op->getLoc(), "this op cannot use \"")
           << settings.axis << "\", since the stages run along it";
  });
  return failure(result.wasInterrupted());
}

/// Copies as much as leaves an op of the forward pass for each stage.
static Copies findCopies(Block &block, Operation *forwardEnd,
                         int64_t numStages) {
  Copies copies(block, /*isSparing=*/false);
  auto forward =
      llvm::make_range(block.begin(), forwardEnd ? ++forwardEnd->getIterator()
                                                 : block.back().getIterator());
  if (llvm::count_if(forward, [&](Operation &op) {
        return !copies.contains(&op);
      }) >= numStages)
    return copies;
  return Copies(block, /*isSparing=*/true);
}

/// Finds the end of the forward pass, and makes the loop if there is none.
static FailureOr<Operation *> findPasses(FunctionOpInterface function,
                                         const StageSettings &settings) {
  Operation *forwardEnd = findForwardEnd(function);
  if (scf::ForOp loop = findMicrobatchLoop(function)) {
    if (loop.getStaticTripCount() &&
        static_cast<int64_t>(getTripCount(loop)) == settings.numMicrobatches &&
        matchPattern(loop.getLowerBound(), m_Zero()) &&
        matchPattern(loop.getStep(), m_One()) &&
        loop.getInductionVar().getType().isIndex())
      return forwardEnd;
    return emitError(loop.getLoc(), "this loop must count an index through the "
                                    "schedule's ")
           << settings.numMicrobatches << " micro-batches";
  }
  if (settings.numMicrobatches != 1)
    return emitError(function.getLoc(),
                     "a pipeline cannot run these micro-batches, since the "
                     "gradient of each depends on the others");

  // In a model of scalars, no size tells the passes apart.
  Block &body = function.front();
  if (!forwardEnd && settings.getTiedArgument(1) &&
      function.getNumResults() > 1)
    forwardEnd = body.back().getOperand(0).getDefiningOp();
  return buildSingleTrip(function, forwardEnd,
                         findCopies(body, forwardEnd, settings.numStages));
}

static LogicalResult verifyPins(FunctionOpInterface function,
                                const Positions &positions, int64_t numStages) {
  int64_t numPins = 0;
  for (Operation *op : positions.getForward())
    if (op->hasAttr(cutAttrName) && ++numPins == numStages)
      return emitError(op->getLoc(), "this cut is one too many for ")
             << numStages << " stages";
  // The backward pass may have copies of them.
  Operation *last =
      positions.getForward().empty() ? nullptr : positions.getForward().back();
  Block &body = getPassesBlock(function);
  WalkResult result = function.walk([&](BarrierOp pin) -> WalkResult {
    Operation *top = body.findAncestorOpInBlock(*pin);
    if (!pin->hasAttr(cutAttrName) || top == pin ||
        (top && last && last->isBeforeInBlock(top)))
      return success();
    return emitError(pin.getLoc(), "a stage cannot end here, ")
           << (top ? "inside another op" : "outside the micro-batches");
  });
  return failure(result.wasInterrupted());
}

static Homes assignStages(const Positions &positions, ArrayRef<size_t> cuts) {
  Homes homes;
  for (bool isBackward : {false, true})
    for (Operation *op :
         isBackward ? positions.getBackward() : positions.getForward())
      homes[op] = {llvm::upper_bound(cuts, positions.at(op)) - cuts.begin() - 1,
                   isBackward};
  return homes;
}

static LogicalResult cutStages(FunctionOpInterface function,
                               const StageSettings &settings,
                               const Machine &machine) {
  if (failed(verifyAxisIsFree(function, settings)))
    return failure();
  FailureOr<Operation *> forwardEnd = findPasses(function, settings);
  if (failed(forwardEnd))
    return failure();
  scf::ForOp loop = findMicrobatchLoop(function);
  Copies copies = findCopies(*loop.getBody(), *forwardEnd, settings.numStages);
  Positions positions(loop, *forwardEnd, copies, settings);
  if (failed(verifyPins(function, positions, settings.numStages)))
    return failure();

  bool hasBackward = !positions.getBackward().empty();
  if (auto schedule = settings.getSchedule();
      hasBackward && !schedule->runs(0, pipeline::ActionKind::Backward) &&
      !schedule->runs(0, pipeline::ActionKind::InputGradient))
    return emitError(function.getLoc(), "@")
           << function.getName()
           << " has a backward pass, but the schedule runs none";

  SmallVector<size_t> cuts =
      balance(measure(function, *forwardEnd, positions, copies, machine),
              settings, hasBackward);
  if (std::ranges::adjacent_find(cuts) != cuts.end())
    emitWarning(function.getLoc(), "@")
        << function.getName() << " has too few ops for " << settings.numStages
        << " stages, so some only pass their input on";
  Homes homes = assignStages(positions, cuts);
  if (failed(rearrange(separateTiedSums(loop, homes), homes, copies, settings,
                       hasBackward)))
    return failure();
  return verifyMarkedPasses(findMarkedPasses(function));
}

namespace {
struct CutStagesPass : mw::impl::CutStagesBase<CutStagesPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    std::optional<StageSettings> settings = StageSettings::get(module);
    auto function = module.lookupSymbol<FunctionOpInterface>(mainFunctionName);
    // A function that says where its arguments are needs no cut.
    if (!settings || !function || !function.getFunctionBody().hasOneBlock() ||
        !getPartitionMesh(function) || getDispatch(function) ||
        !findMarkedPasses(function).empty() ||
        llvm::any_of(llvm::seq(function.getNumArguments()),
                     [&](unsigned index) {
                       return !getArgumentRanks(function, index).empty();
                     }))
      return markAllAnalysesPreserved();

    FailureOr<Machine> machine = loadMachine(module);
    if (failed(machine) || failed(cutStages(function, *settings, *machine)))
      signalPassFailure();
  }
};
} // namespace
