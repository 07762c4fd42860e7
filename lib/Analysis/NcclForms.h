//===- NcclForms.h - What NCCL can do in one call ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_NCCLFORMS_H
#define MESHWRIGHT_LIB_ANALYSIS_NCCLFORMS_H

#include "meshwright-c/Nccl.h"
#include "meshwright/Dialect/Ops.h"

namespace mlir::mw {

/// Whether `op` is a collective that sends data, unlike `mw.local_slice`.
bool sendsData(Operation *op);

/// The combiner of an op that reduces over devices.
std::optional<Combiner> getReducingCombiner(Operation *op);

/// One element of a tensor, as NCCL is told about it.
struct NcclElement {
  MwNcclDataType type;
  /// How many of `type` make up the element.
  int64_t count;
  /// The size of the whole element.
  int64_t bytes;
};

/// How NCCL reduces elements of `type` by `combiner`, or moves them if there is
/// none. Empty if they need a conversion first.
std::optional<NcclElement> getNcclElement(Type type,
                                          std::optional<Combiner> combiner);

/// The reduction for a combiner that `getNcclElement` has accepted.
MwNcclRedOp getNcclReduction(Combiner combiner);

/// The only dimension that has axes, provided that all before it have extent
/// one in `shape`, so that the devices' blocks are consecutive in memory.
std::optional<unsigned> getConsecutiveDim(ArrayRef<AxisList> dims,
                                          ArrayRef<int64_t> shape);

/// Whether the collective `op` is one NCCL call on its row-major buffers.
bool hasNcclForm(CollectiveOpInterface op);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_NCCLFORMS_H
