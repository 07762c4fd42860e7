//===- Slices.cpp - Slices, pads and concatenation ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Along a dimension that such an op shifts, the operand is read through a
// window. Partitioning fetches it, so that the local op finds each element at
// the position where the result wants it.
//
//===----------------------------------------------------------------------===//

#include "Rules/StableHlo/Family.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::hlo;

static bool haveOneRank(Operation *op, unsigned numOperands) {
  return llvm::all_of(op->getOperands().take_front(numOperands),
                      [&](Value operand) {
                        return getRank(operand) == getRank(op->getResult(0));
                      });
}

static LogicalResult describeSlice(Operation *op, Description &rule) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  std::optional<Ints> starts = getEntries(op, "start_indices", shape.size());
  std::optional<Ints> strides = getEntries(op, "strides", shape.size());
  if (!haveOneRank(op, 1) || !starts || !strides)
    return failure();
  for (auto [dim, size, extent] :
       llvm::enumerate(shape, getShape(op->getOperand(0)))) {
    if (size == 1 && extent > 1) {
      rule.getOperand(0)[dim] = rule.addLookup(extent);
      continue;
    }
    rule.shareDim(dim, size);
    if (size != extent)
      rule.getOperand(0)[dim].window = Window{(*strides)[dim], (*starts)[dim]};
  }
  rule.setLinear({0});
  rule.isView = true;
  return success();
}

static void localizeSlice(LocalOp &local) {
  hlo::Builder &builder = local.builder;
  SmallVector<int64_t> starts = getIntegers(local.op, "start_indices");
  Value tensor = local.op->getOperand(0), isOwned;
  for (auto [index, start] : llvm::enumerate(starts)) {
    const DimRule &dim = local.getOperandDim(0, index);
    if (!local.isSplit(dim))
      continue;
    if (local.getFactor(dim).kind == FactorKind::Indexed)
      tensor = builder.sliceAlong(
          tensor, index,
          local.findInBlock(builder.position(start), dim, isOwned), 1);
    start = 0;
  }
  Value &result = local.results.front();
  result = builder.slice(tensor, starts, getShape(result),
                         getIntegers(local.op, "strides"));
  local.keepIf(isOwned);
}

static LogicalResult describeDynamicSlice(Operation *op, Description &rule) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  if (!haveOneRank(op, 1) || op->getNumOperands() != shape.size() + 1)
    return failure();
  for (auto [dim, size, extent] :
       llvm::enumerate(shape, getShape(op->getOperand(0)))) {
    if (size == extent)
      rule.shareDim(dim, size);
    else if (size == 1)
      rule.getOperand(0)[dim] = rule.addLookup(extent);
  }
  rule.setLinear({0});
  rule.isView = true;
  return success();
}

/// The starts of a dynamic slice or update, in one type. The op clamps each, so
/// that of a dimension which is taken whole needs no change.
static SmallVector<Value> getStarts(LocalOp &local, unsigned first,
                                    ArrayRef<int64_t> sizes) {
  SmallVector<Value> starts;
  for (auto [index, size] : llvm::enumerate(sizes)) {
    const DimRule &dim = local.getOperandDim(0, index);
    int64_t extent = local.isSplit(dim)
                         ? local.getFactor(dim).size
                         : getShape(local.op->getOperand(0))[index];
    starts.push_back(local.builder.clamp(local.op->getOperand(first + index), 0,
                                         extent - size));
  }
  return starts;
}

static void localizeDynamicSlice(LocalOp &local) {
  Value &result = local.results.front();
  SmallVector<Value> starts = getStarts(local, 1, getShape(result));
  Value isOwned;
  for (auto [index, start] : llvm::enumerate(starts))
    if (const DimRule &dim = local.getOperandDim(0, index);
        local.isSplit(dim) && local.getFactor(dim).kind == FactorKind::Indexed)
      start = local.findInBlock(start, dim, isOwned);
  result = local.builder.dynamicSlice(local.op->getOperand(0), starts,
                                      getShape(result));
  local.keepIf(isOwned);
}

/// Along a dimension that it does not cover, every device gets all of the
/// update, and picks from it.
static LogicalResult describeUpdate(Operation *op, Description &rule) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  if (!haveOneRank(op, 2) || op->getNumOperands() != shape.size() + 2)
    return failure();
  for (auto [dim, extent, size] :
       llvm::enumerate(shape, getShape(op->getOperand(1)))) {
    rule.shareDim(dim, extent);
    if (size != extent)
      rule.getOperand(1)[dim] = {};
  }
  rule.setLinear({0, 1});
  rule.fuses = true;
  return success();
}

