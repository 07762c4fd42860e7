//===- Tensors.cpp - Ops that move elements -------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Partition/VerifySpmd/Checker.h"
#include "meshwright/Dialect/ScatterOps.h"
#include "meshwright/Dialect/ShardingInterfaces.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::mw;

static ArrayRef<int64_t> getShape(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

/// The split of a dimension that merges `group` of the dimensions of `source`.
/// A device's elements must stay consecutive for it to be known.
static Split collapse(const Facts &source, ArrayRef<int64_t> shape,
                      ArrayRef<int64_t> group) {
  Split merged = source.getSplit(group.front());
  bool followsUnits = true;
  for (int64_t dim : group.drop_front()) {
    Split next = source.getSplit(dim);
    followsUnits &= shape[dim - 1] == 1;
    if (next.kind != merged.kind || (next.axes && !followsUnits))
      return Split::getUnknown();
    merged.axes |= next.axes;
  }
  return merged;
}

/// Appends the splits of the `extents` into which a dimension is expanded.
static void expand(Split source, ArrayRef<int64_t> extents, Splits &dims) {
  if (!source.axes || extents.size() == 1)
    return dims.append(extents.size(), source);
  // Blocks are consecutive, so the axes split the major dimensions. They stop
  // at the first of which a device holds several elements, or before it.
  size_t last =
      llvm::find_if(extents.drop_back(),
                    [](int64_t extent) {
                      return extent > 1 || ShapedType::isDynamic(extent);
                    }) -
      extents.begin();
  dims.append(last + 1, last == 0 ? source : Split::getUnknown());
  dims.append(extents.size() - last - 1, Split::along(0));
}

/// A reshape's rule leaves out dimensions of size one. In a shard those may
/// well be split, so it is of no use here.
Splits SpmdChecker::getReshapedSplits(Operation *op) {
  Facts source = get(op->getOperand(0));
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  Splits dims;
  if (auto merge = dyn_cast<tensor::CollapseShapeOp>(op)) {
    for (ArrayRef<int64_t> group : merge.getReassociationIndices())
      dims.push_back(collapse(source, merge.getSrcType().getShape(), group));
    return dims;
  }
  for (auto [dim, group] : llvm::enumerate(
           cast<tensor::ExpandShapeOp>(op).getReassociationIndices()))
    expand(source.getSplit(dim), shape.slice(group.front(), group.size()),
           dims);
  return dims;
}

static ShardingRule getRuleOrWhole(Operation *op) {
  if (auto described = dyn_cast<ShardingRuleOpInterface>(op))
    if (FailureOr<ShardingRule> rule = described.getShardingRule();
        succeeded(rule))
      return std::move(*rule);
  return ShardingRule::getWhole(op);
}

/// Whether `dim` of `use` may stand for more than one dimension of its op's
/// result. In a shard, one that is split down to one element looks like those
/// that a slice drops.
static bool isAmbiguous(OpOperand &use, size_t dim) {
  auto insert = dyn_cast<tensor::InsertSliceOp>(use.getOwner());
  return insert && getShape(use.get())[dim] == 1 &&
         getShape(use.get()).size() < getShape(insert).size();
}

/// Gives `contents` to the results of `op`, with the splits that its sharding
/// rule implies. Reading part of a split dimension may be how a device finds
/// its term of a sum, so the axes of dimensions that end here become unknown.
void SpmdChecker::defineByRule(Operation *op, Contents contents) {
  if (llvm::none_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) &&
      op->getNumRegions() == 0) {
    for (Value result : op->getResults())
      define(result, contents);
    return;
  }

  ShardingRule rule = getRuleOrWhole(op);
  Splits factors(rule.factors.size());
  for (const OperandRule &operand : rule.operands) {
    Facts input = get(operand.use->get());
    for (auto [index, dim] : llvm::enumerate(operand.dims)) {
      Split split = input.getSplit(index);
      if (dim.factors.size() != 1 ||
          rule.factors[dim.factors.front()].leavesUnreduced() ||
          (split.axes && isAmbiguous(*operand.use, index))) {
        contents.unknown |= split.getPossibleAxes();
        continue;
      }
      // In a shard, a dimension that is broadcast can look like one that is
      // split down to one element.
      unsigned factor = dim.factors.front();
      if (split.axes || !split.isKnown() || rule.factors[factor].size != 1)
        factors[factor].join(dim.window ? split.getWindow() : split);
    }
  }

  for (auto [result, resultRule] :
       llvm::zip_equal(op->getResults(), rule.results)) {
    Splits dims;
    for (auto [dim, extent] : llvm::zip(resultRule.dims, getShape(result)))
      dims.push_back(dim.factors.size() == 1 ? factors[dim.factors.front()]
                     : extent == 1           ? Split()
                                             : Split::getUnknown());
    define(result, contents, dims);
  }
}

/// Whether `use` gives elements to its op's result, and not positions or sizes.
static bool givesElements(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<tensor::ConcatOp, tensor::FromElementsOp>(op))
    return true;
  if (isa<tensor::InsertOp, tensor::InsertSliceOp, tensor::ScatterOp>(op))
    return use.getOperandNumber() < 2;
  return use.getOperandNumber() == 0 && !isa<tensor::GenerateOp>(op);
}

void SpmdChecker::visitTensorOp(Operation *op) {
  // All shards of a tensor have one shape.
  if (isa<tensor::EmptyOp>(op))
    return;
  if (isa<tensor::DimOp, tensor::RankOp>(op))
    return define(op->getResult(0), getReplicated());

  Contents elements, positions = getReplicated();
  for (OpOperand &use : op->getOpOperands())
    (givesElements(use) ? elements : positions).join(get(use.get()).contents);
  for (Region &region : op->getRegions()) {
    for (BlockArgument index : region.getArguments())
      set(index, {getReplicated(), {}});
    visit(region.front());
    elements.join(get(region.front().getTerminator()->getOperand(0)).contents);
  }
  Contents contents =
      scale(op, settle(op, elements), requireComplete(op, positions));

  if (!isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
    return defineByRule(op, contents);
  if (getShape(op->getResult(0)).empty())
    for (size_t dim = 0; dim < getShape(op->getOperand(0)).size(); ++dim)
      contents.unknown |=
          get(op->getOperand(0)).getSplit(dim).getPossibleAxes();
  define(op->getResult(0), contents, getReshapedSplits(op));
}

void SpmdChecker::visitScatter(Operation *op) {
  auto scatter = cast<ScatterOp>(op);
  Facts updates = get(scatter.getUpdates());
  Contents positions = getReplicated();
  for (Value indices : scatter.getIndices())
    positions.join(get(indices).contents);
  Contents contents =
      scale(op, updates.contents, requireComplete(op, positions));
  // Whether the devices' updates are terms of a sum shows only in their splits.
  for (auto [dim, split] : llvm::enumerate(updates.dims))
    if (!llvm::is_contained(scatter.getDestDims(), static_cast<int64_t>(dim)))
      contents.unknown |= split.getPossibleAxes();
  defineByRule(op, combine(op, scatter.getCombiner().value_or(Combiner::Sum),
                           contents, get(scatter.getDest()).contents));
}
