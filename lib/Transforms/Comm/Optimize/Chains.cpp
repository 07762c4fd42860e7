//===- Chains.cpp - Two collectives in a row ------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/NcclForms.h"
#include "Analysis/OpCosts.h"
#include "Builders/Tensors.h"
#include "Transforms/Comm/Optimize/Rewrites.h"
#include "meshwright/Sharding/CostModel.h"

using namespace mlir;
using namespace mlir::mw;
using meshwright::CollectiveKind;
using meshwright::Machine;
using meshwright::mergeSubAxes;

using Dims = std::vector<AxisList>;

static MeshOp getMesh(CollectiveOpInterface op) {
  return MeshOp::lookup(op, op.getMeshAttr());
}

/// The `OpT` on the same mesh that alone uses the result of `op`, or null.
template <typename OpT>
static OpT getNext(CollectiveOpInterface op) {
  auto next = dyn_cast_or_null<OpT>(getOnlyUser(op->getResult(0)));
  return next && next.getMeshAttr() == op.getMeshAttr() ? next : OpT();
}

static bool areDisjoint(AxisSpan lhs, AxisSpan rhs) {
  return llvm::none_of(
      lhs, [&](const AxisRef &axis) { return conflictsWithAny(axis, rhs); });
}

namespace {
/// Builds collectives in a row that replace the pair `first` and `second`. They
/// get layouts if both had them.
class ChainBuilder {
public:
  ChainBuilder(PatternRewriter &rewriter, CollectiveOpInterface first,
               CollectiveOpInterface second)
      : rewriter(rewriter), first(first), second(second), mesh(getMesh(first)),
        loc(rewriter.getFusedLoc({first.getLoc(), second.getLoc()})),
        value(first->getOperand(0)) {
    rewriter.setInsertionPoint(first);
    TransitionAttr from = first.getTransitionAttr();
    TransitionAttr to = second.getTransitionAttr();
    if (from && to && from.getShape() == to.getShape() &&
        from.getTarget() == to.getSource()) {
      shape = from.getShape();
      layout = mesh.resolve(from.getSource());
    }
  }

  // These do nothing if they are given no axes.
  void slice(const Dims &dims, ArrayRef<int64_t> block) {
    if (!flattenAxes(dims).empty())
      append(LocalSliceOp::create(rewriter, loc, getType(block), value, mesh,
                                  dims),
             dims, {});
  }
  void scatter(const Dims &dims, ArrayRef<int64_t> block, Combiner combiner) {
    if (AxisList axes = flattenAxes(dims); !axes.empty())
      append(ReduceScatterOp::create(rewriter, loc, getType(block), value, mesh,
                                     dims, combiner),
             dims, axes);
  }
  void reduce(AxisSpan axes, Combiner combiner) {
    if (!axes.empty())
      append(AllReduceOp::create(rewriter, loc, value, mesh, axes, combiner),
             {}, axes);
  }

  /// Stands for both.
  void gather(const Dims &dims) {
    auto op = AllGatherOp::create(rewriter, loc, second->getResult(0).getType(),
                                  value, mesh, dims);
    if (layout)
      setTransition(
          op, TransitionAttr::get(mesh.getContext(), shape,
                                  first.getTransitionAttr().getSource(),
                                  second.getTransitionAttr().getTarget()));
    value = op;
  }

  /// Does what `first` did, after slices on dimensions that it leaves alone.
  void repeatFirst(ArrayRef<int64_t> result, const Dims &sliced);

  LogicalResult finish() {
    rewriter.replaceOp(second, value);
    rewriter.eraseOp(first);
    return success();
  }

private:
  Type getType(ArrayRef<int64_t> block) {
    return getTensorType(value).clone(block);
  }
  void append(Operation *op, const Dims &split, AxisSpan reduced);

  PatternRewriter &rewriter;
  CollectiveOpInterface first, second;
  MeshOp mesh;
  Location loc;
  Value value;
  ArrayRef<int64_t> shape;
  std::optional<Layout> layout;
};
} // namespace

void ChainBuilder::append(Operation *op, const Dims &split, AxisSpan reduced) {
  value = op->getResult(0);
  if (!layout || shape.size() != getTensorType(value).getShape().size())
    return;
  ShardingAttr source = mesh.getShardingAttr(*layout);
  for (auto [axes, added] : llvm::zip(layout->dims, split))
    for (const AxisRef &axis : added)
      appendMerged(axes, axis);
  layout->setUnreduced(subtractAxes(layout->unreduced, reduced),
                       layout->combiner);
  // Part of an uneven split may be padded more than any layout is.
  if (!llvm::equal(layout->getLocalShape(shape),
                   getTensorType(value).getShape()))
    return layout.reset();
  setTransition(op, TransitionAttr::get(mesh.getContext(), shape, source,
                                        mesh.getShardingAttr(*layout)));
}

