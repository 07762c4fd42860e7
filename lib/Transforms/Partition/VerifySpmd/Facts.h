//===- Facts.h - What is known of a value -----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The *facts* of a value are what the verifier knows of it without a run: along
// which mesh axes devices may differ (`varying`) or each hold a term of a
// reduction (`pending`), and which axes split each dimension. They start at the
// shardings of the arguments. For a device of the mesh <["x"=2]>:
//
//                                     varying   pending   dimensions
//   %a                                "x"                 [{}, {"x"}]
//   %w                                "x"                 [{"x"}, {}]
//   %p = matmul(%a, %w)               "x"       "x"       [{}, {}]
//   %s = mw.all_reduce sum %p {"x"}                       [{}, {}]
//
// %p is pending because the matmul reduces a dimension that is split. It is an
// error to take exp(%p), or to return %p as replicated; with %s both are right.
//
// `varying` errs on the large side, and so proves that devices agree. The other
// facts serve to prove faults, and give way to `unknown` when in doubt.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PARTITION_VERIFYSPMD_FACTS_H
#define MESHWRIGHT_LIB_TRANSFORMS_PARTITION_VERIFYSPMD_FACTS_H

#include "Transforms/Partition/VerifySpmd/AxisSets.h"

namespace mlir::mw {

/// How the elements of a value relate to those on other devices. The default is
/// the bottom of the lattice. It describes zeros and undefined values, which
/// can stand for a complete value and a partial sum alike.
struct Contents {
  /// Devices may hold different values.
  AxisSet varying = 0;

  /// Each device holds a replica or a shard of the true value.
  AxisSet complete = 0;
  /// The true value is what `combiner` makes of the devices' values. An axis
  /// that is also `complete` mixes the two.
  AxisSet pending = 0;
  /// The analysis has lost track, and the two sets above say nothing.
  AxisSet unknown = 0;
  Combiner combiner = Combiner::Sum;

  /// For a value that depends on a parameter: the axes along which the backward
  /// pass must give it one and the same gradient, and those along which it
  /// gives each device its own. A comm action leads from the first to the
  /// second.
  AxisSet sharedGradient = 0;
  AxisSet ownGradient = 0;

  AxisSet getPending() const { return pending & ~unknown; }
  bool isNeutral() const { return (complete | pending) == 0; }
  bool hasGradient() const { return (sharedGradient | ownGradient) != 0; }
  void dropGradient() { sharedGradient = ownGradient = 0; }

  void join(const Contents &other) {
    if (!pending)
      combiner = other.combiner;
    else if (other.pending && combiner != other.combiner)
      unknown |= pending | other.pending;
    varying |= other.varying;
    complete |= other.complete;
    pending |= other.pending;
    unknown |= other.unknown;
    sharedGradient |= other.sharedGradient;
    ownGradient |= other.ownGradient;
  }

  bool operator==(const Contents &) const = default;
};

/// How a dimension of a tensor, or a loop over it, is split among devices.
struct Split {
  enum class Kind : uint8_t {
    /// Nothing ties the dimension to a split, as when it is broadcast.
    Free,
    Known,
    /// Devices hold parts that no sharding describes, such as halos.
    Unknown,
  };
  Kind kind = Kind::Free;
  /// Empty unless the split is known.
  AxisSet axes = 0;

  static Split along(AxisSet axes) { return {Kind::Known, axes}; }
  static Split getUnknown() { return {Kind::Unknown, 0}; }

  bool isKnown() const { return kind == Kind::Known; }
  /// Every axis that may split the dimension.
  AxisSet getPossibleAxes() const { return isKnown() ? axes : ~AxisSet{0}; }
  /// The split of a window that moves over the dimension.
  Split getWindow() const { return axes ? getUnknown() : *this; }

  void join(const Split &other) {
    if (kind == Kind::Free)
      *this = other;
    else if (other.kind != Kind::Free && other != *this)
      *this = getUnknown();
  }

  bool operator==(const Split &) const = default;
};

using Splits = SmallVector<Split, 8>;

struct Facts {
  Contents contents;
  /// Empty if every dimension is free. The checker owns the storage.
  ArrayRef<Split> dims;

  Split getSplit(size_t dim) const {
    return dim < dims.size() ? dims[dim] : Split();
  }
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_PARTITION_VERIFYSPMD_FACTS_H
