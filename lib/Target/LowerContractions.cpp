//===- LowerContractions.cpp - Sums of products to BLAS -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/RuntimeCalls.h"
#include "Target/Products.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::mw {
#define GEN_PASS_DEF_LOWERCONTRACTIONS
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// A new buffer that holds `factor` for each element of `input`.
static Value buildConverted(OpBuilder &builder, Location loc, Value input,
                            Value factor) {
  SmallVector<OpFoldResult> sizes = memref::getMixedSizes(builder, loc, input);
  Value converted =
      memref::AllocOp::create(builder, loc, sizes, factor.getType());
  linalg::MapOp::create(builder, loc, input, converted,
                        [&](OpBuilder &body, Location, ValueRange elements) {
                          linalg::YieldOp::create(
                              body, loc,
                              cloneConversions(body, factor, elements.front()));
                        });
  return converted;
}

/// Appends the offset of the first iteration's element of `buffer`, and then
/// the stride of each loop.
static void appendAccess(OpBuilder &builder, Location loc, Value buffer,
                         AffineMap map, SmallVectorImpl<OpFoldResult> &words) {
  auto type = cast<MemRefType>(buffer.getType());
  SmallVector<OpFoldResult> strides = getAsIndexOpFoldResult(
      builder.getContext(), type.getStridesAndOffset().first);
  if (ShapedType::isDynamicShape(type.getStridesAndOffset().first))
    strides = memref::ExtractStridedMetadataOp::create(builder, loc, buffer)
                  .getConstifiedMixedStrides();

  auto appendDistance = [&](ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
    AffineExpr distance = builder.getAffineConstantExpr(0);
    for (auto [dim, start, end] : llvm::enumerate(from, to))
      distance = distance + builder.getAffineSymbolExpr(dim) * (end - start);
    words.push_back(affine::makeComposedFoldedAffineApply(
        builder, loc, AffineMap::get(0, strides.size(), distance), strides));
  };
  SmallVector<int64_t> iteration(map.getNumDims(), 0);
  SmallVector<int64_t> first = map.compose(iteration);
  appendDistance(SmallVector<int64_t>(first.size(), 0), first);
  for (int64_t &position : iteration) {
    position = 1;
    appendDistance(first, map.compose(iteration));
    position = 0;
  }
}

/// A pointer to `words` as 64-bit integers.
static Value buildWords(OpBuilder &builder, Operation *user,
                        ArrayRef<OpFoldResult> words, RuntimeCalls &runtime) {
  Location loc = user->getLoc();
  if (std::optional<SmallVector<int64_t>> known = getConstantIntValues(words))
    return runtime.getArray(builder, loc, "mw_loops", *known);

  // At the entry, or a loop would take more stack on each trip.
  auto entry = OpBuilder::atBlockBegin(
      &user->getParentOfType<FunctionOpInterface>().getFunctionBody().front());
  Value array = memref::AllocaOp::create(
      entry, loc, MemRefType::get(std::ssize(words), builder.getIndexType()));
  for (auto [index, word] : llvm::enumerate(words))
    memref::StoreOp::create(
        builder, loc, getValueOrCreateConstantIndexOp(builder, loc, word),
        array, arith::ConstantIndexOp::create(builder, loc, index).getResult());
  return buildDataPointer(builder, loc, array, sizeof(int64_t));
}

/// See `mwcpuContractF32` for the arguments of the call.
static void lower(linalg::LinalgOp op, Operation *product,
                  RuntimeCalls &runtime) {
  OpBuilder builder(op);
  Location loc = op.getLoc();
  bool overwrites = takeOverZeroFill(op);
  SmallVector<Value> buffers(op->getOperands()), temporaries;
  for (Value factor : product->getOperands().take_front(2)) {
    if (isa<BlockArgument>(factor))
      continue;
    Value &input = buffers[getSource(factor).getArgNumber()];
    input = buildConverted(builder, loc, input, factor);
    temporaries.push_back(input);
  }

  SmallVector<OpFoldResult> words;
  for (const Range &loop : op.createLoopRanges(builder, loc))
    words.push_back(loop.size);
  Type type = product->getResult(0).getType();
  SmallVector<Value> arguments;
  for (auto [buffer, map] :
       llvm::zip_equal(buffers, op.getIndexingMapsArray())) {
    appendAccess(builder, loc, buffer, map, words);
    arguments.push_back(buildDataPointer(builder, loc, buffer,
                                         type.getIntOrFloatBitWidth() / 8));
  }
  arguments.push_back(buildI64(builder, loc, op.getNumLoops()));
  arguments.push_back(buildWords(builder, op, words, runtime));
  arguments.push_back(buildI32(builder, loc, !overwrites));
  runtime.call(builder, loc,
               type.isF32() ? "mwcpuContractF32" : "mwcpuContractF64", Type(),
               arguments);

  for (Value temporary : temporaries)
    memref::DeallocOp::create(builder, loc, temporary);
  op->erase();
}

namespace {
struct LowerContractionsPass
    : mw::impl::LowerContractionsBase<LowerContractionsPass> {
  void runOnOperation() override {
    RuntimeCalls runtime(getOperation());
    getOperation().walk([&](linalg::LinalgOp op) {
      if (Operation *product = matchProduct(op))
        lower(op, product, runtime);
    });
    if (failed(runtime.getStatus()))
      signalPassFailure();
  }
};
} // namespace
