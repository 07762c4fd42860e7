//===- Upstream.cpp - Upstream's ops as StableHLO -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These are the ops that the passes themselves build: for positions, halos,
// masks and sums.
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Export/Exporter.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::mw;
using hlo::getShape;
using hlo::Ints;

/// StableHLO takes a signless integer for a signed one.
static Value asUnsigned(hlo::Builder &builder, Value tensor) {
  unsigned width = getElementTypeOrSelf(tensor).getIntOrFloatBitWidth();
  if (width == 1)
    return tensor;
  return builder.convert(tensor,
                         builder.getIntegerType(width, /*isSigned=*/false));
}

static Value buildComparison(hlo::Builder &builder, arith::CmpIOp op, Value lhs,
                             Value rhs) {
  StringRef predicate = arith::stringifyCmpIPredicate(op.getPredicate());
  if (predicate.starts_with("u"))
    std::tie(lhs, rhs) =
        std::pair(asUnsigned(builder, lhs), asUnsigned(builder, rhs));
  return builder.compare(predicate.take_back(2).upper(), lhs, rhs);
}

Value Exporter::exportArithmetic(Operation *op, ValueRange operands) {
  Type type = getElementTypeOrSelf(convert(op->getResult(0).getType()));
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (auto elements = dyn_cast<ElementsAttr>(constant.getValue()))
      return elements.getElementType() == type ? builder.constant(elements)
                                               : nullptr;
    if (auto index = dyn_cast<arith::ConstantIndexOp>(op))
      return builder.position(index.value());
    return builder.scalar(constant.getValue(), type);
  }
  if (auto constant = dyn_cast<complex::ConstantOp>(op))
    return builder.scalar(constant.getValue(), type);
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return builder.iota(
        cast<linalg::LinalgOp>(op->getParentOp()).getStaticLoopRanges(),
        static_cast<int64_t>(index.getDim()), builder.position(0));
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return buildComparison(builder, compare, operands[0], operands[1]);
  if (isa<arith::SelectOp>(op))
    return builder.select(operands[0], operands[1], operands[2]);
  if (isa<arith::ExtUIOp, arith::IndexCastUIOp>(op))
    return builder.convert(asUnsigned(builder, operands[0]), type);
  if (isa<arith::ExtFOp, arith::ExtSIOp, arith::IndexCastOp, arith::SIToFPOp,
          arith::TruncFOp, UnrealizedConversionCastOp>(op) &&
      operands.size() == 1)
    return builder.convert(operands[0], type);

  StringRef name =
      llvm::StringSwitch<StringRef>(op->getName().getStringRef())
          .Cases({"arith.addf", "arith.addi", "complex.add"}, "add")
          .Cases({"arith.subf", "arith.subi"}, "subtract")
          .Cases({"arith.mulf", "arith.muli"}, "multiply")
          .Cases({"arith.divf", "arith.divsi"}, "divide")
          .Cases({"arith.maximumf", "arith.maxsi"}, "maximum")
          .Cases({"arith.minimumf", "arith.minsi"}, "minimum")
          .Case("arith.andi", "and")
          .Case("arith.ori", "or")
          .Default("");
  return name.empty() ? nullptr
                      : builder.binary(name, operands[0], operands[1]);
}

Value Exporter::getPosition(OpFoldResult position) {
  if (std::optional<int64_t> constant = getConstantIntValue(position))
    return builder.position(*constant);
  return mapping.lookup(cast<Value>(position));
}

Value Exporter::exportTensorOp(Operation *op, ValueRange operands) {
  auto type = cast<RankedTensorType>(convert(op->getResult(0).getType()));
  auto getStarts = [&](OffsetSizeAndStrideOpInterface slice) {
    return llvm::map_to_vector(
        slice.getMixedOffsets(),
        [&](OpFoldResult start) { return getPosition(start); });
  };
  auto reshape = [&](auto) {
    return builder.reshape(operands.front(), type.getShape());
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(reshape)
      .Case<tensor::ExtractOp, tensor::FromElementsOp>(
          [&](auto) { return operands.size() == 1 ? reshape(op) : nullptr; })
      .Case([&](tensor::EmptyOp) {
        return builder.broadcast(builder.zero(type.getElementType()),
                                 type.getShape());
      })
      .Case([&](tensor::ConcatOp concat) {
        return builder.concatenate(operands,
                                   static_cast<int64_t>(concat.getDim()));
      })
      .Case([&](tensor::PadOp pad) -> Value {
        Value fill = mapping.lookupOrNull(pad.getConstantPaddingValue());
        if (!fill || operands.size() != 1)
          return nullptr;
        return builder.pad(operands.front(), fill, pad.getStaticLow(),
                           pad.getStaticHigh());
      })
      .Case([&](tensor::ExtractSliceOp slice) -> Value {
        Value part;
        if (operands.size() == 1)
          part =
              builder.slice(operands.front(), slice.getStaticOffsets(),
                            slice.getStaticSizes(), slice.getStaticStrides());
        else if (slice.hasUnitStride())
          part = builder.dynamicSlice(operands.front(), getStarts(slice),
                                      slice.getStaticSizes());
        return part ? builder.reshape(part, type.getShape()) : nullptr;
      })
      .Case([&](tensor::InsertSliceOp insert) -> Value {
        if (!insert.hasUnitStride())
          return nullptr;
        Values all = {operands[1],
                      builder.reshape(operands[0], insert.getStaticSizes())};
        llvm::append_range(all, getStarts(insert));
        return builder.createValue("dynamic_update_slice", type, all);
      })
      .Default(Value());
}

Value Exporter::exportMap(linalg::LinalgOp op, ValueRange operands) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (op.getNumReductionLoops() > 0 || !maps.back().isIdentity() ||
      !llvm::all_of(
          maps, [](AffineMap map) { return map.isProjectedPermutation(); }) ||
      llvm::any_of(*op.getBlock(), [](Operation &nested) {
        return nested.getNumRegions() > 0;
      }))
    return nullptr;
  Values elements;
  for (auto [operand, map] : llvm::zip_equal(operands, maps)) {
    Ints dims;
    for (unsigned result : llvm::seq(map.getNumResults()))
      dims.push_back(map.getDimPosition(result));
    elements.push_back(builder.broadcast(operand, shape, dims));
  }
  Values results = exportBlock(*op.getBlock(), elements);
  return isBroken ? nullptr : builder.broadcast(results.front(), shape);
}
