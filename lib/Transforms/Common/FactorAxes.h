//===- FactorAxes.h - How an op's factors are split -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_FACTORAXES_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_FACTORAXES_H

#include "Analysis/Sites.h"
#include "meshwright/Sharding/CostModel.h"

namespace mlir::mw {

/// Extends each factor's list in `axes` as far as `other` continues it with
/// axes that are still unused.
void extendFactorAxes(FactorAxes &axes, const FactorAxes &other);

/// Adds whichever of `unreduced` are unused to the longest factor that leaves
/// results unreduced, if the rule has one.
void assignUnreducedAxes(const ShardingRule &rule, FactorAxes &axes,
                         AxisSpan unreduced);

/// How `site` is split, once reshards have made its operands agree with its
/// results. Reports an error if they do not.
FailureOr<FactorAxes> readFactorAxes(const Computation &site, MeshOp mesh);

/// Reports an error unless the sources of `site` agree with its target.
LogicalResult checkAgreement(const Transfer &site, MeshOp mesh);

meshwright::CommCost getReshardCost(meshwright::CostModel &costs,
                                    RankedTensorType type, const Layout &source,
                                    const Layout &target);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_FACTORAXES_H
