//===- SequenceParallel.cpp - Ulysses and ring attention ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Import/Attention/Attention.h"
#include "meshwright/Dialect/ManualOps.h"
#include "meshwright/Transforms/Import.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassManager.h"

#include <numeric>

namespace mlir::mw {
#define GEN_PASS_DEF_SEQUENCEPARALLEL
#include "meshwright/Transforms/Import/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

static AxisList concatenate(AxisList major, AxisSpan minor) {
  llvm::append_range(major, minor);
  return major;
}

/// The start of `mw-pipeline`, after which attention has fewer spellings.
static OpPassManager getPreparation() {
  OpPassManager pm(ModuleOp::getOperationName());
  pm.addPass(createImport());
  pm.addPass(createLowerExperts());
  pm.addPass(createPrepare());
  return pm;
}

namespace {
struct SequenceAxes {
  MeshOp mesh;
  AxisList ring, ulysses;
  /// Those that split the heads outside attention too.
  AxisList heads;
};

/// The axes of the two loops of heads, and how many heads they leave a device.
struct HeadAxes {
  AxisList ofKeys, ofGroup;

  int64_t getLoad(ArrayRef<int64_t> extents) const {
    return meshwright::getBlockExtent(extents[HeadLoop], getGroupSize(ofKeys)) *
           meshwright::getBlockExtent(extents[GroupLoop],
                                      getGroupSize(ofGroup));
  }
};

/// For each loop of an op, its axes outside and inside; or nothing, if they are
/// left to propagation.
struct LoopAxes {
  using PerLoop = SmallVector<std::optional<AxisList>>;
  PerLoop outside, inside;
};

/// Puts constraints around the attention ops of one function.
class Splitter {
public:
  explicit Splitter(const SequenceAxes &axes) : axes(axes) {}

  void split(AttentionOpInterface op);

private:
  ShardingAttr getSharding(AffineMap map, const LoopAxes::PerLoop &own) const;
  LoopAxes assignAxes(AttentionOpInterface op) const;
  SmallVector<int64_t> getPaddedShape(Value tensor, AffineMap map) const;
  Value enter(ImplicitLocOpBuilder &builder, Value tensor, AffineMap map,
              bool isConstrained);
  void leave(ImplicitLocOpBuilder &builder, Value result, AffineMap map,
             bool isConstrained);
  Value &getEntered(Value tensor, Block *block, ShardingAttr inside) {
    return entered[{tensor, block, inside}];
  }

  const SequenceAxes &axes;
  /// For the current op.
  LoopAxes loopAxes;
  bool pads = false;
  /// The backward op takes what the forward op has.
  DenseMap<std::tuple<Value, Block *, ShardingAttr>, Value> entered;
};

struct SequenceParallelPass
    : mw::impl::SequenceParallelBase<SequenceParallelPass> {
  using Base::Base;
  void runOnOperation() override;
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    getPreparation().getDependentDialects(registry);
  }
  FailureOr<SequenceAxes> findAxes(MeshOp functionMesh);
};
} // namespace

/// Gives the heads of keys as many devices as divide them, so that a head goes
/// to no more devices than it must. An all-to-all moves minor axes, so for one
/// they take those.
static void deal(HeadAxes &dealt, AxisSpan axes, int64_t numHeads,
                 bool takesMinor) {
  for (const AxisRef &axis : axes) {
    int64_t own = std::gcd(numHeads / getGroupSize(dealt.ofKeys), axis.size);
    int64_t major = takesMinor ? axis.size / own : own;
    if (major > 1)
      (takesMinor ? dealt.ofGroup : dealt.ofKeys)
          .push_back(axis.takeMajor(major));
    if (major < axis.size)
      (takesMinor ? dealt.ofKeys : dealt.ofGroup)
          .push_back(axis.dropMajor(major));
  }
}

