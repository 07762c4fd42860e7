//===- Owners.cpp - Slices that one device holds --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// One layer of a stack that is split by layers is a pending sum, to which all
// but its owner add zeros. A broadcast from the owner sends half of what an
// all-reduce does. That the position lies in some device's block is asserted
// where it is read.
//
//===----------------------------------------------------------------------===//

#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "Transforms/Comm/Optimize/Rewrites.h"
#include "meshwright/Dialect/CostInterface.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::mw;

/// A root is an attribute, so each owner takes a branch.
static constexpr int64_t maxOwners = 128;

namespace {
/// The test `position - axis_index * block < block`.
struct Ownership {
  Value position;
  int64_t block;
  AxisListAttr axes;
};
} // namespace

static std::optional<Ownership> matchOwnership(Value condition) {
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare || compare.getPredicate() != arith::CmpIPredicate::ult)
    return std::nullopt;
  auto local = compare.getLhs().getDefiningOp<arith::SubIOp>();
  std::optional<int64_t> block = getConstantIntValue(compare.getRhs());
  if (!local || block <= 0)
    return std::nullopt;
  Value device = local.getRhs();
  if (block != 1) {
    auto start = device.getDefiningOp<arith::MulIOp>();
    if (!start || getConstantIntValue(start.getRhs()) != block)
      return std::nullopt;
    device = start.getLhs();
  }
  auto index = device.getDefiningOp<AxisIndexOp>();
  if (!index)
    return std::nullopt;
  return Ownership{local.getLhs(), *block, index.getAxes()};
}

/// The condition, if `value` is some tensor where that holds and else zero.
static Value matchMask(Value value) {
  while (value.getDefiningOp() &&
         getMovement(value.getDefiningOp()).passesElementsOn())
    value = value.getDefiningOp()->getOperand(0);
  auto mask = value.getDefiningOp<linalg::GenericOp>();
  if (!mask || mask->getNumResults() != 1 || mask.getNumReductionLoops() > 0 ||
      !mask.getIndexingMapsArray().back().isPermutation())
    return nullptr;
  auto select =
      mask.getBlock()->back().getOperand(0).getDefiningOp<arith::SelectOp>();
  if (!select || !(matchPattern(select.getFalseValue(), m_AnyZeroFloat()) ||
                   matchPattern(select.getFalseValue(), m_Zero())))
    return nullptr;
  return select.getCondition().getParentBlock() != mask.getBlock()
             ? select.getCondition()
             : nullptr;
}

/// Whether `root` comes only from constants and the counters of loops, so that
/// all devices have the same.
static bool isCounted(Value root) {
  SetVector<Value> reached;
  reached.insert(root);
  for (size_t next = 0; next < reached.size(); ++next) {
    if (scf::ForOp loop = scf::getForInductionVarOwner(reached[next])) {
      reached.insert(loop.getLowerBound());
      reached.insert(loop.getStep());
      continue;
    }
    Operation *op = reached[next].getDefiningOp();
    if (!op || !isMemoryEffectFree(op) || isa<MWDialect>(op->getDialect()) ||
        (op->getNumRegions() > 0 && !isa<linalg::LinalgOp>(op)))
      return false;
    forEachRead(op, [&](OpOperand &use) { reached.insert(use.get()); });
  }
  return true;
}

/// Chooses among the owners from `first` up to `end` by bisection.
static Value buildBroadcast(OpBuilder &builder, AllReduceOp op, MeshOp mesh,
                            const Ownership &owner, int64_t first,
                            int64_t end) {
  Location loc = op.getLoc();
  if (end - first == 1)
    return BroadcastOp::create(builder, loc, op.getInput(), mesh,
                               mesh.resolve(owner.axes), first);
  int64_t middle = (first + end) / 2;
  Value isEarly = arith::CmpIOp::create(
      builder, loc, arith::CmpIPredicate::ult, owner.position,
      buildIndex(builder, loc, middle * owner.block));
  auto getBranch = [&](int64_t from, int64_t to) {
    return [&, from, to](OpBuilder &branch, Location) {
      scf::YieldOp::create(branch, loc,
                           buildBroadcast(branch, op, mesh, owner, from, to));
    };
  };
  return scf::IfOp::create(builder, loc, isEarly, getBranch(first, middle),
                           getBranch(middle, end))
      .getResult(0);
}

static LogicalResult broadcastFromOwner(AllReduceOp op,
                                        PatternRewriter &rewriter) {
  Value condition =
      op.getCombiner() == Combiner::Sum ? matchMask(op.getInput()) : nullptr;
  std::optional<Ownership> owner =
      condition ? matchOwnership(condition) : std::nullopt;
  if (!owner || !owner->position.getType().isIndex() ||
      !isCounted(owner->position))
    return failure();
  MeshOp mesh = MeshOp::lookup(op, op.getMeshAttr());
  AxisList axes = mesh.resolve(owner->axes);
  int64_t first = 0, end = getGroupSize(axes);
  if (std::optional<int64_t> position = getConstantIntValue(owner->position)) {
    first = std::clamp<int64_t>(*position / owner->block, 0, end - 1);
    end = first + 1;
  }
  // Between two devices, an all-reduce sends no more.
  if (sortAxes(axes) != sortAxes(mesh.resolve(op.getAxes())) ||
      getGroupSize(axes) <= 2 || end - first > maxOwners)
    return failure();
  rewriter.replaceOp(op,
                     buildBroadcast(rewriter, op, mesh, *owner, first, end));
  return success();
}

void mw::populateOwnerPatterns(RewritePatternSet &patterns) {
  patterns.add(broadcastFromOwner);
}
