//===- LowerToGemm.cpp - Sums of products on cuBLAS -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The loops are sorted into the batch, rows, columns and depth of a matrix
// product. An operand that is not a strided batch of matrices in those terms is
// copied into one, which for a convolution unfolds the image.
//
//===----------------------------------------------------------------------===//

#include "Builders/RuntimeCalls.h"
#include "Builders/Tensors.h"
#include "Target/Products.h"
#include "meshwright-c/Nccl.h"
#include "meshwright/Target/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::mw {
#define GEN_PASS_DEF_LOWERTOGEMM
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {

/// Loops that act as one, outermost first.
using LoopGroup = SmallVector<unsigned>;

/// The loops of an operand, as a batch of matrices.
struct Roles {
  LoopGroup batch, rows, columns;
};

/// How such a batch lies in memory. Distances count elements.
struct MatrixLayout {
  int64_t batchStride, leadingDim;
  bool isColumnMajor;
};

class GemmLowering {
public:
  GemmLowering(linalg::LinalgOp op, RuntimeCalls &runtime);

  void lower(Operation *product);

private:
  std::optional<MatrixLayout> findLayout(OpOperand &operand,
                                         const Roles &roles) const;
  Value buildCount(ArrayRef<unsigned> loops);
  /// Where the element of each iteration of `roles` lies in `operand`.
  AffineMap getPackedMap(OpOperand &operand, const Roles &roles);
  void buildCopy(Value source, AffineMap sourceMap, Value target,
                 AffineMap targetMap, Value factor = {});
  /// Appends the call's arguments for `operand`, converted to `factor` if that
  /// is given. Returns the packed copy if one was needed.
  Value pass(OpOperand &operand, const Roles &roles, Value factor = {});

  linalg::LinalgOp op;
  RuntimeCalls &runtime;
  OpBuilder builder;
  Location loc;
  SmallVector<OpFoldResult> extents;
  LoopGroup batch, rows, columns, depth;
  SmallVector<Value> arguments;
};

struct LowerToGemmPass : mw::impl::LowerToGemmBase<LowerToGemmPass> {
  void runOnOperation() override;
};

} // namespace

/// The distance between the elements of neighbouring iterations of each loop.
/// Nothing unless all are known, and the first iteration has the first element.
static std::optional<SmallVector<int64_t>> getLoopStrides(MemRefType type,
                                                          AffineMap map) {
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  if (ShapedType::isDynamicShape(strides))
    return std::nullopt;
  SmallVector<int64_t> iteration(map.getNumDims(), 0), result;
  auto getOffset = [&] {
    int64_t offset = 0;
    for (auto [index, stride] :
         llvm::zip_equal(map.compose(iteration), strides))
      offset += index * stride;
    return offset;
  };
  if (getOffset() != 0)
    return std::nullopt;
  for (int64_t &position : iteration) {
    position = 1;
    result.push_back(getOffset());
    position = 0;
  }
  return result;
}

GemmLowering::GemmLowering(linalg::LinalgOp op, RuntimeCalls &runtime)
    : op(op), runtime(runtime), builder(op), loc(op.getLoc()) {
  for (const Range &loop : op.createLoopRanges(builder, loc))
    extents.push_back(loop.size);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  // Each group takes the order in which the result, or else the left input,
  // has its loops.
  SetVector<unsigned> order;
  for (AffineMap map : {maps[2], maps[0], maps[1]})
    for (AffineExpr expr : map.getResults())
      expr.walk([&](AffineExpr term) {
        if (auto dim = dyn_cast<AffineDimExpr>(term))
          order.insert(dim.getPosition());
      });
  for (unsigned loop : order) {
    if (isOneInteger(extents[loop]))
      continue;
    (!maps[2].isFunctionOfDim(loop)   ? depth
     : !maps[1].isFunctionOfDim(loop) ? rows
     : !maps[0].isFunctionOfDim(loop) ? columns
                                      : batch)
        .push_back(loop);
  }
}

std::optional<MatrixLayout> GemmLowering::findLayout(OpOperand &operand,
                                                     const Roles &roles) const {
  std::optional<SmallVector<int64_t>> strides =
      getLoopStrides(cast<MemRefType>(operand.get().getType()),
                     linalg::LinalgOp(op).getMatchingIndexingMap(&operand));
  std::optional<SmallVector<int64_t>> sizes = getConstantIntValues(extents);
  if (!strides || !sizes)
    return std::nullopt;

  struct Run {
    int64_t count = 1, stride = 1;
  };
  bool isRegular = true;
  auto merge = [&](const LoopGroup &loops) {
    Run run;
    if (!loops.empty())
      run.stride = (*strides)[loops.back()];
    for (unsigned loop : llvm::reverse(loops)) {
      isRegular &= (*strides)[loop] == run.count * run.stride && run.stride > 0;
      run.count *= (*sizes)[loop];
    }
    return run;
  };
  Run matrices = merge(roles.batch), down = merge(roles.rows),
      across = merge(roles.columns);
  if (!isRegular)
    return std::nullopt;
  for (bool isColumnMajor : {false, true}) {
    Run lines = isColumnMajor ? across : down;
    Run elements = isColumnMajor ? down : across;
    int64_t leadingDim = lines.count == 1 ? elements.count : lines.stride;
    if (elements.stride == 1 && leadingDim >= elements.count)
      return MatrixLayout{matrices.count == 1 ? 0 : matrices.stride, leadingDim,
                          isColumnMajor};
  }
  return std::nullopt;
}

