//===- Windows.cpp - Convolutions and pooling -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rules/StableHlo/Family.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::hlo;

//===----------------------------------------------------------------------===//
// Convolutions
//===----------------------------------------------------------------------===//

namespace {
/// The dimensions of a tensor: batch and feature, or for a kernel the input's
/// and the output's feature.
struct ConvolutionDims {
  int64_t batch = -1, feature = -1;
  Ints spatial;
};
} // namespace

/// Reads the lists of `#stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>`.
static std::optional<std::array<ConvolutionDims, 3>>
getConvolutionDims(Operation *op) {
  std::string text = getText(op->getAttr("dimension_numbers"));
  StringRef rest = text;
  std::array<ConvolutionDims, 3> all;
  int64_t rank = getRank(op->getResult(0));
  if (rank < 2 || getRank(op->getOperand(0)) != rank ||
      getRank(op->getOperand(1)) != rank)
    return std::nullopt;
  for (ConvolutionDims &dims : all) {
    StringRef list;
    std::tie(list, rest) = rest.split('[').second.split(']');
    dims.spatial.assign(rank - 2, -1);
    int64_t position = 0;
    for (StringRef label : llvm::split(list, ',')) {
      label = label.trim();
      size_t index = 0;
      if (label == "b" || label == "i")
        dims.batch = position;
      else if (label == "f" || label == "o")
        dims.feature = position;
      else if (!label.getAsInteger(10, index) && index < dims.spatial.size())
        dims.spatial[index] = position;
      ++position;
    }
    Ints used = dims.spatial;
    used.append({dims.batch, dims.feature});
    if (!areDimensions(used, rank))
      return std::nullopt;
  }
  return all;
}

/// Groups are the major factor of the dimensions that they divide.
static LogicalResult
describeFeatures(Operation *op, const std::array<ConvolutionDims, 3> &dims,
                 Description &rule) {
  std::optional<Ints> features = getEntries(op, "feature_group_count", 1, 1);
  std::optional<Ints> batches = getEntries(op, "batch_group_count", 1, 1);
  if (!features || !batches ||
      std::min(features->front(), batches->front()) != 1)
    return failure();
  const auto &[input, kernel, output] = dims;
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  DimRules &lhs = rule.getOperand(0), &rhs = rule.getOperand(1);
  int64_t numGroups = features->front() * batches->front();
  if (numGroups > 1)
    lhs[features->front() > 1 ? input.feature : input.batch] =
        rhs[kernel.feature] = rule.getResult()[output.feature] =
            rule.addFactor(numGroups);
  auto share = [&](DimRule &one, DimRule &other, int64_t size,
                   FactorKind kind) {
    unsigned factor = rule.addFactor(size, kind);
    one.factors.push_back(factor);
    other.factors.push_back(factor);
  };
  share(lhs[input.batch], rule.getResult()[output.batch], shape[output.batch],
        FactorKind::Parallel);
  share(rhs[kernel.feature], rule.getResult()[output.feature],
        shape[output.feature] / numGroups, FactorKind::Parallel);
  share(lhs[input.feature], rhs[kernel.batch],
        getShape(op->getOperand(1))[kernel.batch], FactorKind::Reduced);
  return success();
}

/// Output `i` and tap `k` meet at `stride * i + dilation * k` of the input. The
/// longer of the two gets the factor: for the gradient of a kernel that is the
/// taps, which are then the gradient of the output.
static LogicalResult describeConvolution(Operation *op, Description &rule) {
  auto dims = getConvolutionDims(op);
  if (!dims || failed(describeFeatures(op, *dims, rule)))
    return failure();
  const auto &[input, kernel, output] = *dims;
  size_t count = input.spatial.size();
  std::optional<Ints> strides = getEntries(op, "window_strides", count, 1);
  std::optional<Ints> padding = getEntries(op, "padding", 2 * count, 0);
  std::optional<Ints> gaps = getEntries(op, "lhs_dilation", count, 1);
  std::optional<Ints> dilations = getEntries(op, "rhs_dilation", count, 1);
  std::optional<Ints> reversed = getEntries(op, "window_reversal", count, 0);
  if (!strides || !padding || !gaps || !dilations || !reversed)
    return failure();

  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  ArrayRef<int64_t> kernelShape = getShape(op->getOperand(1));
  for (size_t dim : llvm::seq(count)) {
    int64_t numOutputs = shape[output.spatial[dim]];
    int64_t numTaps = kernelShape[kernel.spatial[dim]];
    int64_t stride = (*strides)[dim], dilation = (*dilations)[dim];
    Window window{stride, -(*padding)[2 * dim], (numTaps - 1) * dilation + 1,
                  (*gaps)[dim]};
    DimRule &read = rule.getOperand(0)[input.spatial[dim]];
    if (numTaps > numOutputs && !(*reversed)[dim]) {
      read = rule.getOperand(1)[kernel.spatial[dim]] =
          rule.addFactor(numTaps, FactorKind::Reduced);
      // Taps of padding would meet real elements, which may be infinite.
      rule.factors.back().evenOnly = true;
      window.stride = dilation;
      window.span = (numOutputs - 1) * stride + 1;
    } else {
      read = rule.getResult()[output.spatial[dim]] = rule.addFactor(numOutputs);
    }
    read.window = window;
  }
  rule.flops = 2 * getVolume(shape) * getVolume(kernelShape) /
               static_cast<double>(kernelShape[kernel.feature]);
  return success();
}

