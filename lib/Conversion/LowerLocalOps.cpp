//===- LowerLocalOps.cpp - Collectives that send nothing ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/DynamicBlocks.h"
#include "Builders/Padding.h"
#include "Builders/Scalars.h"
#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "meshwright/Conversion/Passes.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::mw {
#define GEN_PASS_DEF_LOWERLOCALOPS
#include "meshwright/Conversion/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// Takes the part of the block that exists and pads that, so that the whole
/// tensor is never copied.
static Value lower(LocalSliceOp op) {
  OpBuilder builder(op);
  Location loc = op.getLoc();
  MeshOp mesh = MeshOp::lookup(op, op.getMeshAttr());
  RankedTensorType type = op.getType();
  if (Value empty = buildIfEmpty(builder, loc, op.getInput(), type.getShape()))
    return empty;
  SmallVector<OpFoldResult> zeros(type.getRank(), builder.getIndexAttr(0));
  SmallVector<OpFoldResult> ones(type.getRank(), builder.getIndexAttr(1));
  SmallVector<OpFoldResult> offsets = zeros, padding = zeros;
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, loc, op.getInput());

  for (auto [dim, axes] : llvm::enumerate(mesh.resolve(op.getAxes()))) {
    if (axes.empty())
      continue;
    if (type.isDynamicDim(dim)) {
      Value block = buildEvenBlockExtent(
          builder, loc,
          getValueOrCreateConstantIndexOp(builder, loc, sizes[dim]),
          getGroupSize(axes));
      offsets[dim] = buildDynamicBlockOffset(builder, loc, mesh, axes, block);
      sizes[dim] = block;
      continue;
    }
    int64_t whole = op.getInput().getType().getDimSize(dim);
    int64_t block = type.getDimSize(dim);
    Value offset = buildBlockOffset(builder, loc, mesh, axes, block);
    if (block * getGroupSize(axes) == whole) {
      offsets[dim] = offset;
      sizes[dim] = builder.getIndexAttr(block);
      continue;
    }
    Value end = buildIndex(builder, loc, whole);
    Value blockExtent = buildIndex(builder, loc, block);
    offset = arith::MinUIOp::create(builder, loc, offset, end);
    Value size = arith::MinUIOp::create(
        builder, loc, arith::SubIOp::create(builder, loc, end, offset),
        blockExtent);
    offsets[dim] = offset;
    sizes[dim] = size;
    padding[dim] =
        arith::SubIOp::create(builder, loc, blockExtent, size).getResult();
  }

  Value slice = tensor::ExtractSliceOp::create(builder, loc, op.getInput(),
                                               offsets, sizes, ones);
  if (padding == zeros)
    return slice;
  return tensor::PadOp::create(
      builder, loc, type, slice, zeros, padding,
      buildPoison(builder, loc, type.getElementType()));
}

static Value lower(MakePendingOp op) {
  OpBuilder builder(op);
  Location loc = op.getLoc();
  Type type = op.getType().getElementType();
  Value index =
      AxisIndexOp::create(builder, loc, op.getMeshAttr(), op.getAxes());
  Value isRoot = arith::CmpIOp::create(
      builder, loc, arith::CmpIPredicate::eq, index,
      buildIndex(builder, loc, static_cast<int64_t>(op.getRoot())));
  Value neutral = buildNeutralElement(builder, loc, op.getCombiner(), type);
  return buildMap(builder, loc, type, op.getInput(),
                  [&](OpBuilder &body, ValueRange elements) {
                    return arith::SelectOp::create(body, loc, isRoot,
                                                   elements.front(), neutral);
                  });
}

static Value lower(CommActionOp op) { return op.getInput(); }

namespace {
struct LowerLocalOpsPass : mw::impl::LowerLocalOpsBase<LowerLocalOpsPass> {
  void runOnOperation() override {
    bool hasOpaque = false;
    getOperation()->walk([&](Operation *op) {
      op->removeDiscardableAttr(MWDialect::shardingAttrName);
      op->removeDiscardableAttr(MWDialect::validExtentsAttrName);
      llvm::TypeSwitch<Operation *>(op)
          .Case<LocalSliceOp, MakePendingOp, CommActionOp>([](auto local) {
            local.replaceAllUsesWith(lower(local));
            local.erase();
          })
          .Case([&](OpaqueOp opaque) {
            // One error says it all.
            if (!std::exchange(hasOpaque, true))
              emitError(opaque.getLoc())
                  << "'" << opaque.getTarget()
                  << "' is an op of another engine, which alone can run it";
            signalPassFailure();
          })
          .Case<ShardingConstraintOp, ReshardOp>([&](Operation *global) {
            global->emitOpError("is on a whole tensor, and has no meaning in "
                                "one device's program");
            signalPassFailure();
          });
    });
  }
};
} // namespace
