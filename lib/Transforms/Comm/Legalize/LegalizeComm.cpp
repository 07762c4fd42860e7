//===- LegalizeComm.cpp - Collectives for NCCL ----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/LegalizeComm.h"
#include "Analysis/NcclForms.h"
#include "Builders/Scalars.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Transforms/Comm/Legalize/Packing.h"
#include "Transforms/Comm/Schedule/Schedule.h"
#include "Transforms/Common/WireFormat.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::mw {
#define GEN_PASS_DEF_LEGALIZECOMM
#include "meshwright/Transforms/Comm/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// `shape` after the extents in `front`.
static SmallVector<int64_t> prepend(ArrayRef<int64_t> front,
                                    ArrayRef<int64_t> shape) {
  SmallVector<int64_t> joined(front);
  llvm::append_range(joined, shape);
  return joined;
}

static ArrayRef<int64_t> getShape(Value tensor) {
  return getTensorType(tensor).getShape();
}

namespace {
/// Builds the replacement of one collective, just before it.
class Legalizer {
public:
  explicit Legalizer(CollectiveOpInterface op)
      : op(op), builder(op), loc(op.getLoc()),
        mesh(MeshOp::lookup(op, op.getMeshAttr())),
        group(mesh.resolve(op.getGroupAxes())), groupSize(getGroupSize(group)),
        resultShape(getShape(op->getResult(0))) {}

  /// Returns the op's own result if it is legal already.
  FailureOr<Value> legalize();

private:
  Value buildWithoutSending();
  Value buildSameKind(Value input, std::optional<Combiner> combiner);
  Value collectPartials(Value input);

  Value buildAllGather(Value input, ArrayRef<AxisList> dims);
  Value buildReduceScatter(Value input, ArrayRef<AxisList> dims,
                           Combiner combiner);
  Value buildAllToAll(Value input, ArrayRef<AxisList> concatDims,
                      ArrayRef<AxisList> splitDims);

  Value gatherStack(Value block);
  Value exchangeStack(Value stack);
  Value reduceStack(Value stack, Combiner combiner);

  /// The group's axes on `dim`, and none on the rest of `rank` dimensions.
  std::vector<AxisList> getGroupOn(unsigned dim, size_t rank) const {
    std::vector<AxisList> dims(rank);
    dims[dim] = group;
    return dims;
  }

  /// Creates a collective that stands for `op`.
  template <typename OpT, typename... Args>
  Value create(Args &&...args) {
    auto created = OpT::create(builder, loc, std::forward<Args>(args)...);
    created->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    if (isa<OpT>(op.getOperation()))
      created.setTransitionAttr(op.getTransitionAttr());
    return created;
  }

  CollectiveOpInterface op;
  OpBuilder builder;
  Location loc;
  MeshOp mesh;
  AxisList group;
  int64_t groupSize;
  ArrayRef<int64_t> resultShape;
};

struct LegalizeCommPass : mw::impl::LegalizeCommBase<LegalizeCommPass> {
  void runOnOperation() override;
};
} // namespace

/// Returns the stack of every device's `block`.
Value Legalizer::gatherStack(Value block) {
  RankedTensorType type = getTensorType(block);
  return create<AllGatherOp>(
      type.clone(prepend(groupSize, type.getShape())),
      reshapeUnitDims(builder, loc, block, prepend(1, type.getShape())), mesh,
      getGroupOn(0, type.getRank() + 1));
}

/// Sends block i of `stack` to device i, and returns the stack of those that
/// arrive.
Value Legalizer::exchangeStack(Value stack) {
  RankedTensorType type = getTensorType(stack);
  ArrayRef<int64_t> block = type.getShape().drop_front();
  // No dimension can be both split and concatenated, so each gets its own.
  Value received = create<AllToAllOp>(
      type.clone(prepend({1, groupSize}, block)),
      reshapeUnitDims(builder, loc, stack, prepend({groupSize, 1}, block)),
      mesh, getGroupOn(1, block.size() + 2), getGroupOn(0, block.size() + 2));
  return reshapeUnitDims(builder, loc, received, type.getShape());
}

