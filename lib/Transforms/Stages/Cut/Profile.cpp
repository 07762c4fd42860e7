//===- Profile.cpp - What each position of a model costs ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Stages/Cut/Profile.h"
#include "Analysis/StepCost.h"
#include "Analysis/TrainingStep.h"
#include "Analysis/Trips.h"
#include "Dialect/StepSettings.h"
#include "Transforms/Common/Residuals.h"
#include "Transforms/Stages/Passes.h"
#include "meshwright/Dialect/Annotations.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;
using pipeline::StageCost;

/// The fields that add up over positions.
static constexpr std::array summedFields = {
    &StageCost::forward, &StageCost::inputGradient, &StageCost::weightGradient,
    &StageCost::residentBytes, &StageCost::savedBytes};

StageCost Profile::getCost(size_t begin, size_t end) const {
  StageCost cost = cuts[end].before;
  for (double StageCost::*field : summedFields)
    cost.*field -= cuts[begin].before.*field;
  cost.weightSavedBytes = cost.savedBytes;
  return cost;
}

namespace {
class Profiler {
public:
  Profiler(FunctionOpInterface function, const Positions &positions,
           const Copies &copies, const meshwright::Machine &machine);

  void addTimes();
  void addWeights();
  void addResiduals(Operation *forwardEnd);
  void addCrossings();
  Profile finish();

private:
  double getSeconds(Operation *op) const {
    return computing.lookup(op) + sending.lookup(op);
  }
  /// Until `finish`, a cut holds only what the position before it adds.
  Profile::Cut &after(size_t position) { return profile.cuts[position + 1]; }
  StageCost &costOf(Operation *op) { return after(positions.at(op)).before; }
  void addCrossing(Value value, size_t first, size_t last);

  FunctionOpInterface function;
  MeshOp mesh;
  StepSettings settings;
  const Positions &positions;
  const Copies &copies;
  /// The seconds of each op of the loop's body, for one micro-batch.
  DenseMap<Operation *, double> computing, sending;
  meshwright::CostModel network;
  Profile profile;
  std::vector<double> crossingBytes;
};
} // namespace

Profiler::Profiler(FunctionOpInterface function, const Positions &positions,
                   const Copies &copies, const meshwright::Machine &machine)
    : function(function), mesh(getPartitionMesh(function)),
      settings(StepSettings::get(function)), positions(positions),
      copies(copies), network(mesh.getMesh(), machine),
      crossingBytes(positions.size() + 1) {
  profile.cuts.resize(positions.size() + 1);
  profile.memoryLimit = settings.memoryLimit.value_or(machine.memory);
  Block &body = getPassesBlock(function);
  double numMicrobatches = getTripCount(body.getParentOp());
  for (const Activity &activity : estimateStep(function, machine).activities)
    if (Operation *op = body.findAncestorOpInBlock(*activity.op))
      (activity.traffic ? sending : computing)[op] +=
          activity.count * activity.seconds / numMicrobatches;
}

void Profiler::addTimes() {
  for (Operation *op : positions.getForward()) {
    costOf(op).forward += getSeconds(op);
    after(positions.at(op)).numProducts += multiplies(op);
    if (op->hasAttr(cutAttrName))
      profile.pinned.push_back(positions.at(op) + 1);
  }
  // The others finish a weight's gradient, whose reduction mostly leaves the
  // loop.
  DenseSet<Operation *> leadsToProduct;
  for (Operation *op : llvm::reverse(positions.getBackward())) {
    bool isUrgent = leadsToProduct.contains(op);
    (isUrgent ? costOf(op).inputGradient : costOf(op).weightGradient) +=
        isUrgent ? getSeconds(op) : computing.lookup(op);
    if (isUrgent || multiplies(op))
      forEachRead(op, [&](OpOperand &use) {
        leadsToProduct.insert(use.get().getDefiningOp());
      });
  }
}

void Profiler::addWeights() {
  // Uses that are this far apart are likely to be in two stages.
  size_t far = positions.size() / StageSettings::get(function)->numStages;
  for (const auto &[source, uses] : positions.getUses()) {
    Type type = source.getType(), element = getElementTypeOrSelf(type);
    double bytes = getTensorBytes(type);
    if (bytes > 0 && copies.isLearned(source) &&
        !positions.getBackward().empty())
      bytes += settings.getStateBytes(type) +
               bytes / getElementBytes(element) *
                   getElementBytes(settings.getSumType(element));
    std::optional<size_t> counted;
    for (size_t use : uses) {
      if (counted && use - *counted <= far)
        continue;
      after(use).before.residentBytes += bytes;
      counted = use;
    }
  }
}

