//===- Activity.h - Which values need cotangents ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_ACTIVITY_H
#define MESHWRIGHT_LIB_ANALYSIS_ACTIVITY_H

#include "meshwright/Dialect/GradientInterface.h"

namespace mlir::mw {

/// The dependencies among the values of a block and of the regions in it.
class Dependencies final : public DependencyGraph {
public:
  explicit Dependencies(Block &block) { addBlock(block); }

  void addEdge(Value from, Value to) override;
  void addBlock(Block &block) override;

  /// `sources`, and all that is computed from them.
  DenseSet<Value> findDependents(ValueRange sources) const;

  /// The values on a path from one of `sources` to `sink`.
  DenseSet<Value> findActive(ValueRange sources, Value sink) const;

private:
  SmallVector<std::pair<Value, Value>, 0> edges;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_ACTIVITY_H