Value Legalizer::reduceStack(Value stack, Combiner combiner) {
  Type type = getTensorType(stack).getElementType();
  Type signless = getSignlessType(type);
  Value neutral = castSignedness(
      builder, loc, buildNeutralElement(builder, loc, combiner, signless),
      type);
  SmallVector<OpFoldResult> sizes = tensor::getMixedSizes(builder, loc, stack);
  Value init = buildFilled(builder, loc, ArrayRef(sizes).drop_front(), neutral);
  auto combine = [&](OpBuilder &body, Location, ValueRange elements) {
    Value lhs = castSignedness(body, loc, elements[0], signless);
    Value rhs = castSignedness(body, loc, elements[1], signless);
    Value combined = buildCombine(body, loc, combiner, lhs, rhs);
    linalg::YieldOp::create(body, loc,
                            castSignedness(body, loc, combined, type));
  };
  return linalg::ReduceOp::create(builder, loc, stack, init,
                                  ArrayRef<int64_t>{0}, combine)
      .getResult(0);
}

Value Legalizer::buildAllGather(Value input, ArrayRef<AxisList> dims) {
  SmallVector<int64_t> joined = getJoinedShape(getShape(input), dims);
  Value whole =
      getConsecutiveDim(dims, joined)
          ? create<AllGatherOp>(getTensorType(input).clone(joined), input, mesh,
                                dims)
          : unpackBlocks(builder, loc, gatherStack(input), group, dims);
  return resize(builder, loc, whole, resultShape);
}

Value Legalizer::buildReduceScatter(Value input, ArrayRef<AxisList> dims,
                                    Combiner combiner) {
  RankedTensorType type = getTensorType(input);
  Value whole = resize(builder, loc, input, getJoinedShape(resultShape, dims));
  if (getConsecutiveDim(dims, getShape(whole)))
    return create<ReduceScatterOp>(type.clone(resultShape), whole, mesh, dims,
                                   combiner);
  Value block =
      create<ReduceScatterOp>(type.clone(prepend(1, resultShape)),
                              packBlocks(builder, loc, whole, dims), mesh,
                              getGroupOn(0, resultShape.size() + 1), combiner);
  return reshapeUnitDims(builder, loc, block, resultShape);
}

Value Legalizer::buildAllToAll(Value input, ArrayRef<AxisList> concatDims,
                               ArrayRef<AxisList> splitDims) {
  SmallVector<int64_t> block(getShape(input));
  for (auto [extent, kept, axes] :
       llvm::zip_equal(block, resultShape, splitDims))
    if (!axes.empty())
      extent = kept;
  Value whole = resize(builder, loc, input, getJoinedShape(block, splitDims));
  Value received = exchangeStack(packBlocks(builder, loc, whole, splitDims));
  return resize(builder, loc,
                unpackBlocks(builder, loc, received, group, concatDims),
                resultShape);
}

Value Legalizer::buildSameKind(Value input, std::optional<Combiner> combiner) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](AllReduceOp) {
        return create<AllReduceOp>(input, mesh, group, *combiner);
      })
      .Case([&](AllGatherOp gather) {
        return buildAllGather(input, mesh.resolve(gather.getAxes()));
      })
      .Case([&](ReduceScatterOp scatter) {
        return buildReduceScatter(input, mesh.resolve(scatter.getAxes()),
                                  *combiner);
      })
      .Case([&](AllToAllOp swap) {
        return buildAllToAll(input, mesh.resolve(swap.getConcatAxes()),
                             mesh.resolve(swap.getSplitAxes()));
      })
      .Case([&](PermuteOp permute) {
        return create<PermuteOp>(input, mesh, group,
                                 mesh.resolve(permute.getTargetAxes()),
                                 permute.getShift(), permute.getWrap());
      })
      .Case([&](BroadcastOp broadcast) {
        return create<BroadcastOp>(input, mesh, group,
                                   static_cast<int64_t>(broadcast.getRoot()));
      });
}

/// Moves the partial results to where they are needed. Returns their stack.
Value Legalizer::collectPartials(Value input) {
  auto scatter = dyn_cast<ReduceScatterOp>(op.getOperation());
  if (!scatter)
    return gatherStack(input);
  std::vector<AxisList> dims = mesh.resolve(scatter.getAxes());
  Value whole = resize(builder, loc, input, getJoinedShape(resultShape, dims));
  return exchangeStack(packBlocks(builder, loc, whole, dims));
}