/// Leaves the batch open, for data parallelism. What passes for heads may be
/// the batch too, so they are open unless they are split here.
LoopAxes Splitter::assignAxes(AttentionOpInterface op) const {
  SmallVector<int64_t> extents = op.getLoopExtents();
  LoopAxes assigned;
  for (unsigned loop : llvm::seq(extents.size()))
    assigned.outside.push_back(op.getRowMap().isFunctionOfDim(loop)
                                   ? std::nullopt
                                   : std::optional(AxisList()));
  assigned.inside = assigned.outside;
  for (unsigned loop : {QueryLoop, KeyLoop}) {
    assigned.outside[loop] = concatenate(axes.ring, axes.ulysses);
    assigned.inside[loop] = axes.ring;
  }
  AxisList all = concatenate(axes.heads, axes.ulysses);
  if (all.empty())
    return assigned;

  HeadAxes outside;
  deal(outside, axes.heads, extents[HeadLoop], /*takesMinor=*/false);
  HeadAxes inside = outside;
  deal(inside, axes.ulysses, extents[HeadLoop], /*takesMinor=*/true);
  if (HeadAxes uneven{all, {}};
      uneven.getLoad(extents) < inside.getLoad(extents))
    std::tie(outside, inside) = std::pair(HeadAxes{axes.heads, {}}, uneven);
  assigned.outside[HeadLoop] = outside.ofKeys;
  assigned.outside[GroupLoop] = outside.ofGroup;
  assigned.inside[HeadLoop] = inside.ofKeys;
  assigned.inside[GroupLoop] = inside.ofGroup;

  int64_t numHeads = extents[HeadLoop] * extents[GroupLoop];
  if (numHeads < getGroupSize(all) && !op.isBackward())
    emitWarning(op.getLoc())
        << "this attention has " << numHeads << " heads for "
        << getGroupSize(all) << " devices, so some are idle";
  return assigned;
}

ShardingAttr Splitter::getSharding(AffineMap map,
                                   const LoopAxes::PerLoop &own) const {
  MeshOp mesh = axes.mesh;
  auto dims =
      llvm::map_to_vector(llvm::seq(map.getNumResults()), [&](unsigned dim) {
        const std::optional<AxisList> &list = own[map.getDimPosition(dim)];
        return DimShardingAttr::get(
            map.getContext(),
            mesh.getAxisAttrs(mergeSubAxes(list.value_or(AxisList()))),
            /*open=*/!list, /*priority=*/std::nullopt);
      });
  return ShardingAttr::get(map.getContext(), mesh.getSymbolRef(), dims,
                           /*replicated=*/{}, /*unreduced=*/{}, Combiner::Sum);
}

SmallVector<int64_t> Splitter::getPaddedShape(Value tensor,
                                              AffineMap map) const {
  int64_t devices = getGroupSize(axes.ring) * getGroupSize(axes.ulysses);
  SmallVector<int64_t> shape(getTensorType(tensor).getShape());
  for (auto [dim, extent] : llvm::enumerate(shape))
    if (pads && map.getDimPosition(dim) <= KeyLoop)
      extent = meshwright::getBlockExtent(extent, devices) * devices;
  return shape;
}

Value Splitter::enter(ImplicitLocOpBuilder &builder, Value tensor,
                      AffineMap map, bool isConstrained) {
  ShardingAttr inside = getSharding(map, loopAxes.inside);
  Value &known = getEntered(tensor, builder.getBlock(), inside);
  if (known)
    return known;
  for (auto [dim, extent] : llvm::enumerate(getPaddedShape(tensor, map)))
    tensor = buildPadAlong(builder, builder.getLoc(), tensor, dim, 0,
                           extent - getTensorType(tensor).getDimSize(dim));
  if (isConstrained)
    for (ShardingAttr sharding : {getSharding(map, loopAxes.outside), inside})
      tensor = ShardingConstraintOp::create(builder, tensor, sharding);
  return known = tensor;
}

void Splitter::leave(ImplicitLocOpBuilder &builder, Value result, AffineMap map,
                     bool isConstrained) {
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
  RankedTensorType type = getTensorType(result);
  result.setType(type.clone(getPaddedShape(result, map)));
  ShardingAttr inside = getSharding(map, loopAxes.inside);
  // The gradients of keys and values may be sums that are yet to be scattered.
  if (isConstrained && map.isFunctionOfDim(QueryLoop))
    result = ShardingConstraintOp::create(builder, result, inside);
  Value left = result;
  if (isConstrained && !uses.empty())
    left = ShardingConstraintOp::create(builder, left,
                                        getSharding(map, loopAxes.outside));
  for (auto [dim, extent] : llvm::enumerate(type.getShape()))
    left = buildSliceAlong(builder, builder.getLoc(), left, dim,
                           builder.getIndexAttr(0), extent);
  for (OpOperand *use : uses)
    use->set(left);
  if (map.isFunctionOfDim(QueryLoop))
    getEntered(left, builder.getBlock(), inside) = result;
}

