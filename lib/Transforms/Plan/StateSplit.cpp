//===- StateSplit.cpp - Where ZeRO puts parameters ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/StateSplit.h"
#include "Builders/Tensors.h"
#include "Dialect/StageSettings.h"
#include "Dialect/StepSettings.h"
#include "Transforms/Common/Signature.h"
#include "meshwright/Dialect/Annotations.h"

using namespace mlir;
using namespace mlir::mw;

StateSplit::StateSplit(FunctionOpInterface function, MeshOp mesh)
    : mesh(mesh), splits(StepSettings::get(function).splitsState) {
  if (!splits)
    return;
  for (Value argument : function.getArguments()) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if (!type || isParameter(argument))
      continue;
    // Every dimension of token ids counts tokens.
    Layout layout = getLayout(argument, mesh);
    for (const AxisList &axes :
         ArrayRef(layout.dims)
             .take_front(type.getElementType().isInteger() ? layout.dims.size()
                                                           : 1))
      llvm::append_range(dataAxes, subtractAxes(axes, dataAxes));
  }
  // Any axis may turn out to split data that has no annotation.
  if (dataAxes.empty() && *splits)
    for (unsigned axis : llvm::seq<unsigned>(mesh.getMesh().getAxes().size()))
      if (mesh.getMesh().getAxis(axis) != findStageAxis(mesh))
        dataAxes.push_back(mesh.getMesh().getAxis(axis));
  dataAxes = sortAxes(dataAxes);
}

bool StateSplit::governs(Value value) const {
  return splits && value && isParameter(value);
}

/// The first dimension is best, since its blocks need no packing. But a short
/// one may count layers or experts, which are read one at a time.
static std::optional<size_t>
chooseDim(ArrayRef<int64_t> shape, const Layout &layout, int64_t numBlocks) {
  constexpr int64_t shortness = 16;
  std::optional<std::pair<std::pair<bool, bool>, size_t>> best;
  for (auto [dim, extent, axes] : llvm::enumerate(shape, layout.dims)) {
    bool isEven = extent % (getGroupSize(axes) * numBlocks) == 0;
    if (extent < numBlocks || !(isEven || axes.empty()))
      continue;
    bool isShort =
        shape.size() > 2 && extent < *llvm::max_element(shape) / shortness;
    std::pair candidate(std::pair(isShort, !isEven), dim);
    best = std::min(best.value_or(candidate), candidate);
  }
  return best ? std::optional(best->second) : std::nullopt;
}

Layout StateSplit::adapt(Value value, Layout layout) const {
  ShardingAttr annotation = getSharding(value);
  if (!*splits) {
    AxisList unwanted =
        subtractAxes(dataAxes, getLayout(value, mesh).getSplitAxes());
    for (AxisList &axes : layout.dims)
      axes = subtractAxes(axes, unwanted);
    return layout;
  }
  AxisList missing = subtractAxes(dataAxes, layout.getVaryingAxes());
  if (annotation)
    missing =
        subtractAxes(missing, MeshOp(mesh).resolve(annotation.getReplicated()));
  for (const AxisRef &axis : missing)
    if (std::optional<size_t> dim =
            chooseDim(getTensorType(value).getShape(), layout, axis.size);
        dim && axis.size > 1)
      appendMerged(layout.dims[*dim], axis);
  return layout;
}
