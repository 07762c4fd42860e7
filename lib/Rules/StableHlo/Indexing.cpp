//===- Indexing.cpp - Gathers and scatters --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Both relate a *table* to *slices* of it at computed positions: a gather's
// result, or a scatter's updates. The slices have the dimensions of one slice,
// and between them those of the indices.
//
//===----------------------------------------------------------------------===//

#include "Rules/StableHlo/Family.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::hlo;

namespace {
struct Access {
  /// Nothing if the op's dimension numbers do not fit its tensors.
  static std::optional<Access> get(Operation *op);

  unsigned indicesOperand;
  Value slices;
  /// The dimension of the indices that holds one position, or their rank.
  int64_t vectorDim;
  /// For each component of a position, the table's dimension.
  SmallVector<int64_t> indexedDims;
  /// For each dimension of the table, that of one slice, or -1.
  Ints sliceDims;

  /// A dimension that lists slices. The table has it too, or -1.
  struct Listing {
    int64_t inSlices, inIndices, inTable;
  };
  SmallVector<Listing> listings;

  int64_t getSliceSize(size_t dim) const {
    return sliceDims[dim] < 0 ? 1 : getShape(slices)[sliceDims[dim]];
  }
};
} // namespace

std::optional<Access> Access::get(Operation *op) {
  bool isGather = is(op, "gather");
  auto get = [&](StringRef ofGather, StringRef ofScatter) {
    return isGather ? getIntegers(op, "dimension_numbers", ofGather)
                    : getIntegers(op, "scatter_dimension_numbers", ofScatter);
  };
  Access access;
  access.indicesOperand = op->getNumResults();
  if (op->getNumOperands() != (isGather ? 2 : 2 * op->getNumResults() + 1))
    return std::nullopt;
  access.slices = isGather ? op->getResult(0) : op->getOperands().back();
  access.indexedDims = get("start_index_map", "scatter_dims_to_operand_dims");
  SmallVector<int64_t> vectorDim = get("index_vector_dim", "index_vector_dim");
  access.vectorDim = vectorDim.empty() ? 0 : vectorDim.front();
  auto inSlices = get("offset_dims", "update_window_dims");
  auto dropped = get("collapsed_slice_dims", "inserted_window_dims");
  auto tableBatch = get("operand_batching_dims", "input_batching_dims");
  auto indexBatch =
      get("start_indices_batching_dims", "scatter_indices_batching_dims");
  llvm::append_range(dropped, tableBatch);

  int64_t rank = getRank(op->getOperand(0));
  ArrayRef<int64_t> indices = getShape(op->getOperand(access.indicesOperand));
  auto kept = getOtherDims(dropped, rank);
  auto listing = getOtherDims(inSlices, getRank(access.slices));
  auto inIndices = getOtherDims(access.vectorDim, std::ssize(indices));
  bool hasVectorDim = inIndices.size() < indices.size();
  if (!areDimensions(inSlices, getRank(access.slices)) ||
      !areDimensions(dropped, rank) ||
      !areDimensions(access.indexedDims, rank) ||
      kept.size() != inSlices.size() || listing.size() != inIndices.size() ||
      tableBatch.size() != indexBatch.size() ||
      (!hasVectorDim && access.vectorDim != std::ssize(indices)) ||
      std::ssize(access.indexedDims) !=
          (hasVectorDim ? indices[access.vectorDim] : 1))
    return std::nullopt;

  access.sliceDims.assign(rank, -1);
  for (auto [dim, sliceDim] : llvm::zip_equal(kept, inSlices))
    access.sliceDims[dim] = sliceDim;
  for (auto [sliceDim, indexDim] : llvm::zip_equal(listing, inIndices)) {
    size_t batch = llvm::find(indexBatch, indexDim) - indexBatch.begin();
    access.listings.push_back(
        {sliceDim, indexDim,
         batch < tableBatch.size() ? tableBatch[batch] : -1});
  }
  return access;
}

/// Gives factors to `table`, `slices` and the indices. Those that only list
/// slices get `listingKind`, and `addIndexed` makes the rule of a dimension of
/// which a slice takes one element.
static void describeAccess(const Access &access, Description &rule,
                           DimRules &slices, FactorKind listingKind,
                           function_ref<DimRule(int64_t)> addIndexed) {
  DimRules &table = rule.getOperand(0);
  for (auto [inSlices, inIndices, inTable] : access.listings) {
    slices[inSlices] = rule.getOperand(access.indicesOperand)[inIndices] =
        rule.addFactor(getShape(access.slices)[inSlices],
                       inTable < 0 ? listingKind : FactorKind::Parallel);
    if (inTable >= 0)
      table[inTable] = slices[inSlices];
  }
  for (auto [dim, extent, sliceDim] :
       llvm::enumerate(getShape(rule.op->getOperand(0)), access.sliceDims)) {
    if (sliceDim >= 0 && access.getSliceSize(dim) == extent)
      table[dim] = slices[sliceDim] = rule.addFactor(extent);
    else if (access.getSliceSize(dim) == 1 &&
             llvm::is_contained(access.indexedDims, static_cast<int64_t>(dim)))
      table[dim] = addIndexed(extent);
  }
}