void ChainBuilder::repeatFirst(ArrayRef<int64_t> result, const Dims &sliced) {
  Operation *op = rewriter.clone(*first);
  op->setOperand(0, value);
  op->getResult(0).setType(getType(result));
  setTransition(op, nullptr);
  if (layout && shape.size() == result.size()) {
    Dims before = layout->dims;
    ShardingAttr source = mesh.getShardingAttr(*layout);
    layout = mesh.resolve(first.getTransitionAttr().getTarget());
    for (auto [dim, axes] : llvm::enumerate(sliced))
      if (!axes.empty())
        layout->dims[dim] = before[dim];
    setTransition(op, TransitionAttr::get(mesh.getContext(), shape, source,
                                          mesh.getShardingAttr(*layout)));
  }
  value = op->getResult(0);
}

//===----------------------------------------------------------------------===//
// After an all-reduce
//===----------------------------------------------------------------------===//

/// One all-reduce sends less than two, and can use all the adapters of a node.
static LogicalResult mergeAllReduces(AllReduceOp op,
                                     PatternRewriter &rewriter) {
  auto next = getNext<AllReduceOp>(op);
  if (!next || next.getCombiner() != op.getCombiner())
    return failure();
  MeshOp mesh = getMesh(op);
  AxisList axes = mesh.resolve(op.getAxes());
  AxisList more = mesh.resolve(next.getAxes());
  if (!areDisjoint(axes, more))
    return failure();
  llvm::append_range(axes, more);
  ChainBuilder chain(rewriter, op, next);
  chain.reduce(sortAxes(axes), op.getCombiner());
  return chain.finish();
}

/// Whichever of two reductions scatters should go first.
static LogicalResult scatterBeforeAllReduce(AllReduceOp op,
                                            PatternRewriter &rewriter) {
  auto next = getNext<ReduceScatterOp>(op);
  if (!next || next.getCombiner() != op.getCombiner())
    return failure();
  MeshOp mesh = getMesh(op);
  AxisList axes = mesh.resolve(op.getAxes());
  if (!areDisjoint(axes, mesh.resolve(next.getGroupAxes())))
    return failure();
  ChainBuilder chain(rewriter, op, next);
  chain.scatter(mesh.resolve(next.getAxes()), next.getType().getShape(),
                op.getCombiner());
  chain.reduce(axes, op.getCombiner());
  return chain.finish();
}

/// The number of elements in `shape`, in which a dynamic extent counts as one.
/// Each dimension is cut major axis first. So it is sliced over its leading
/// axes that are not reduced, and scattered over the reduced ones that follow.
/// Any further axes stay in a slice, which is matched again.
static LogicalResult scatterSlicedAllReduce(AllReduceOp op,
                                            PatternRewriter &rewriter) {
  auto slice = getNext<LocalSliceOp>(op);
  if (!slice)
    return failure();
  MeshOp mesh = getMesh(op);
  AxisList reduced = mesh.resolve(op.getAxes());
  Dims last = mesh.resolve(slice.getAxes());
  Dims early(last.size()), scattered(last.size());
  SmallVector<int64_t> earlyShape(op.getType().getShape());
  SmallVector<int64_t> scatteredShape = earlyShape, paddedShape = earlyShape;
  for (auto [dim, axes] : llvm::enumerate(last)) {
    AxisList parts = refineAxes(axes, reduced);
    auto begin = llvm::find_if(parts, [&](const AxisRef &axis) {
      return conflictsWithAny(axis, reduced);
    });
    auto end = std::find_if_not(begin, parts.end(), [&](const AxisRef &axis) {
      return coversAxes(reduced, {&axis, 1});
    });
    if (end == parts.begin())
      continue;
    if (slice.getType().isDynamicDim(dim))
      return failure();
    early[dim] = mergeSubAxes({parts.begin(), begin});
    scattered[dim] = mergeSubAxes({begin, end});
    axes = mergeSubAxes({end, parts.end()});
    scatteredShape[dim] = slice.getType().getDimSize(dim) * getGroupSize(axes);
    paddedShape[dim] = scatteredShape[dim] * getGroupSize(scattered[dim]);
    if (!early[dim].empty())
      earlyShape[dim] = paddedShape[dim];
  }

  // Padding can make the scatter cost more than it saves.
  AxisList group = flattenAxes(scattered), rest = subtractAxes(reduced, group);
  if (getAmountSent(CollectiveKind::ReduceScatter, getGroupSize(group),
                    getVolume(paddedShape)) +
          getAmountSent(CollectiveKind::AllReduce, getGroupSize(rest),
                        getVolume(scatteredShape)) >=
      getAmountSent(CollectiveKind::AllReduce, getGroupSize(reduced),
                    getVolume(op.getType().getShape())))
    return failure();

  ChainBuilder chain(rewriter, op, slice);
  chain.slice(early, earlyShape);
  chain.scatter(scattered, scatteredShape, op.getCombiner());
  chain.reduce(rest, op.getCombiner());
  chain.slice(last, slice.getType().getShape());
  return chain.finish();
}

