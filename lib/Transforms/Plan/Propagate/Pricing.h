//===- Pricing.h - What the costs of a step rest on -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_PRICING_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_PRICING_H

#include "Transforms/Plan/Propagate/Graph.h"
#include "meshwright/Sharding/CostModel.h"

namespace mlir::mw::propagation {

/// Numbers distinct values from zero on.
template <typename T>
class Numbering {
public:
  unsigned get(const T &value) {
    auto [entry, isNew] = numbers.try_emplace(value, values.size());
    if (isNew)
      values.push_back(&entry->first);
    return entry->second;
  }
  const T &operator[](unsigned number) const { return *values[number]; }

private:
  std::map<T, unsigned> numbers;
  std::vector<const T *> values;
};

using LayoutId = unsigned;
using AxesId = unsigned;

/// Where a step's window really reads from, past the ops that would make it.
struct PricedWindow {
  unsigned operand, dim;
  /// The step's own first.
  SmallVector<Window, 1> chain;

  int64_t sourceExtent;
};

using WindowsByStep = DenseMap<const Step *, SmallVector<PricedWindow, 0>>;

/// Follows partitioning, in which an op that only moves elements makes its one
/// user's window directly, and so hands that user its own.
WindowsByStep findWindows(const Graph &graph);

/// Everything that the costs of a step depend on, as a key.
SmallVector<int64_t, 64> describeStep(const Step &step,
                                      ArrayRef<PricedWindow> windows);

void describeLayout(const Layout &layout, SmallVectorImpl<int64_t> &words);

inline StringRef getKey(ArrayRef<int64_t> words) {
  return {reinterpret_cast<const char *>(words.data()),
          words.size() * sizeof(int64_t)};
}

/// The iterations of a rule's loops that one device runs, padding included.
double getLocalWork(const ShardingRule &rule, const FactorAxes &axes);

double getLocalBytes(RankedTensorType type, const Layout &layout);

/// The bytes sent that it is worth to avoid `step` making `result` in `layout`.
/// Traffic alone would gather a few labels or positions, and blow them up to
/// tensors of the whole batch on every device.
double getGrowthCost(const Step &step, const Tensor &result,
                     const Layout &layout);

/// What a device sends so that its neighbours have their windows.
meshwright::CommCost getHaloCost(const meshwright::CostModel &costs,
                                 const Step &step, const PricedWindow &priced,
                                 const FactorAxes &axes);

} // namespace mlir::mw::propagation

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_PROPAGATE_PRICING_H
