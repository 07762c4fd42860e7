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
#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Target/Iterations.h"
#include "Target/Kernels.h"
#include "Target/Products.h"
#include "meshwright-c/Nccl.h"
#include "meshwright/Target/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SetOperations.h"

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

/// A number times the extents of some loops, which only the run knows.
struct Amount {
  int64_t factor = 1;
  /// A bit for each of those loops.
  uint64_t loops = 0;

  Amount operator*(Amount other) const {
    return {factor * other.factor, loops | other.loops};
  }
  bool operator==(const Amount &) const = default;
  /// Whether it is at least `other`, unless an extent is zero.
  bool covers(Amount other) const {
    return factor >= other.factor && (other.loops & ~loops) == 0;
  }
};

/// How such a batch lies in memory. Distances count elements.
struct MatrixLayout {
  Amount batchStride, leadingDim;
  bool isColumnMajor;
};

class GemmLowering {
public:
  GemmLowering(linalg::LinalgOp op, RuntimeCalls &runtime);

  void lower(Operation *product, const BufferViewFlowAnalysis &views);

private:
  Amount getExtent(unsigned loop) const;
  std::optional<SmallVector<Amount>> getLoopStrides(OpOperand &operand) const;
  void takeOverRounding(Type narrow, const BufferViewFlowAnalysis &views);
  Value buildAmount(Amount amount);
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
  /// Whether the product is added to what the result holds.
  bool accumulates;
};

struct LowerToGemmPass : mw::impl::LowerToGemmBase<LowerToGemmPass> {
  void runOnOperation() override;
};

} // namespace

Amount GemmLowering::getExtent(unsigned loop) const {
  if (std::optional<int64_t> known = getConstantIntValue(extents[loop]))
    return {*known};
  return {1, uint64_t{1} << loop};
}

/// The distance between the elements of neighbouring iterations of each loop.
/// Nothing unless all are known, and the first iteration has the first element.
std::optional<SmallVector<Amount>>
GemmLowering::getLoopStrides(OpOperand &operand) const {
  auto type = cast<MemRefType>(operand.get().getType());
  AffineMap map = linalg::LinalgOp(op).getMatchingIndexingMap(&operand);
  SmallVector<Amount> result(map.getNumDims(), Amount{0});
  if (type.getLayout().isIdentity() && map.isProjectedPermutation()) {
    Amount stride;
    for (unsigned dim : llvm::reverse(llvm::seq(map.getNumResults()))) {
      result[map.getDimPosition(dim)] = stride;
      stride = stride * getExtent(map.getDimPosition(dim));
    }
    return result;
  }

  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  SmallVector<int64_t> iteration(map.getNumDims(), 0);
  if (ShapedType::isDynamicShape(strides) ||
      linearize(map.compose(iteration), strides) != 0)
    return std::nullopt;
  for (auto [position, stride] : llvm::zip_equal(iteration, result)) {
    position = 1;
    stride = {linearize(map.compose(iteration), strides)};
    position = 0;
  }
  return result;
}

GemmLowering::GemmLowering(linalg::LinalgOp op, RuntimeCalls &runtime)
    : op(op), runtime(runtime), builder(op), loc(op.getLoc()),
      accumulates(!takeOverZeroFill(op)) {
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
  std::optional<SmallVector<Amount>> strides = getLoopStrides(operand);
  if (!strides)
    return std::nullopt;

  struct Run {
    Amount count, stride;
  };
  bool isRegular = true;
  auto merge = [&](const LoopGroup &loops) {
    Run run;
    if (!loops.empty())
      run.stride = (*strides)[loops.back()];
    for (unsigned loop : llvm::reverse(loops)) {
      isRegular &=
          (*strides)[loop] == run.count * run.stride && run.stride.factor > 0;
      run.count = run.count * getExtent(loop);
    }
    return run;
  };
  Run matrices = merge(roles.batch), down = merge(roles.rows),
      across = merge(roles.columns);
  if (!isRegular)
    return std::nullopt;
  const Amount one;
  for (bool isColumnMajor : {false, true}) {
    Run lines = isColumnMajor ? across : down;
    Run elements = isColumnMajor ? down : across;
    Amount leadingDim = lines.count == one ? elements.count : lines.stride;
    if (elements.stride == one && leadingDim.covers(elements.count))
      return MatrixLayout{matrices.count == one ? Amount{0} : matrices.stride,
                          leadingDim, isColumnMajor};
  }
  return std::nullopt;
}

Value GemmLowering::buildAmount(Amount amount) {
  Value count = buildIndex(builder, loc, amount.factor);
  for (auto [loop, extent] : llvm::enumerate(extents))
    if (amount.loops >> loop & 1)
      count =
          builder.createOrFold<arith::MulIOp>(loc, count, cast<Value>(extent));
  return builder.createOrFold<arith::IndexCastOp>(loc, builder.getI64Type(),
                                                  count);
}

Value GemmLowering::buildCount(ArrayRef<unsigned> loops) {
  Amount count;
  for (unsigned loop : loops)
    count = count * getExtent(loop);
  return buildAmount(count);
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
                      buildAmount(layout->batchStride),
                      buildAmount(layout->leadingDim),
                      buildI32(builder, loc, layout->isColumnMajor)});
    return {};
  }

  SmallVector<OpFoldResult> sizes = llvm::map_to_vector(
      getLoops(roles), [&](unsigned loop) { return extents[loop]; });
  Value packed = memref::AllocOp::create(builder, loc, sizes, type);
  if (accumulates || !op.isDpsInit(&operand))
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