Value GemmLowering::buildCount(ArrayRef<unsigned> loops) {
  Value count = buildIndex(builder, loc, 1);
  for (unsigned loop : loops)
    count = builder.createOrFold<arith::MulIOp>(
        loc, count,
        getValueOrCreateConstantIndexOp(builder, loc, extents[loop]));
  return builder.createOrFold<arith::IndexCastOp>(loc, builder.getI64Type(),
                                                  count);
}

static LoopGroup getLoops(const Roles &roles) {
  return llvm::to_vector(
      llvm::concat<const unsigned>(roles.batch, roles.rows, roles.columns));
}

AffineMap GemmLowering::getPackedMap(OpOperand &operand, const Roles &roles) {
  LoopGroup loops = getLoops(roles);
  SmallVector<AffineExpr> positions(extents.size(),
                                    builder.getAffineConstantExpr(0));
  for (auto [index, loop] : llvm::enumerate(loops))
    positions[loop] = builder.getAffineDimExpr(index);
  return op.getMatchingIndexingMap(&operand).replaceDimsAndSymbols(
      positions, /*symReplacements=*/{}, loops.size(), /*numResultSyms=*/0);
}

void GemmLowering::buildCopy(Value source, AffineMap sourceMap, Value target,
                             AffineMap targetMap, Value factor) {
  linalg::GenericOp::create(
      builder, loc, source, target, ArrayRef{sourceMap, targetMap},
      SmallVector<utils::IteratorType>(sourceMap.getNumDims(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &body, Location, ValueRange elements) {
        Value element = elements.front();
        linalg::YieldOp::create(body, loc,
                                factor ? cloneConversions(body, factor, element)
                                       : element);
      });
}

Value GemmLowering::pass(OpOperand &operand, const Roles &roles, Value factor) {
  Value buffer = operand.get();
  Type stored = cast<MemRefType>(buffer.getType()).getElementType();
  Type type = factor ? factor.getType() : stored;
  int64_t elementBytes = type.getIntOrFloatBitWidth() / 8;
  std::optional<MatrixLayout> layout = findLayout(operand, roles);
  if (layout && (!factor || isa<BlockArgument>(factor))) {
    arguments.append({buildDataPointer(builder, loc, buffer, elementBytes),
                      buildI64(builder, loc, layout->batchStride),
                      buildI64(builder, loc, layout->leadingDim),
                      buildI32(builder, loc, layout->isColumnMajor)});
    return {};
  }

  SmallVector<OpFoldResult> sizes = llvm::map_to_vector(
      getLoops(roles), [&](unsigned loop) { return extents[loop]; });
  Value packed = memref::AllocOp::create(builder, loc, sizes, type);
  buildCopy(buffer, getPackedMap(operand, roles), packed,
            builder.getMultiDimIdentityMap(sizes.size()), factor);
  arguments.append({buildDataPointer(builder, loc, packed, elementBytes),
                    buildCount(getLoops({{}, roles.rows, roles.columns})),
                    buildCount(roles.columns), buildI32(builder, loc, 0)});
  return packed;
}

/// The type that cuBLAS can widen by itself to give `factor`, or null.
static Type getNarrowType(Value factor) {
  auto widening = factor.getDefiningOp<arith::ExtFOp>();
  if (!widening || !factor.getType().isF32() ||
      !isa<BlockArgument>(widening.getIn()))
    return {};
  return dyn_cast<FloatType>(widening.getIn().getType());
}

void GemmLowering::lower(Operation *product) {
  SmallVector<Value> factors(product->getOperands().take_front(2));
  if (getSource(factors[0]).getArgNumber() != 0)
    std::swap(factors[0], factors[1]);
  Type type = factors[0].getType();
  if (Type narrow = getNarrowType(factors[0]);
      isa_and_nonnull<Float16Type, BFloat16Type>(narrow) &&
      narrow == getNarrowType(factors[1])) {
    type = narrow;
    factors.assign(2, Value());
  }

  arguments = {buildI32(builder, loc,
                        type.isF16()    ? MwNcclFloat16
                        : type.isBF16() ? MwNcclBfloat16
                        : type.isF32()  ? MwNcclFloat32
                                        : MwNcclFloat64),
               buildCount(batch), buildCount(rows), buildCount(columns),
               buildCount(depth)};
  Roles outRoles{batch, rows, columns};
  OpOperand &out = op->getOpOperand(2);
  Value packedLhs = pass(op->getOpOperand(0), {batch, rows, depth}, factors[0]);
  Value packedRhs =
      pass(op->getOpOperand(1), {batch, depth, columns}, factors[1]);
  Value packedOut = pass(out, outRoles);
  runtime.call(builder, loc, "mwgpuGemm", Type(), arguments);

  if (packedOut) {
    AffineMap map = getPackedMap(out, outRoles);
    buildCopy(packedOut, builder.getMultiDimIdentityMap(map.getNumDims()),
              out.get(), map);
  }
  for (Value packed : {packedLhs, packedRhs, packedOut})
    if (packed)
      memref::DeallocOp::create(builder, loc, packed);
  op->erase();
}

void LowerToGemmPass::runOnOperation() {
  RuntimeCalls runtime(getOperation());
  getOperation().walk([&](linalg::LinalgOp op) {
    Operation *product = matchProduct(op);
    // Where iterations of the result overlap, they are no matrix.
    if (product && !op->getParentOfType<linalg::LinalgOp>() &&
        op.getIndexingMapsArray().back().isProjectedPermutation(
            /*allowZeroInResults=*/true))
      GemmLowering(op, runtime).lower(product);
  });
  if (failed(runtime.getStatus()))
    signalPassFailure();
}