/// Each device overwrites as much of its block as the update could cover, with
/// a mixture of the update and of what was there. That can be done in place.
static void localizeUpdate(LocalOp &local) {
  hlo::Builder &builder = local.builder;
  Value tensor = local.op->getOperand(0), update = local.op->getOperand(1);
  Ints sizes(getShape(update)), patch = sizes;
  auto cut = llvm::filter_to_vector(llvm::seq(sizes.size()), [&](size_t dim) {
    return local.isSplit(local.getOperandDim(0, dim)) &&
           local.getOperandDim(1, dim).factors.empty();
  });
  if (cut.empty())
    return;
  for (size_t dim : cut)
    patch[dim] = std::min(sizes[dim], getShape(tensor)[dim]);

  SmallVector<Value> starts = getStarts(local, 2, sizes);
  Value isCovered;
  Value zero =
      builder.zero(cast<ShapedType>(update.getType()).getElementType());
  for (size_t dim : cut) {
    Value start =
        builder.binary("subtract", starts[dim],
                       local.buildOffset(local.getOperandDim(0, dim)));
    starts[dim] = builder.clamp(start, 0, getShape(tensor)[dim] - patch[dim]);
    Value shift = builder.binary("subtract", starts[dim], start);
    update = builder.sliceAlong(
        builder.padAlong(update, dim, zero, patch[dim], patch[dim]), dim,
        builder.binary("add", shift, patch[dim]), patch[dim]);
    Value isInside =
        builder.isBelow(builder.iota(patch, dim, shift), sizes[dim]);
    isCovered =
        isCovered ? builder.binary("and", isCovered, isInside) : isInside;
  }
  SmallVector<Value> operands = {
      tensor, builder.select(isCovered, update,
                             builder.dynamicSlice(tensor, starts, patch))};
  llvm::append_range(operands, starts);
  local.op->setOperands(operands);
}

static LogicalResult describePad(Operation *op, Description &rule) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  std::optional<Ints> lows = getEntries(op, "edge_padding_low", shape.size());
  std::optional<Ints> gaps = getEntries(op, "interior_padding", shape.size());
  if (!haveOneRank(op, 1) || getRank(op->getOperand(1)) != 0 || !lows ||
      !gaps || !getEntries(op, "edge_padding_high", shape.size()))
    return failure();
  for (auto [dim, size, extent, low, gap] :
       llvm::enumerate(shape, getShape(op->getOperand(0)), *lows, *gaps)) {
    rule.shareDim(dim, size);
    if (size != extent || low != 0 || gap != 0)
      rule.getOperand(0)[dim].window = Window{1, -low, 1, gap + 1};
  }
  auto fill = dyn_cast_or_null<FloatAttr>(getSplat(op->getOperand(1)));
  if (fill && fill.getValue().isZero())
    rule.setLinear({0});
  rule.fuses = true;
  return success();
}

static void localizePad(LocalOp &local) {
  for (int64_t dim : llvm::seq(getRank(local.op->getOperand(0)))) {
    if (!local.isFetched(0, dim))
      continue;
    local.openWindow(0, dim, local.op->getOperand(1));
    for (StringRef name :
         {"edge_padding_low", "edge_padding_high", "interior_padding"})
      local.setEntry(name, dim, 0);
  }
}

static LogicalResult describeConcatenation(Operation *op, Description &rule) {
  std::optional<unsigned> joined =
      getDimension(op, "dimension", op->getResult(0));
  if (!joined || !haveOneRank(op, op->getNumOperands()))
    return failure();
  for (auto [dim, extent] : llvm::enumerate(getShape(op->getResult(0))))
    rule.shareDim(dim, extent);
  int64_t start = 0;
  for (OperandRule &operand : rule.operands) {
    operand.dims[*joined].window = Window{1, -start};
    start += getShape(operand.use->get())[*joined];
  }
  rule.setLinear(llvm::to_vector(llvm::seq<int64_t>(op->getNumOperands())));
  rule.fuses = true;
  return success();
}

static void localizeConcatenation(LocalOp &local) {
  hlo::Builder &builder = local.builder;
  int64_t dim = getIntegers(local.op, "dimension").front();
  if (!local.isFetched(0, dim))
    return;
  Value &result = local.results.front();
  Value positions = builder.iota(getShape(result), dim,
                                 local.buildOffset(local.getResultDim(dim)));
  result = local.op->getOperand(0);
  for (unsigned operand : llvm::seq(1U, local.op->getNumOperands())) {
    int64_t start = -local.getOperandDim(operand, dim).window->offset;
    Value hasBegun = builder.compare("GE", positions, builder.position(start));
    result = builder.select(hasBegun, local.op->getOperand(operand), result);
  }
}

void hlo::addSlices(OpKinds &kinds) {
  kinds["stablehlo.concatenate"] = {describeConcatenation,
                                    localizeConcatenation};
  kinds["stablehlo.dynamic_slice"] = {describeDynamicSlice,
                                      localizeDynamicSlice};
  kinds["stablehlo.dynamic_update_slice"] = {describeUpdate, localizeUpdate,
                                             /*minOperands=*/2};
  kinds["stablehlo.pad"] = {describePad, localizePad, /*minOperands=*/2};
  kinds["stablehlo.slice"] = {describeSlice, localizeSlice};
}