void Profiler::addResiduals(Operation *forwardEnd) {
  // What `mw-fit-memory` may do counts for memory, and what it must for time.
  double share = 1;
  if (settings.recompute != Recomputation::None) {
    bool isOptional = settings.recompute == Recomputation::Auto;
    Residuals residuals(function, forwardEnd);
    double all = 0, kept = 0;
    for (size_t segment : llvm::seq(residuals.getNumSegments())) {
      Residuals::Choice choice = residuals.choose(
          segment, isOptional ? Recomputation::Full : settings.recompute);
      all += residuals.choose(segment, Recomputation::None).keptBytes;
      kept += choice.keptBytes;
      for (Operation *op : choice.remade)
        if (!isOptional && positions.find(op))
          costOf(op).inputGradient += getSeconds(op);
    }
    share = all > 0 ? kept / all : 1;
  }

  DenseSet<Value> saved;
  for (Operation *op : positions.getBackward())
    forEachRead(op, [&](OpOperand &use) {
      Value root = use.get();
      while (isa<OpResult>(root) && getViewed(cast<OpResult>(root)))
        root = getViewed(cast<OpResult>(root));
      saved.insert(root);
    });
  for (Operation *op : positions.getForward())
    for (Value result : op->getResults())
      if (saved.contains(result))
        costOf(op).savedBytes += share * getTensorBytes(result.getType());
}

/// Whether a receiver knows how large the message is. Vectors stand for routed
/// rows, of which only the run knows the number.
static bool hasKnownSize(ShapedType type) {
  return type.hasStaticShape() && !isa<VectorType>(type.getElementType());
}

void Profiler::addCrossing(Value value, size_t first, size_t last) {
  if (!isLarge(value))
    return;
  int64_t count = hasKnownSize(cast<ShapedType>(value.getType()))
                      ? 1
                      : Profile::Cut::prohibitive;
  after(first).numCrossing += count;
  after(last).numCrossing -= count;
  crossingBytes[first + 1] += getTensorBytes(value.getType());
  crossingBytes[last + 1] -= getTensorBytes(value.getType());
}

void Profiler::addCrossings() {
  for (Operation *op : llvm::concat<Operation *const>(
           positions.getForward(), positions.getBackward())) {
    size_t own = positions.at(op);
    for (Value result : op->getResults()) {
      size_t first = own, last = own;
      for (Operation *user : result.getUsers()) {
        size_t read =
            positions.find(op->getBlock()->findAncestorOpInBlock(*user))
                .value_or(own);
        first = std::min(first, read);
        last = std::max(last, read);
      }
      addCrossing(result, first, last);
    }
    // A weight would be held twice, as when the source recomputes a whole
    // layer.
    forEachRead(op, [&](OpOperand &use) {
      std::optional<size_t> home = positions.findUse(use.get(), own);
      if (home && copies.isLearned(use.get()))
        addCrossing(use.get(), std::min(own, *home), std::max(own, *home));
    });
  }
}

Profile Profiler::finish() {
  AxisList axis = {*findStageAxis(mesh)};
  double numPasses = positions.getBackward().empty() ? 1 : 2, bytes = 0;
  for (size_t index = 1; index < profile.cuts.size(); ++index) {
    Profile::Cut &cut = profile.cuts[index];
    const Profile::Cut &previous = profile.cuts[index - 1];
    for (double StageCost::*field : summedFields)
      cut.before.*field += previous.before.*field;
    cut.numProducts += previous.numProducts;
    cut.numCrossing += previous.numCrossing;
    bytes += crossingBytes[index];
    if (index < positions.size())
      cut.before.transfer = network.estimateSeconds(
          meshwright::CollectiveKind::Permute, axis, bytes / numPasses);
  }
  return std::move(profile);
}

Profile stages::measure(FunctionOpInterface function, Operation *forwardEnd,
                        const Positions &positions, const Copies &copies,
                        const meshwright::Machine &machine) {
  Profiler profiler(function, positions, copies, machine);
  profiler.addTimes();
  profiler.addWeights();
  if (forwardEnd)
    profiler.addResiduals(forwardEnd);
  profiler.addCrossings();
  return profiler.finish();
}
