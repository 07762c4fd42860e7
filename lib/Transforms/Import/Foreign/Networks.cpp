//===- Networks.cpp - Sorts and scans -------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Both become rounds in which every element looks at one other. Ordinary rules
// then split all other dimensions, and no back end needs a kernel for them.
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Transforms/Import/Foreign/Importer.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
/// A bitonic network that orders positions, and leaves the operands in place.
class Sorter {
public:
  Sorter(Operation *op, unsigned dim)
      : op(op), loc(op->getLoc()), dim(dim),
        shape(getTensorType(op->getOperand(0)).getShape()) {}

  /// For each place in the results, the position along `dim` that goes there.
  Value buildOrder(OpBuilder &builder) const;
  Value buildReordered(OpBuilder &builder, Value tensor, Value order) const;

private:
  Value buildRead(OpBuilder &builder, Value tensor, ValueRange position,
                  Value along) const;
  Value buildComesFirst(OpBuilder &builder, ValueRange position, Value lhs,
                        Value rhs) const;
  Value buildRound(OpBuilder &builder, Value order, Value mask) const;

  Operation *op;
  Location loc;
  unsigned dim;
  ArrayRef<int64_t> shape;
};
} // namespace

/// The element at `position`, but at `along` in the sorted dimension. That is
/// clamped, as padding may hold any.
Value Sorter::buildRead(OpBuilder &builder, Value tensor, ValueRange position,
                        Value along) const {
  if (!along.getType().isIndex())
    along =
        arith::IndexCastOp::create(builder, loc, builder.getIndexType(), along);
  SmallVector<Value> where(position);
  where[dim] = arith::MinUIOp::create(builder, loc, along,
                                      buildIndex(builder, loc, shape[dim] - 1));
  return tensor::ExtractOp::create(builder, loc, tensor, where);
}

/// Equal elements keep their order, whether the comparison is strict or not.
Value Sorter::buildComesFirst(OpBuilder &builder, ValueRange position,
                              Value lhs, Value rhs) const {
  SmallVector<Value> straight, swapped;
  for (Value operand : op->getOperands()) {
    Value left = buildRead(builder, operand, position, lhs);
    Value right = buildRead(builder, operand, position, rhs);
    straight.append({left, right});
    swapped.append({right, left});
  }
  Value isFirst = buildScalarCall(builder, op->getRegion(0), straight);
  Value isLast = buildScalarCall(builder, op->getRegion(0), swapped);
  Value differ = arith::XOrIOp::create(builder, loc, isFirst, isLast);
  Value wasFirst =
      arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::slt, lhs, rhs);
  return arith::SelectOp::create(builder, loc, differ, isFirst, wasFirst);
}

/// Orders each place with the one whose number differs in the bits of `mask`.
/// All pairs ascend, so places past the end can be left out.
Value Sorter::buildRound(OpBuilder &builder, Value order, Value mask) const {
  auto buildBody = [&](OpBuilder &body, ValueRange position) -> Value {
    Value place = position[dim];
    Value partner = arith::XOrIOp::create(body, loc, place, mask);
    Value exists =
        arith::CmpIOp::create(body, loc, arith::CmpIPredicate::ult, partner,
                              buildIndex(body, loc, shape[dim]));
    partner = arith::SelectOp::create(body, loc, exists, partner, place);
    Value own = tensor::ExtractOp::create(body, loc, order, position);
    Value other = buildRead(body, order, position, partner);
    Value isLower = arith::CmpIOp::create(body, loc, arith::CmpIPredicate::ult,
                                          place, partner);
    Value swaps = arith::XOrIOp::create(
        body, loc, isLower, buildComesFirst(body, position, own, other));
    return arith::SelectOp::create(body, loc, swaps, other, own);
  };
  return buildByPosition(builder, loc, shape, builder.getI32Type(), buildBody);
}

Value Sorter::buildOrder(OpBuilder &builder) const {
  Value order =
      buildByPosition(builder, loc, shape, builder.getI32Type(),
                      [&](OpBuilder &body, ValueRange position) {
                        return arith::IndexCastOp::create(
                            body, loc, body.getI32Type(), position[dim]);
                      });
  SmallVector<int64_t> masks;
  for (int64_t run = 1; run < shape[dim]; run *= 2) {
    masks.push_back(2 * run - 1);
    for (int64_t distance = run / 2; distance > 0; distance /= 2)
      masks.push_back(distance);
  }
  if (masks.empty())
    return order;

  Value table = arith::ConstantOp::create(builder, loc,
                                          builder.getIndexTensorAttr(masks));
  auto buildBody = [&](OpBuilder &body, Location, Value round,
                       ValueRange carried) {
    Value mask = tensor::ExtractOp::create(body, loc, table, round);
    scf::YieldOp::create(body, loc, buildRound(body, carried.front(), mask));
  };
  return scf::ForOp::create(builder, loc, buildIndex(builder, loc, 0),
                            buildIndex(builder, loc, std::ssize(masks)),
                            buildIndex(builder, loc, 1), order, buildBody)
      .getResult(0);
}

