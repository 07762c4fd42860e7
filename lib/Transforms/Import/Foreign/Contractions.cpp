//===- Contractions.cpp - dot_general and attention -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Builders/Tensors.h"
#include "Transforms/Import/Foreign/Importer.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
struct Operand {
  Value tensor;
  SmallVector<int64_t> batch, contracted;
  bool isUnsigned = false;

  int64_t getRank() const { return getTensorType(tensor).getRank(); }
  SmallVector<int64_t> getPairedDims() const {
    return llvm::to_vector(llvm::concat<const int64_t>(batch, contracted));
  }
};
} // namespace

/// The result has the batch dimensions, then the free ones of each side.
static Value buildDot(OpBuilder &builder, Location loc, const Operand &lhs,
                      const Operand &rhs, Type type) {
  int64_t numBatch = std::ssize(lhs.batch);
  int64_t rank =
      lhs.getRank() + rhs.getRank() - numBatch - 2 * std::ssize(lhs.contracted);
  int64_t numLoops = rank + std::ssize(lhs.contracted), nextFree = numBatch;
  SmallVector<int64_t> extents(numLoops);
  SmallVector<AffineMap> maps;
  for (const Operand *side : {&lhs, &rhs}) {
    SmallVector<unsigned> loops(side->getRank());
    for (auto [index, dim] : llvm::enumerate(side->batch))
      loops[dim] = index;
    for (auto [index, dim] : llvm::enumerate(side->contracted))
      loops[dim] = rank + index;
    for (int64_t dim : getOtherDims(side->getPairedDims(), side->getRank()))
      loops[dim] = nextFree++;
    for (auto [loop, extent] :
         llvm::zip_equal(loops, getTensorType(side->tensor).getShape()))
      extents[loop] = extent;
    maps.push_back(AffineMap::getMultiDimMapWithTargets(numLoops, loops,
                                                        builder.getContext()));
  }
  maps.push_back(builder.getMultiDimIdentityMap(numLoops).getMajorSubMap(rank));
  if (rank == 0)
    maps.back() = AffineMap::get(numLoops, 0, builder.getContext());
  SmallVector<utils::IteratorType> kinds(rank, utils::IteratorType::parallel);
  kinds.resize(numLoops, utils::IteratorType::reduction);

  Value zeros =
      buildFilled(builder, loc,
                  getAsIndexOpFoldResult(builder.getContext(),
                                         ArrayRef(extents).take_front(rank)),
                  buildZero(builder, loc, type));
  auto buildBody = [&](OpBuilder &body, Location, ValueRange elements) {
    ArithBuilder arith(body, loc);
    Value left =
        convertScalarToDtype(body, loc, elements[0], type, lhs.isUnsigned);
    Value right =
        convertScalarToDtype(body, loc, elements[1], type, rhs.isUnsigned);
    linalg::YieldOp::create(body, loc,
                            arith.add(elements[2], arith.mul(left, right)));
  };
  return linalg::GenericOp::create(builder, loc, zeros.getType(),
                                   ValueRange{lhs.tensor, rhs.tensor}, zeros,
                                   maps, kinds, buildBody)
      .getResult(0);
}

/// An algorithm only allows less precision, so the widest type satisfies it.
LogicalResult Importer::importDotGeneral(Operation *op) {
  auto getOperand = [&](unsigned index, const std::string &side) {
    constexpr StringLiteral numbers = "dot_dimension_numbers";
    return Operand{op->getOperand(index),
                   getIntegers(op, numbers, side + "_batching_dimensions"),
                   getIntegers(op, numbers, side + "_contracting_dimensions"),
                   unsignedUses.contains(&op->getOpOperand(index))};
  };
  Operand lhs = getOperand(0, "lhs"), rhs = getOperand(1, "rhs");
  if (op->getNumResults() != 1 || lhs.batch.size() != rhs.batch.size() ||
      lhs.contracted.size() != rhs.contracted.size() ||
      !areDimensions(lhs.getPairedDims(), lhs.getRank()) ||
      !areDimensions(rhs.getPairedDims(), rhs.getRank()))
    return refuseMalformed(op);

  Type resultType = getElementTypeOrSelf(op->getResult(0)), type = resultType;
  for (Value tensor : {Value(op->getResult(0)), lhs.tensor, rhs.tensor}) {
    Type own = getElementTypeOrSelf(tensor);
    if (!own.isIntOrFloat())
      return refuse(op) << "its elements must be integers or floats";
    if (own.getIntOrFloatBitWidth() > type.getIntOrFloatBitWidth())
      type = own;
  }
  Value product = buildDot(rewriter, op->getLoc(), lhs, rhs, type);
  rewriter.replaceOp(
      op, buildElementCast(rewriter, op->getLoc(), product, resultType));
  return success();
}

/// The operands are queries, keys, values, perhaps a mask, and the init.
LogicalResult Importer::importAttention(Operation *op) {
  RankedTensorType queries = getTensorType(op->getOperand(0));
  int64_t rank = queries.getRank();
  if (rank < 2 || op->getNumResults() != 1 ||
      !queries.getElementType().isFloat() ||
      !llvm::all_of(
          op->getOperands(),
          [&](Value operand) {
            return getTensorType(operand).getRank() == rank;
          }))
    return refuseMalformed(op);

  Location loc = op->getLoc();
  Type type = queries.getElementType().isF64() ? queries.getElementType()
                                               : rewriter.getF32Type();
  auto batch = llvm::to_vector(llvm::seq(rank - 2));
  SmallVector<Value> scores = {
      buildDot(rewriter, loc, {op->getOperand(0), batch, {rank - 1}},
               {op->getOperand(1), batch, {rank - 1}}, type)};
  if (op->getNumOperands() > 4)
    scores.push_back(op->getOperand(3));
  double scale = 1 / std::sqrt(static_cast<double>(queries.getShape().back()));
  if (auto given = op->getAttrOfType<FloatAttr>("scale"))
    scale = given.getValueAsDouble();

  auto adjust = [&](OpBuilder &body, ValueRange elements) -> Value {
    auto constant = [&](double value) {
      return arith::ConstantOp::create(body, loc,
                                       body.getFloatAttr(type, value));
    };
    Value score =
        arith::MulFOp::create(body, loc, elements[0], constant(scale));
    if (scores.size() == 1)
      return score;
    if (elements[1].getType().isInteger(1))
      return arith::SelectOp::create(
          body, loc, elements[1], score,
          constant(-std::numeric_limits<double>::infinity()));
    return arith::AddFOp::create(
        body, loc, score,
        convertScalarToDtype(body, loc, elements[1], type, false));
  };
  Value masked = buildMap(rewriter, loc, type, scores, adjust);
  Value empty = tensor::EmptyOp::create(rewriter, loc,
                                        getTensorType(masked).getShape(), type);
  Value weights = linalg::SoftmaxOp::create(rewriter, loc, masked.getType(),
                                            masked, empty, rank - 1)
                      ->getResult(0);
  Value mixed = buildDot(rewriter, loc, {weights, batch, {rank - 1}},
                         {op->getOperand(2), batch, {rank - 2}}, type);
  rewriter.replaceOp(op,
                     buildElementCast(rewriter, loc, mixed,
                                      getElementTypeOrSelf(op->getResult(0))));
  return success();
}