static void localizeConvolution(LocalOp &local) {
  Operation *op = local.op;
  auto buildZero = [&](unsigned operand) {
    return local.builder.zero(getElementTypeOrSelf(op->getOperand(operand)));
  };
  for (unsigned operand : {0, 1})
    local.maskReduced(operand, [&] { return buildZero(operand); });
  auto [input, kernel, output] = *getConvolutionDims(op);
  for (auto [index, dim] : llvm::enumerate(input.spatial)) {
    if (!local.isFetched(0, dim))
      continue;
    local.openWindow(0, dim, buildZero(0));
    local.clearPadding(index);
    local.setEntry("lhs_dilation", index, 1);
  }
  for (StringRef name : {"feature_group_count", "batch_group_count"})
    if (getEntries(op, name, 1, 1)->front() > 1)
      op->setAttr(name, local.builder.getI64IntegerAttr(local.getBlockExtent(
                            local.getResultDim(output.feature))));
}

//===----------------------------------------------------------------------===//
// Pooling
//===----------------------------------------------------------------------===//

/// The window along each dimension of the first operand.
static std::optional<SmallVector<Window>> getWindows(Operation *op) {
  size_t rank = getRank(op->getOperand(0));
  std::optional<Ints> sizes = getEntries(op, "window_dimensions", rank, 1);
  std::optional<Ints> strides = getEntries(op, "window_strides", rank, 1);
  std::optional<Ints> padding = getEntries(op, "padding", 2 * rank, 0);
  std::optional<Ints> gaps = getEntries(op, "base_dilations", rank, 1);
  std::optional<Ints> dilations = getEntries(op, "window_dilations", rank, 1);
  if (!sizes || !strides || !padding || !gaps || !dilations)
    return std::nullopt;
  return llvm::map_to_vector(llvm::seq(rank), [&](size_t dim) {
    return Window{(*strides)[dim], -(*padding)[2 * dim],
                  ((*sizes)[dim] - 1) * (*dilations)[dim] + 1, (*gaps)[dim]};
  });
}

/// Whether `count` windows lie side by side, and cover `extent` elements.
static bool areTiles(const Window &window, int64_t count, int64_t extent) {
  return window.offset == 0 && window.dilation == 1 &&
         window.stride == window.span && count * window.span == extent;
}

static LogicalResult describePooling(Operation *op, Description &rule) {
  std::optional<SmallVector<Window>> windows = getWindows(op);
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  unsigned count = op->getNumResults();
  if (!windows || windows->size() != shape.size() ||
      op->getNumOperands() != 2 * count ||
      !llvm::all_of(op->getOperands().take_front(count), [&](Value input) {
        return getShape(input) == getShape(op->getOperand(0));
      }))
    return failure();
  for (auto [dim, size, extent, window] :
       llvm::enumerate(shape, getShape(op->getOperand(0)), *windows)) {
    bool isBatch = window.span == 1 && areTiles(window, size, extent);
    // Every device would need all of it, as for a cumulative sum.
    if (!isBatch && window.span >= extent)
      continue;
    rule.shareDim(dim, size);
    for (unsigned input : llvm::seq(isBatch ? 0 : count))
      rule.getOperand(input)[dim].window = window;
  }
  return success();
}

static void localizePooling(LocalOp &local) {
  unsigned count = local.op->getNumResults();
  for (int64_t dim : llvm::seq(getRank(local.op->getOperand(0)))) {
    if (!local.isFetched(0, dim))
      continue;
    for (unsigned input : llvm::seq(count))
      local.openWindow(input, dim, local.op->getOperand(count + input));
    local.clearPadding(dim);
    local.setEntry("base_dilations", dim, 1);
  }
}

/// Windows that overlap write to one another's elements, and stay together.
static LogicalResult describeUnpooling(Operation *op, Description &rule) {
  std::optional<SmallVector<Window>> windows = getWindows(op);
  ArrayRef<int64_t> shape = getShape(op->getOperand(0));
  ArrayRef<int64_t> pooled = getShape(op->getOperand(1));
  if (!windows || pooled.size() != shape.size() ||
      getShape(op->getResult(0)) != shape)
    return failure();
  for (auto [dim, count, extent, window] :
       llvm::enumerate(pooled, shape, *windows)) {
    if (!areTiles(window, count, extent))
      continue;
    rule.shareDim(dim, count);
    if (window.span == 1)
      continue;
    unsigned within = rule.addFactor(window.span, FactorKind::Unsplittable);
    rule.getOperand(0)[dim].factors.push_back(within);
    rule.getResult()[dim].factors.push_back(within);
  }
  return success();
}

void hlo::addWindows(OpKinds &kinds) {
  kinds["stablehlo.convolution"] = {describeConvolution, localizeConvolution,
                                    /*minOperands=*/2};
  kinds["stablehlo.reduce_window"] = {describePooling, localizePooling,
                                      /*minOperands=*/2, /*numRegions=*/1};
  kinds["stablehlo.select_and_scatter"] = {
      .describe = describeUnpooling, .minOperands = 3, .numRegions = 2};
}
