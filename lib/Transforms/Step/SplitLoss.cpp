//===- SplitLoss.cpp - The logits and the loss in pieces ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "Dialect/StageSettings.h"
#include "Transforms/Step/TimeSplit.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "meshwright/Transforms/Step.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <numeric>

namespace mlir::mw {
#define GEN_PASS_DEF_SPLITLOSS
#include "meshwright/Transforms/Step/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// Large enough to keep a GPU busy, and small beside what a layer holds.
static constexpr double pieceBytes = 256 << 20;

/// The last contraction with a weight on the way to the loss, or null. The ops
/// on that way are added to `needed`.
static Operation *findLogits(FunctionOpInterface function,
                             const DenseSet<Value> &weights,
                             DenseSet<Operation *> &needed) {
  needed.insert_range(findLossReductions(function));
  for (Operation &op : llvm::reverse(getPassesBlock(function))) {
    if (!needed.contains(&op))
      continue;
    if (op.getNumResults() == 1 && getWork(&op).flops > 0 &&
        llvm::any_of(op.getOperands(),
                     [&](Value operand) { return weights.contains(operand); }))
      return &op;
    forEachRead(
        &op, [&](OpOperand &use) { needed.insert(use.get().getDefiningOp()); });
  }
  return nullptr;
}

/// `logits` and what follows from them, as far as the next contractions. In a
/// backward pass, those give its operands' gradients.
static DenseSet<Operation *>
findHead(Operation *logits, const DenseSet<Operation *> &leadsToLoss) {
  DenseSet<Operation *> head = {logits};
  DenseSet<Operation *> beyond;
  for (Operation *op = logits->getNextNode(); op; op = op->getNextNode()) {
    bool follows = false, isBeyond = false;
    forEachRead(op, [&](OpOperand &use) {
      Operation *source = use.get().getDefiningOp();
      follows |= head.contains(source);
      isBeyond |= beyond.contains(source);
    });
    if (follows && !isBeyond)
      head.insert(op);
    if (isBeyond ||
        (follows && getWork(op).flops > 0 && !leadsToLoss.contains(op)))
      beyond.insert(op);
  }
  return head;
}

/// The dimensions of `logits` that the weight lacks, longest first.
static SmallVector<unsigned> findTokenDims(Operation *logits,
                                           const DenseSet<Value> &weights) {
  SmallVector<unsigned> dims;
  auto described = dyn_cast<ShardingRuleOpInterface>(logits);
  FailureOr<ShardingRule> rule =
      described ? described.getShardingRule() : FailureOr<ShardingRule>();
  if (failed(rule))
    return dims;
  for (auto [index, dim] : llvm::enumerate(rule->results.front().dims))
    if (dim.factors.size() == 1 &&
        llvm::none_of(rule->operands,
                      [&, &dim = dim](const OperandRule &operand) {
                        return weights.contains(operand.use->get()) &&
                               hasFactor(operand.dims, dim.factors.front());
                      }))
      dims.push_back(index);
  ArrayRef<int64_t> shape = getTensorType(logits->getResult(0)).getShape();
  std::ranges::sort(dims, {},
                    [&](unsigned dim) { return std::pair(-shape[dim], dim); });
  return dims;
}

static std::optional<Obstacle> trySplit(FunctionOpInterface function,
                                        Operation *logits,
                                        const DenseSet<Operation *> &head,
                                        unsigned dim, int64_t count) {
  TimeSplit split(function, count, [&](Operation *op) {
    return head.contains(op) ||
           (op->getNumResults() > 0 && !split.isLearned(op->getResult(0)));
  });
  if (!split.spreadFrom(logits->getResult(0), {dim, /*stride=*/1}))
    return Obstacle{logits,
                    "has no dimension of tokens that this number divides"};
  // Little would be gained if the logits were put together again.
  double size = getVolume(getTensorType(logits->getResult(0)).getShape());
  auto isLikeLogits = [&](Value value) {
    Operation *source = value.getDefiningOp();
    return split.pieces.contains(value) && head.contains(source) &&
           (source == logits || getWork(source).flops == 0) &&
           getVolume(getTensorType(value).getShape()) >= size;
  };
  if (std::optional<Obstacle> obstacle = split.findObstacle([&](Operation *op) {
        bool readsLogits = false;
        forEachRead(op, [&](OpOperand &use) {
          readsLogits |= isLikeLogits(use.get());
        });
        return !readsLogits;
      }))
    return obstacle;
  auto built = buildTimeLoop(split, /*takesWeights=*/false);
  if (auto *obstacle = std::get_if<Obstacle>(&built))
    return *obstacle;
  return std::nullopt;
}

namespace {
struct SplitLossPass : mw::impl::SplitLossBase<SplitLossPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult run(ModuleOp module);
  /// The least divisor of `extent` that makes the pieces small enough.
  int64_t chooseCount(RankedTensorType logits, int64_t extent);
};
} // namespace

