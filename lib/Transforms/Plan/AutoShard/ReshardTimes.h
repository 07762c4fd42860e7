//===- ReshardTimes.h - Prices millions of reshards -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_RESHARDTIMES_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_RESHARDTIMES_H

#include "Transforms/Plan/AutoShard/Outline.h"
#include "Transforms/Plan/Propagate/Pricing.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::mw::search {

using propagation::LayoutId;

/// How a tensor lies, and how its gradient does: as a use yields it, or as a
/// source takes it for free.
struct Holding {
  LayoutId layout, gradient;

  auto operator<=>(const Holding &) const = default;
};

/// The planner's times, by the numbers of layouts. A plan does not depend on
/// the order of the dimensions, nor on extents that divide evenly, so a few
/// thousand plans serve all the tensors of a model.
class ReshardTimes {
public:
  /// Planning takes most of a search's time, so its rounds share the results.
  struct Plans {
    propagation::Numbering<AxisList> axisLists;
    llvm::StringMap<Outline> byPattern;
    /// By plan, element type and, for a gradient, its pending axes at both
    /// ends.
    DenseMap<std::tuple<const Outline *, Type, int64_t, int64_t>, Duration>
        durations;
  };

  /// A plan may pass through a split that is uneven although both its ends are
  /// even. Only with `isExact` is that worth a plan for each extent.
  ReshardTimes(const Mesh &mesh, const meshwright::Machine &machine,
               Plans &plans, bool isExact)
      : costs(mesh, machine), numDevices(mesh.getNumDevices()), plans(plans),
        isExact(isExact) {}

  LayoutId getId(const Layout &layout);
  const Layout &getLayout(LayoutId id) const { return layouts[id]; }
  /// The layout once its pending reduction is complete.
  LayoutId getReduced(LayoutId id) const { return summaries[id].reduced; }

  struct Price {
    double seconds = 0;
    /// Whether the blocks that it exchanges have to be copied into one piece.
    bool packs = false;
  };

  /// The times for one type of tensor.
  class ForType {
  public:
    ForType(ReshardTimes &times, RankedTensorType type)
        : times(times), type(type) {}

    /// Numbers what the prices in one direction depend on.
    SmallVector<unsigned> getKeys(ArrayRef<Holding> holdings, bool isBackward);
    /// Backward, the gradient goes from `target` to `source`.
    Price getPrice(unsigned source, unsigned target, bool isBackward);

  private:
    struct Direction {
      propagation::Numbering<Holding> keys;
      /// By source, then target; the time is negative if not known yet.
      std::vector<std::vector<Price>> known;
    };

    ReshardTimes &times;
    RankedTensorType type;
    std::array<Direction, 2> directions;
  };
  ForType &getFor(RankedTensorType type) {
    return byType.try_emplace(type.getAsOpaquePointer(), *this, type)
        .first->second;
  }

  /// The planner's work so far, in plans over three axes. Many axes and uneven
  /// splits leave little to share.
  double getPlanningWork() const { return planningWork; }

  meshwright::CostModel costs;

private:
  /// A layout with its lists of axes as numbers.
  struct Summary {
    SmallVector<int64_t, 4> dims, devices;
    int64_t unreduced;
    LayoutId reduced;
  };

  /// The axes of a split dimension before and after, and a stand-in extent.
  using DimPattern = std::array<int64_t, 3>;

  Price findPrice(RankedTensorType type, Holding source, Holding target,
                  bool isBackward);
  const Outline &getOutline(ArrayRef<DimPattern> dims, LayoutId source,
                            LayoutId target);

  int64_t numDevices;
  Plans &plans;
  bool isExact;
  propagation::Numbering<Layout> layouts;
  std::vector<Summary> summaries;
  std::map<const void *, ForType> byType;
  double planningWork = 0;
};

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_RESHARDTIMES_H
