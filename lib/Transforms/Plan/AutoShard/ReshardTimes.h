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

#include <forward_list>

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
///
/// Prices are first requested and then worked out together. So a round that
/// would need too many plans makes none, and threads can share the others.
class ReshardTimes {
  /// A plan's time for an element type and, for a gradient, for its pending
  /// axes at both ends.
  struct Timing {
    Type element;
    int64_t pending, kept;
    std::optional<Duration> duration = std::nullopt;
  };
  struct Pattern {
    std::optional<Outline> outline;
    std::forward_list<Timing> timings;
    /// The last batch of requests that needed a new time of it.
    unsigned lastBatch = 0;
  };
  using PatternEntry = llvm::StringMapEntry<Pattern>;

public:
  /// Planning takes much of a search's time, so its rounds share the results.
  struct Plans {
    propagation::Numbering<AxisList> axisLists;
    llvm::StringMap<Pattern, llvm::BumpPtrAllocator> byPattern;
    unsigned numBatches = 0;
  };

  /// A plan may pass through a split that is uneven although both its ends are
  /// even. Only with `isExact` is that worth a plan for each extent.
  ReshardTimes(const Mesh &mesh, const meshwright::Machine &machine,
               Plans &plans, bool isExact)
      : costs(mesh, machine), numDevices(mesh.getNumDevices()), plans(plans),
        isExact(isExact), batch(++plans.numBatches) {}

  LayoutId getId(const Layout &layout);
  const Layout &getLayout(LayoutId id) const { return layouts[id]; }
  /// The layout once its pending reduction is complete.
  LayoutId getReduced(LayoutId id) const { return summaries[id].reduced; }

  struct Price {
    double seconds = 0;
    /// Whether the blocks that it exchanges have to be copied into one piece.
    bool packs = false;
  };

private:
  /// A price, or what it will follow from.
  struct Quote {
    /// The size of the tensor until `timing` is null, and then the seconds.
    /// Negative if nobody has asked.
    double amount = -1;
    const Timing *timing = nullptr;
    /// A bit for each split dimension before which a block has several rows.
    /// Later only for those that are exchanged.
    uint64_t innerDims = 0;
  };

public:
  /// The times in one direction for one type of tensor. Backward, the gradient
  /// goes from `target` to `source`.
  class ForType {
  public:
    ForType(ReshardTimes &times, RankedTensorType type, bool isBackward)
        : times(times), type(type), isBackward(isBackward) {}

    /// Numbers what the prices depend on.
    SmallVector<unsigned> getKeys(ArrayRef<Holding> holdings);
    void request(unsigned source, ArrayRef<unsigned> targets);
    /// For a request that came before the last `settle`.
    Price getPrice(unsigned source, unsigned target) const {
      const Quote &quote = quotes[source][target];
      assert(quote.amount >= 0 && !quote.timing && "the price is not known");
      return {quote.amount, quote.innerDims != 0};
    }

  private:
    friend ReshardTimes;
    void settle();

    ReshardTimes &times;
    RankedTensorType type;
    bool isBackward;
    propagation::Numbering<Holding> keys;
    /// By source, then target.
    std::vector<std::vector<Quote>> quotes;
  };
  ForType &getFor(RankedTensorType type, bool isBackward) {
    return byType
        .try_emplace({type.getAsOpaquePointer(), isBackward}, *this, type,
                     isBackward)
        .first->second;
  }

  /// Works out the prices that have been requested.
  void settle(MLIRContext *context);

  /// The planner's work for all requests, in plans over three axes. Many axes
  /// and uneven splits leave little to share.
  double getPlanningWork() const { return planningWork; }

  meshwright::CostModel costs;

private:
  /// A layout with its lists of axes as numbers.
  struct Summary {
    SmallVector<int64_t, 4> dims, devices;
    int64_t unreduced;
    LayoutId reduced;
    AxisList varying;
  };

  /// The axes of a split dimension before and after, and a stand-in extent.
  using DimPattern = std::array<int64_t, 3>;

  Quote findQuote(RankedTensorType type, Holding source, Holding target,
                  bool isBackward);
  PatternEntry &getPattern(ArrayRef<DimPattern> dims, LayoutId source,
                           LayoutId target);
  Outline makeOutline(StringRef key) const;
  void settle(PatternEntry &entry) const;

  int64_t numDevices;
  Plans &plans;
  bool isExact;
  propagation::Numbering<Layout> layouts;
  std::vector<Summary> summaries;
  std::map<std::pair<const void *, bool>, ForType> byType;
  /// The number of the open batch of requests, and what it needs.
  unsigned batch;
  std::vector<PatternEntry *> unsettled;
  double planningWork = 0;
};

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_RESHARDTIMES_H
