//===- SearchSummary.h - What a search leaves for the report ----*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DIALECT_SEARCHSUMMARY_H
#define MESHWRIGHT_LIB_DIALECT_SEARCHSUMMARY_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/Operation.h"

namespace mlir::mw {

/// The contents of a function's `mw.search` attribute.
struct SearchSummary {
  static constexpr StringLiteral attrName = "mw.search";

  /// The search's own figures for its plan, and for any plan at best.
  double estimateSeconds = 0, boundSeconds = 0;
  /// Whether both assume that repeated layers are sharded alike.
  bool tiesLayers = false;

  double getGap() const {
    return estimateSeconds > boundSeconds ? 1 - boundSeconds / estimateSeconds
                                          : 0;
  }

  /// Empty unless `attr` has the form that `toAttribute` gives.
  static std::optional<SearchSummary> read(Attribute attr) {
    auto entries = dyn_cast_or_null<DictionaryAttr>(attr);
    if (!entries)
      return std::nullopt;
    auto estimate = entries.getAs<FloatAttr>("estimate_s");
    auto bound = entries.getAs<FloatAttr>("bound_s");
    if (!estimate || !bound)
      return std::nullopt;
    return SearchSummary{estimate.getValueAsDouble(), bound.getValueAsDouble(),
                         entries.contains("ties_layers")};
  }

  DictionaryAttr toAttribute(Builder builder) const {
    NamedAttrList entries;
    entries.set("estimate_s", builder.getF64FloatAttr(estimateSeconds));
    entries.set("bound_s", builder.getF64FloatAttr(boundSeconds));
    if (tiesLayers)
      entries.set("ties_layers", builder.getUnitAttr());
    return entries.getDictionary(builder.getContext());
  }
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DIALECT_SEARCHSUMMARY_H
