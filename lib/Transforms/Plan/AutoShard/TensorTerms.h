//===- TensorTerms.h - What a layout or a reshard costs ---------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_TENSORTERMS_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_TENSORTERMS_H

#include "Transforms/Plan/AutoShard/Space.h"

namespace mlir::mw::search {

using meshwright::solver::Term;

/// The bytes and seconds of one tensor, for each choice of its ports. Tensors
/// with the same type and columns share a table, which the space keeps.
class TensorTerms {
public:
  TensorTerms(Space &space, const meshwright::Machine &machine, double maxPlans)
      : space(space), machine(machine), maxPlans(maxPlans) {}

  Term getBytes(RankedTensorType type, Port port);
  /// The bytes of `to` wherever it differs from `from`.
  Term getCopyBytes(RankedTensorType type, Port from, Port to);

  // The tables of these two stay empty until `fillPricedTables`.
  Term getSeconds(RankedTensorType type, Port from, Port to, bool isBackward);
  /// What the reshard holds for a moment, beyond the tensors that outlast it.
  Term getScratchBytes(RankedTensorType type, Port from, Port to,
                       bool isBackward);

  /// Prices all reshards at once, so that threads can share the work.
  void fillPricedTables();

  /// Whether the planning work has passed `maxPlans`. No table is then of use.
  bool hasGivenUp() const { return space.times.getPlanningWork() > maxPlans; }

private:
  enum class Quantity : uint8_t {
    Bytes,
    CopyBytes,
    ForwardSeconds,
    BackwardSeconds,
    ForwardScratch,
    BackwardScratch
  };
  /// Calls `getEntry` on each choice, or pair, unless the table is known.
  Term getTerm(Quantity quantity, RankedTensorType type, Port first,
               std::optional<Port> second,
               function_ref<double(size_t row, size_t column)> getEntry);
  using PricedEntryFn =
      std::function<double(ReshardTimes::Price, size_t row, size_t column)>;
  /// The same for entries that derive from the price of a reshard.
  Term getPricedTerm(Quantity quantity, RankedTensorType type, Port from,
                     Port to, bool isBackward, PricedEntryFn getEntry);

  struct PricedTable {
    std::shared_ptr<std::vector<double>> values;
    const ReshardTimes::ForType &times;
    SmallVector<unsigned> sources, targets;
    PricedEntryFn getEntry;
  };

  Space &space;
  const meshwright::Machine &machine;
  double maxPlans;
  std::vector<PricedTable> pricedTables;
};

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_TENSORTERMS_H