Value Sorter::buildReordered(OpBuilder &builder, Value tensor,
                             Value order) const {
  return buildByPosition(
      builder, loc, shape, getElementTypeOrSelf(tensor),
      [&](OpBuilder &body, ValueRange position) {
        return buildRead(body, tensor, position,
                         tensor::ExtractOp::create(body, loc, order, position));
      });
}

/// PyTorch sorts NaN as the largest value, but torch-mlir compares without
/// regard to it, which leaves even the other values out of order.
static void orderNanLast(RewriterBase &rewriter, Region &comparator) {
  using enum arith::CmpFPredicate;
  Operation &terminator = comparator.front().back();
  auto compare = terminator.getOperand(0).getDefiningOp<arith::CmpFOp>();
  if (!compare ||
      !llvm::is_contained({OLT, OLE, OGT, OGE}, compare.getPredicate()))
    return;
  bool ascends = llvm::is_contained({OLT, OLE}, compare.getPredicate());
  Value larger = ascends ? compare.getRhs() : compare.getLhs();
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPoint(&terminator);
  Location loc = compare.getLoc();
  Value isNan = arith::CmpFOp::create(rewriter, loc, UNO, larger, larger);
  terminator.setOperand(0, arith::OrIOp::create(rewriter, loc, compare, isNan));
}

LogicalResult Importer::importSort(Operation *op) {
  auto dim = getDimension(op, "dimension", op->getOperand(0));
  if (!dim || !llvm::equal(op->getOperandTypes(), op->getResultTypes()) ||
      failed(verifyCompatibleShapes(op->getOperandTypes())))
    return refuseMalformed(op);
  if (getTensorType(op->getOperand(0)).getDimSize(*dim) > INT32_MAX)
    return refuse(op) << "it sorts more than 2^31 elements";
  SmallVector<Type> pairs;
  for (Value operand : op->getOperands())
    pairs.append(2, getElementTypeOrSelf(operand));
  if (failed(scalarize(op->getRegion(0), pairs, rewriter.getI1Type())))
    return failure();
  if (op->getName().getDialectNamespace() == "tm_tensor")
    orderNanLast(rewriter, op->getRegion(0));

  Sorter sorter(op, *dim);
  Value order = sorter.buildOrder(rewriter);
  rewriter.replaceOp(op, llvm::map_to_vector(op->getOperands(), [&](Value in) {
                       return sorter.buildReordered(rewriter, in, order);
                     }));
  return success();
}

/// After round k, each element has taken in the 2^k before it.
LogicalResult Importer::importScan(Operation *op) {
  Value scanned = op->getOperand(0);
  auto dim = getDimension(op, "dimension", scanned);
  if (!dim || op->getNumResults() != 2)
    return refuseMalformed(op);
  auto inclusive = op->getAttrOfType<BoolAttr>("inclusive");
  if (!inclusive || !inclusive.getValue() || !op->getResult(1).use_empty())
    return refuse(op) << "it must be inclusive, and its total unused";
  Type type = getElementTypeOrSelf(scanned);
  if (failed(scalarize(op->getRegion(0), {type, type}, type)))
    return failure();

  Location loc = op->getLoc();
  int64_t extent = getTensorType(scanned).getDimSize(*dim);
  for (int64_t distance = 1; distance < extent; distance *= 2) {
    Value earlier =
        buildSliceAlong(rewriter, loc, scanned, *dim, rewriter.getIndexAttr(0),
                        extent - distance);
    earlier = buildPadAlong(rewriter, loc, earlier, *dim, distance, 0);
    auto combine = [&](OpBuilder &body, ValueRange pair) {
      Value hasEarlier =
          arith::CmpIOp::create(body, loc, arith::CmpIPredicate::uge,
                                linalg::IndexOp::create(body, loc, *dim),
                                buildIndex(body, loc, distance));
      Value both = buildScalarCall(body, op->getRegion(0), pair.take_front(2));
      return arith::SelectOp::create(body, loc, hasEarlier, both, pair[1]);
    };
    scanned = buildMap(rewriter, loc, type, {earlier, scanned}, combine);
  }
  rewriter.replaceOp(op, {scanned, op->getOperand(2)});
  return success();
}