int64_t SplitLossPass::chooseCount(RankedTensorType logits, int64_t extent) {
  int64_t numDevices = 1;
  if (auto meshes = getOperation().getOps<MeshOp>(); !meshes.empty())
    numDevices = (*meshes.begin()).getMesh().getNumDevices() /
                 findStageAxis(*meshes.begin()).value_or(AxisRef()).size;
  constexpr int64_t maxCount = 1024;
  double wanted = getVolume(logits.getShape()) * sizeof(float) /
                  static_cast<double>(numDevices) / pieceBytes;
  // Each piece must still split over the devices as the whole may.
  extent /= std::gcd(extent, numDevices);
  int64_t best = 1;
  for (int64_t next = 2;
       static_cast<double>(best) < wanted && next <= std::min(extent, maxCount);
       ++next)
    if (extent % next == 0)
      best = next;
  return best;
}

LogicalResult SplitLossPass::run(ModuleOp module) {
  if (count < 0 || count > Mesh::maxDevices)
    return emitError(UnknownLoc::get(&getContext()),
                     "'loss-pieces' must be from 1 to ")
           << Mesh::maxDevices;
  auto refuse = [&](Location loc, const Twine &reason) -> LogicalResult {
    if (count <= 1)
      return success();
    return emitError(loc) << "cannot compute the loss in " << count.getValue()
                          << " pieces: " << reason;
  };
  auto function = module.lookupSymbol<FunctionOpInterface>(mainFunctionName);
  if (!function || !function.getFunctionBody().hasOneBlock() ||
      getPartitionMesh(function))
    return refuse(module.getLoc(),
                  "that needs a function @" + mainFunctionName +
                      " of one block that is not yet partitioned");
  DenseSet<Value> weights = findWeights(function);
  DenseSet<Operation *> leadsToLoss;
  Operation *logits = findLogits(function, weights, leadsToLoss);
  if (!logits || isa<OpaqueOp>(logits))
    return refuse(
        function.getLoc(),
        "it does not come from a Linalg contraction with a parameter");

  DenseSet<Operation *> head = findHead(logits, leadsToLoss);
  std::optional<Obstacle> first;
  RankedTensorType type = getTensorType(logits->getResult(0));
  for (unsigned dim : findTokenDims(logits, weights)) {
    int64_t numPieces =
        count > 0 ? count : chooseCount(type, type.getDimSize(dim));
    if (numPieces == 1)
      continue;
    std::optional<Obstacle> obstacle =
        trySplit(function, logits, head, dim, numPieces);
    if (!obstacle)
      return success();
    first = first ? first : obstacle;
  }
  Obstacle obstacle =
      first.value_or(Obstacle{logits, "has no dimension of tokens"});
  return refuse(obstacle.op->getLoc(),
                "'" + getDisplayName(obstacle.op).getValue() + "' " +
                    obstacle.reason);
}
