//===- AxisSets.h - Sets of axes as bits ------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PARTITION_VERIFYSPMD_AXISSETS_H
#define MESHWRIGHT_LIB_TRANSFORMS_PARTITION_VERIFYSPMD_AXISSETS_H

#include "meshwright/Dialect/Dialect.h"

namespace mlir::mw {

/// One bit for each piece of the mesh's axes; see `AxisPieces`.
using AxisSet = uint64_t;

/// Cuts a mesh's axes wherever a sub-axis of the program begins or ends, so
/// that every list of axes is a set of pieces. An axis of size one has none.
///
/// Two cuts may not fit together, as after 2 and after 3 of 6 devices. The axis
/// is then *tangled*: it has the pieces of either way to cut it, which overlap.
class AxisPieces {
public:
  /// Asks for the program's sub-axes only if some size is no power of two.
  /// Fails if there are more pieces than a set has bits.
  static std::optional<AxisPieces> create(const Mesh &mesh,
                                          function_ref<AxisList()> findSubAxes);

  AxisSet getAll() const { return all; }
  /// The pieces of the axes that are not tangled.
  AxisSet getUntangled() const { return untangled; }

  AxisSet getSet(AxisSpan axes) const;
  AxisList getAxes(AxisSet set) const;

  /// The pieces whose coordinates are not independent of those in `set`.
  AxisSet getOverlapping(AxisSet set) const;

  /// Along what a value that differs along `set` may still differ, once it is
  /// the same on all devices of each group along `group`.
  AxisSet remove(AxisSet set, AxisSet group) const;

  /// Along what such a value differs after the device with index `i` along
  /// `from` has sent it to the one with index `i` along `to`.
  AxisSet permute(AxisSet set, AxisSpan from, AxisSpan to) const;

private:
  AxisSet select(function_ref<bool(const AxisRef &)> predicate) const;
  AxisSet widen(AxisSet set, AxisSet group) const;

  AxisList pieces;
  AxisSet all = 0, untangled = 0;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_PARTITION_VERIFYSPMD_AXISSETS_H