/// Returns the result if no device needs another's data, and otherwise null.
Value Legalizer::buildWithoutSending() {
  Value input = op->getOperand(0);
  if (auto permute = dyn_cast<PermuteOp>(op.getOperation())) {
    int64_t shift = permute.getShift();
    if (!permute.getWrap() && (shift >= groupSize || shift <= -groupSize))
      return buildFilled(
          builder, loc, tensor::getMixedSizes(builder, loc, input),
          buildZero(builder, loc, getTensorType(input).getElementType()));
    if (shift % groupSize == 0 && permute.getAxes() == permute.getTargetAxes())
      return input;
  }
  if (groupSize == 1 || llvm::is_contained(getShape(input), 0) ||
      llvm::is_contained(resultShape, 0))
    return resize(builder, loc, input, resultShape);
  return nullptr;
}

FailureOr<Value> Legalizer::legalize() {
  if (Value local = buildWithoutSending())
    return local;
  if (hasNcclForm(op))
    return Value(op->getResult(0));

  Value input = op->getOperand(0);
  Type type = getTensorType(input).getElementType();
  std::optional<Combiner> combiner = getReducingCombiner(op);
  if (std::optional<WireFormat> format = WireFormat::get(type, combiner))
    return format->decode(builder, loc,
                          buildSameKind(format->encode(builder, loc, input),
                                        format->getCombiner()));

  std::optional<WireFormat> format = WireFormat::get(type, std::nullopt);
  if (!format)
    return op.emitOpError("cannot send elements of type ") << type;
  Value stack = collectPartials(format->encode(builder, loc, input));
  return reduceStack(format->decode(builder, loc, stack), *combiner);
}

/// Such an exchange has its blocks in order, so only its type can be wrong.
static LogicalResult legalizeRagged(RaggedAllToAllOp op) {
  Type type = op.getType().getElementType();
  std::optional<WireFormat> format = WireFormat::get(type, std::nullopt);
  if (!format)
    return op.emitOpError("cannot send elements of type ") << type;
  OpBuilder builder(op);
  Value sent = RaggedAllToAllOp::create(
      builder, op.getLoc(), format->encode(builder, op.getLoc(), op.getInput()),
      op.getSendCounts(), op.getRecvCounts(), op.getMeshAttr(), op.getAxes());
  op.replaceAllUsesWith(format->decode(builder, op.getLoc(), sent));
  op.erase();
  return success();
}

/// Stored IR may wait for an exchange that no `mw.start` has launched.
static void upgradeRaggedWait(RaggedWaitOp old) {
  Operation *exchange = old.getPending().getDefiningOp();
  WaitOp wait = buildLaunch(OpBuilder(exchange), exchange);
  wait->moveBefore(old);
  old->replaceAllUsesWith(wait);
  old.erase();
}

void LegalizeCommPass::runOnOperation() {
  SmallVector<RaggedWaitOp> waits;
  SmallVector<RaggedAllToAllOp> exchanges;
  SmallVector<CollectiveOpInterface> collectives;
  getOperation()->walk([&](Operation *op) {
    if (auto wait = dyn_cast<RaggedWaitOp>(op))
      waits.push_back(wait);
    else if (auto exchange = dyn_cast<RaggedAllToAllOp>(op))
      exchanges.push_back(exchange);
    else if (auto collective = dyn_cast<CollectiveOpInterface>(op);
             collective && sendsData(op))
      collectives.push_back(collective);
  });
  llvm::for_each(waits, upgradeRaggedWait);
  llvm::erase_if(exchanges,
                 [](RaggedAllToAllOp op) { return hasNcclForm(op); });
  for (RaggedAllToAllOp op : exchanges)
    if (failed(legalizeRagged(op)))
      return signalPassFailure();

  bool hasChanged = !waits.empty() || !exchanges.empty();
  for (CollectiveOpInterface op : collectives) {
    FailureOr<Value> replacement = Legalizer(op).legalize();
    if (failed(replacement))
      return signalPassFailure();
    if (*replacement == op->getResult(0))
      continue;
    op->getResult(0).replaceAllUsesWith(*replacement);
    op->erase();
    hasChanged = true;
  }
  if (!hasChanged)
    markAllAnalysesPreserved();
}