/// Whether devices hold different elements of `dim` for an index to pick.
static bool isIndexSplit(LocalOp &local, const Access &access, int64_t dim) {
  const DimRule &rule = local.getOperandDim(0, dim);
  if (!local.isSplit(rule))
    return false;
  int64_t sliceDim = access.sliceDims[dim];
  return sliceDim < 0 ||
         (is(local.op, "gather")
              ? local.getResultDim(sliceDim)
              : local.getOperandDim(local.op->getNumOperands() - 1, sliceDim))
             .factors.empty();
}

/// Replaces the components of the indices with what `update` makes of each,
/// given its dimension of the table, and that dimension's whole extent.
static void updateIndices(LocalOp &local, const Access &access,
                          function_ref<Value(Value, int64_t, int64_t)> update) {
  // Neither promise holds for padding, or for another device's positions.
  local.op->removeAttr("indices_are_sorted");
  local.op->removeAttr("unique_indices");
  if (llvm::none_of(access.indexedDims, [&](int64_t dim) {
        return isIndexSplit(local, access, dim);
      }))
    return;

  hlo::Builder &builder = local.builder;
  Value indices = local.op->getOperand(access.indicesOperand);
  Ints shape(getShape(indices)), starts(shape.size());
  SmallVector<Value> components;
  for (auto [index, dim] : llvm::enumerate(access.indexedDims)) {
    if (access.indexedDims.size() > 1) {
      shape[access.vectorDim] = 1;
      starts[access.vectorDim] = static_cast<int64_t>(index);
    }
    int64_t extent = isIndexSplit(local, access, dim)
                         ? local.getFactor(local.getOperandDim(0, dim)).size
                         : getShape(local.op->getOperand(0))[dim];
    components.push_back(
        update(builder.slice(indices, starts, shape), dim, extent));
  }
  local.op->setOperand(access.indicesOperand,
                       builder.concatenate(components, access.vectorDim));
}

static LogicalResult describeGather(Operation *op, Description &rule) {
  std::optional<Access> access = Access::get(op);
  if (!access || !getEntries(op, "slice_sizes", access->sliceDims.size()))
    return failure();
  describeAccess(*access, rule, rule.getResult(), FactorKind::Parallel,
                 [&](int64_t extent) { return rule.addLookup(extent); });
  return success();
}

/// A gather clamps its positions, so some device owns each.
static void localizeGather(LocalOp &local) {
  hlo::Builder &builder = local.builder;
  Access access = *Access::get(local.op);
  for (auto [dim, sliceDim] : llvm::enumerate(access.sliceDims))
    if (sliceDim >= 0)
      local.setEntry("slice_sizes", dim, access.getSliceSize(dim));

  Value isOwned;
  updateIndices(local, access, [&](Value index, int64_t dim, int64_t extent) {
    index = builder.clamp(index, 0, extent - access.getSliceSize(dim));
    return isIndexSplit(local, access, dim)
               ? local.findInBlock(index, local.getOperandDim(0, dim), isOwned)
               : index;
  });
  if (!isOwned)
    return;
  Ints listed, dims;
  for (const Access::Listing &listing : access.listings) {
    listed.push_back(getShape(access.slices)[listing.inSlices]);
    dims.push_back(listing.inSlices);
  }
  local.keepIf(builder.broadcast(builder.reshape(isOwned, listed),
                                 getShape(access.slices), dims));
}

/// Devices can share out the updates if the table may count once for each.
static LogicalResult describeScatter(Operation *op, Description &rule) {
  std::optional<Access> access = Access::get(op);
  if (!access)
    return failure();
  std::optional<Combiner> combiner =
      matchSplitCombiner(op->getRegion(0), op->getOperand(0));
  rule.combiner = combiner.value_or(Combiner::Sum);
  DimRules &updates = rule.operands.back().dims;
  describeAccess(*access, rule, updates,
                 combiner ? FactorKind::Reduced : FactorKind::Unsplittable,
                 [&](int64_t extent) { return rule.addFactor(extent); });
  for (unsigned index : llvm::seq(op->getNumResults())) {
    rule.getResult(index) = rule.getOperand(index) = rule.getOperand(0);
    rule.getOperand(access->indicesOperand + 1 + index) = updates;
  }
  return success();
}

/// A scatter drops what is out of range, as other devices' positions then are.
static void localizeScatter(LocalOp &local) {
  hlo::Builder &builder = local.builder;
  Access access = *Access::get(local.op);
  // Padding may be sent anywhere, so it must change nothing there.
  local.maskReduced(local.op->getNumOperands() - 1, [&] {
    return builder.neutral(local.getCombiner(),
                           getElementTypeOrSelf(access.slices));
  });
  updateIndices(local, access, [&](Value index, int64_t dim, int64_t extent) {
    index = builder.clamp(index, -1, extent);
    return isIndexSplit(local, access, dim)
               ? builder.binary("subtract", index,
                                local.buildOffset(local.getOperandDim(0, dim)))
               : index;
  });
}

void hlo::addIndexing(OpKinds &kinds) {
  kinds["stablehlo.gather"] = {describeGather, localizeGather,
                               /*minOperands=*/2};
  kinds["stablehlo.scatter"] = {describeScatter, localizeScatter,
                                /*minOperands=*/3, /*numRegions=*/1};
}