void Splitter::split(AttentionOpInterface op) {
  loopAxes = assignAxes(op);
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  op.setRing(!axes.ring.empty());
  // Only equal blocks outside pair up into those of the ring. Another engine
  // cannot pad, so its tensors may be gathered on the way.
  pads = op.getRing() && !axes.ulysses.empty() && !op.getPayloadAttr();
  if (pads)
    op.setExtentsAttr(builder.getDenseI64ArrayAttr(op.getWholeExtents()));

  for (auto [index, map] : llvm::enumerate(op.getOperandMaps()))
    op->setOperand(index, enter(builder, op->getOperand(index), map,
                                op.getRole(index) == AttentionRole::Features));
  builder.setInsertionPointAfter(op);
  for (auto [index, result, map] :
       llvm::enumerate(op->getResults(), op.getResultMaps()))
    leave(builder, result, map,
          op.getResultRole(index) == AttentionRole::Features);
}

FailureOr<SequenceAxes> SequenceParallelPass::findAxes(MeshOp functionMesh) {
  SequenceAxes axes{functionMesh, {}, {}, {}};
  if (!mesh.empty())
    axes.mesh = getOperation().lookupSymbol<MeshOp>(mesh);
  if (!axes.mesh)
    return emitError(getOperation().getLoc()) << "there is no mesh @" << mesh;
  auto fail = [&] {
    return emitError(axes.mesh.getLoc()) << "mesh " << axes.mesh.getSymbolRef();
  };

  const Mesh &grid = axes.mesh.getMesh();
  AxisList taken;
  for (auto [list, name] :
       {std::pair(&axes.ring, &ring), std::pair(&axes.ulysses, &ulysses),
        std::pair(&axes.heads, &heads)}) {
    std::optional<AxisList> found = grid.findAxes(name->getValue());
    if (!found && !name->empty() && name->hasValue())
      return fail() << " has no axis or group \"" << name->getValue() << "\"";
    for (const AxisRef &axis : found.value_or(AxisList())) {
      if (conflictsWithAny(axis, taken))
        return fail() << " cannot use " << grid.toString(axis)
                      << " for two of 'ring', 'ulysses' and 'heads'";
      taken.push_back(axis);
      if (axis.size > 1)
        list->push_back(axis);
    }
  }
  if (!grid.findAxes(ring.getValue()) && !grid.findAxes(ulysses.getValue()))
    return fail() << " has no axis or group \"" << ulysses << "\" or \"" << ring
                  << "\" along which to split the sequence";
  return axes;
}

void SequenceParallelPass::runOnOperation() {
  OpPassManager prepare = getPreparation();
  if (failed(runPipeline(prepare, getOperation())))
    return signalPassFailure();

  // Axes of one device ask for nothing.
  bool hasFunction = false, isWanted = false, isFound = false;
  auto split = [&](FunctionOpInterface function, MeshOp functionMesh) {
    hasFunction = true;
    FailureOr<SequenceAxes> axes = findAxes(functionMesh);
    if (failed(axes) || (axes->ring.empty() && axes->ulysses.empty()))
      return LogicalResult(axes);
    isWanted = true;
    raiseAttention(function, {.warns = true});
    SmallVector<AttentionOpInterface> ops;
    walkTensorOps(function, [&](Operation *op) {
      if (isa<AttentionOpInterface>(op) && !op->getParentOfType<ManualOp>())
        ops.push_back(cast<AttentionOpInterface>(op));
    });
    Splitter splitter(*axes);
    for (AttentionOpInterface op : ops)
      splitter.split(op);
    isFound |= !ops.empty();
    return success();
  };
  if (failed(forEachFunctionToShard(getOperation(), split)) ||
      (isFound && failed(runPipeline(prepare, getOperation()))))
    return signalPassFailure();
  if (isFound || (hasFunction && !isWanted))
    return;
  emitError(getOperation().getLoc(),
            "found no attention to split: a 'mw.attention', PyTorch's fused "
            "attention, or a contraction, a softmax and another contraction "
            "with no annotations between them, in a program that is not yet "
            "partitioned");
  signalPassFailure();
}