/// Whether `op` follows `wide`, a product's own buffer, before that is freed.
/// This leaves the order of a long block alone, which is costly to renew.
static bool isSoonAfter(Operation *op, memref::AllocOp wide) {
  for (Operation *next = wide; next; next = next->getNextNode()) {
    if (next == op)
      return true;
    if (isa<memref::DeallocOp>(next) && next->getOperand(0) == wide)
      break;
  }
  return false;
}

/// Makes the product write the `narrow` buffer into which its result is
/// rounded. cuBLAS sums in f32 all the same.
void GemmLowering::takeOverRounding(Type narrow,
                                    const BufferViewFlowAnalysis &views) {
  auto wide = op.getDpsInits().front().getDefiningOp<memref::AllocOp>();
  Operation *rounding = getNextAccess(op);
  Operation *widening = accumulates ? getPreviousAccess(op) : nullptr;
  auto converts = [&](Operation *conversion, unsigned wideOperand) {
    return matchConversion(conversion) &&
           conversion->getOperand(wideOperand) == wide &&
           getElementTypeOrSelf(conversion->getOperand(1 - wideOperand)) ==
               narrow;
  };
  if (!wide || !converts(rounding, 0) ||
      (accumulates && !converts(widening, 1)) ||
      !llvm::all_of(wide->getUsers(), [&](Operation *user) {
        return llvm::is_contained<Operation *>({op, rounding, widening},
                                               user) ||
               isa<memref::DeallocOp, memref::DimOp>(user);
      }))
    return;

  // The target must exist by now, and hold nothing that the product reads.
  Value target = rounding->getOperand(1);
  Value start = accumulates ? widening->getOperand(0) : nullptr;
  auto alloc = target.getDefiningOp<memref::AllocOp>();
  if (target != start && alloc && isSoonAfter(alloc, wide) &&
      alloc.getType().getShape() == wide.getType().getShape()) {
    alloc->moveAfter(wide);
    alloc.getDynamicSizesMutable().assign(wide.getDynamicSizes());
  } else if (target != start || (target.getDefiningOp() &&
                                 isSoonAfter(target.getDefiningOp(), wide))) {
    return;
  }
  if (llvm::any_of(op.getDpsInputs(), [&](Value input) {
        return llvm::set_intersects(views.resolveReverse(input),
                                    views.resolveReverse(target));
      }))
    return;

  if (start && start != target) {
    OpBuilder before(widening);
    memref::CopyOp::create(before, loc, start, target);
  }
  op.setDpsInitOperand(0, target);
  rounding->erase();
  if (widening)
    widening->erase();
  for (Operation *user : llvm::make_early_inc_range(wide->getUsers())) {
    if (isa<memref::DimOp>(user))
      user->setOperand(0, target);
    else
      user->erase();
  }
  wide.erase();
}

static Value buildTypeCode(OpBuilder &builder, Location loc, Type type) {
  return buildI32(builder, loc,
                  type.isF16()    ? MwNcclFloat16
                  : type.isBF16() ? MwNcclBfloat16
                  : type.isF32()  ? MwNcclFloat32
                                  : MwNcclFloat64);
}

void GemmLowering::lower(Operation *product,
                         const BufferViewFlowAnalysis &views) {
  SmallVector<Value> factors(product->getOperands().take_front(2));
  if (getSource(factors[0]).getArgNumber() != 0)
    std::swap(factors[0], factors[1]);
  Type type = factors[0].getType();
  if (Type narrow = getNarrowType(factors[0]);
      isa_and_nonnull<Float16Type, BFloat16Type>(narrow) &&
      narrow == getNarrowType(factors[1])) {
    type = narrow;
    factors.assign(2, Value());
    takeOverRounding(narrow, views);
  }

  arguments = {
      buildTypeCode(builder, loc, type),
      buildTypeCode(builder, loc, getElementTypeOrSelf(op->getOperand(2))),
      buildI32(builder, loc, accumulates),
      buildCount(batch),
      buildCount(rows),
      buildCount(columns),
      buildCount(depth)};
  Roles outRoles{batch, rows, columns};
  OpOperand &out = op->getOpOperand(2);
  Value packedLhs = pass(op->getOpOperand(0), {batch, rows, depth}, factors[0]);
  Value packedRhs =
      pass(op->getOpOperand(1), {batch, depth, columns}, factors[1]);
  Value packedOut = pass(out, outRoles);
  runtime.call(builder, loc, gemmFunctionName, Type(), arguments);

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
  BufferViewFlowAnalysis views(getOperation());
  SmallVector<linalg::LinalgOp> products;
  getOperation().walk([&](linalg::LinalgOp op) {
    // Where iterations of the result overlap, they are no matrix.
    if (matchProduct(op) && !op->getParentOfType<linalg::LinalgOp>() &&
        op.getNumLoops() <= 64 &&
        op.getIndexingMapsArray().back().isProjectedPermutation(
            /*allowZeroInResults=*/true))
      products.push_back(op);
  });
  for (linalg::LinalgOp op : products)
    GemmLowering(op, runtime).lower(matchProduct(op), views);
  if (failed(runtime.getStatus()))
    signalPassFailure();
}