//===----------------------------------------------------------------------===//
// Slices after the other collectives
//===----------------------------------------------------------------------===//

static LogicalResult cancelGatherAndSlice(AllGatherOp op,
                                          PatternRewriter &rewriter) {
  auto slice = getNext<LocalSliceOp>(op);
  if (!slice || slice.getAxes() != op.getAxes() ||
      slice.getType() != op.getInput().getType())
    return failure();
  return ChainBuilder(rewriter, op, slice).finish();
}

/// Whether the collective `op` joins or cuts dimension `dim`.
static bool hasAxesOn(Operation *op, size_t dim) {
  return llvm::any_of(op->getAttrDictionary(), [&](NamedAttribute attr) {
    auto dims = dyn_cast<AxesPerDimAttr>(attr.getValue());
    return dims && !dims.getDims()[dim].getAxes().empty();
  });
}

/// All devices of a group keep the same block along axes outside the group, so
/// they need exchange nothing else.
template <typename OpT>
static LogicalResult sliceFirst(OpT op, PatternRewriter &rewriter) {
  auto slice = getNext<LocalSliceOp>(op);
  if (!slice)
    return failure();
  MeshOp mesh = getMesh(op);
  AxisList group = mesh.resolve(op.getGroupAxes());
  Dims last = mesh.resolve(slice.getAxes()), early(last.size());
  SmallVector<int64_t> input(op.getInput().getType().getShape());
  SmallVector<int64_t> result(op.getType().getShape());
  for (auto [dim, axes] : llvm::enumerate(last)) {
    int64_t block = slice.getType().getDimSize(dim);
    if (block >= input[dim] || hasAxesOn(op, dim) || !areDisjoint(axes, group))
      continue;
    std::swap(axes, early[dim]);
    input[dim] = result[dim] = block;
  }
  if (flattenAxes(early).empty())
    return failure();

  ChainBuilder chain(rewriter, op, slice);
  chain.slice(early, input);
  chain.repeatFirst(result, early);
  chain.slice(last, slice.getType().getShape());
  return chain.finish();
}

//===----------------------------------------------------------------------===//
// Two gathers
//===----------------------------------------------------------------------===//

/// One gather sends as much as the two, and waits once. On different links it
/// would send all of that over the slower.
static LogicalResult mergeAllGathers(AllGatherOp op, PatternRewriter &rewriter,
                                     const Machine &machine) {
  auto next = getNext<AllGatherOp>(op);
  if (!next)
    return failure();
  MeshOp mesh = getMesh(op);
  AxisList axes = mesh.resolve(op.getGroupAxes());
  AxisList more = mesh.resolve(next.getGroupAxes());
  RankedTensorType block = getTensorType(op.getInput()), whole = next.getType();
  // Padding that either drops would end up between the blocks.
  if (!areDisjoint(axes, more) || !whole.hasStaticShape() ||
      whole.getNumElements() !=
          block.getNumElements() * getGroupSize(axes) * getGroupSize(more))
    return failure();

  meshwright::CostModel costs(mesh.getMesh(), machine);
  if (&costs.getLink(axes) != &costs.getLink(more))
    return failure();

  Dims dims = mesh.resolve(next.getAxes());
  for (auto [major, minor] : llvm::zip_equal(dims, mesh.resolve(op.getAxes())))
    for (const AxisRef &axis : minor)
      appendMerged(major, axis);
  ChainBuilder chain(rewriter, op, next);
  chain.gather(dims);
  return chain.finish();
}

namespace {
struct MergeAllGathers : OpRewritePattern<AllGatherOp> {
  MergeAllGathers(MLIRContext *context, const Machine &machine)
      : OpRewritePattern(context), machine(machine) {}

  LogicalResult matchAndRewrite(AllGatherOp op,
                                PatternRewriter &rewriter) const override {
    return mergeAllGathers(op, rewriter, machine);
  }

  const Machine &machine;
};
} // namespace

void mw::populateChainPatterns(RewritePatternSet &patterns,
                               const Machine &machine) {
  patterns.add(mergeAllReduces)
      .add(scatterBeforeAllReduce)
      .add(scatterSlicedAllReduce)
      .add(cancelGatherAndSlice)
      .add<MergeAllGathers>(patterns.getContext(), machine)
      .add(sliceFirst<AllGatherOp>)
      .add(sliceFirst<AllToAllOp>)
      .add(sliceFirst<BroadcastOp>)
      .add(sliceFirst<PermuteOp>)
      .add(sliceFirst<ReduceScatterOp>);
}
