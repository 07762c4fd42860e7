//===- Family.h - How StableHLO's ops split ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// StableHLO is not linked, so its ops cannot implement interfaces. Each passes
// through the pipeline as a `mw.opaque` instead, and has two functions here:
// one that *describes* the whole op on the way in, and one that *localizes* it
// on the way out.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RULES_STABLEHLO_FAMILY_H
#define MESHWRIGHT_LIB_RULES_STABLEHLO_FAMILY_H

#include "Builders/ForeignAttrs.h"
#include "Builders/StableHlo.h"
#include "meshwright/Dialect/OpaqueOps.h"

namespace mlir::mw::hlo {

/// A rule and a cost in the making. At first no dimension has a factor.
struct Description : ShardingRule {
  explicit Description(Operation *op);

  DimRules &getOperand(unsigned index) { return operands[index].dims; }
  DimRules &getResult(unsigned index = 0) { return results[index].dims; }

  /// Gives one factor to `dim` of every operand and result that has it.
  void shareDim(unsigned dim, int64_t extent);

  /// Lets a sum stay pending through `terms`, if they are floats.
  void setLinear(ArrayRef<int64_t> terms);

  /// Lets the device that holds one element of a dimension pass it on. Returns
  /// the rule of that dimension; see `LocalOp::keepIf`.
  DimRule addLookup(int64_t extent);

  /// Null, after an error, if the rule does not fit the op.
  RuleAttr getAttr() const;

  Operation *op;
  SmallVector<int64_t> linear;
  Combiner combiner = Combiner::Sum;
  double flops = 0;
  bool isView = false;
  bool fuses = false;
};

/// One device's op, which has local types but still the attributes of the
/// whole.
class LocalOp {
public:
  using IndexFn = function_ref<Value(AxisSpan)>;

  /// `op` is restored from `opaque`, which is split. `getIndex` builds the
  /// device's position along some axes.
  LocalOp(Builder &builder, Operation *op, OpaqueOp opaque, IndexFn getIndex);

  const DimRule &getOperandDim(unsigned operand, unsigned dim) const {
    return rule.operands[operand].dims[dim];
  }
  const DimRule &getResultDim(unsigned dim) const {
    return rule.results.front().dims[dim];
  }
  const Factor &getFactor(const DimRule &dim) const {
    return rule.factors[dim.factors.front()];
  }
  Combiner getCombiner() const { return rule.results.front().combiner; }

  /// These ask about the major factor of `dim`.
  int64_t getNumBlocks(const DimRule &dim) const;
  bool isSplit(const DimRule &dim) const { return getNumBlocks(dim) > 1; }
  int64_t getBlockExtent(const DimRule &dim) const;
  Value buildOffset(const DimRule &dim);

  /// Puts `buildFill()` where an uneven split of a reduced factor leaves
  /// padding in `operand`.
  void maskReduced(unsigned operand, function_ref<Value()> buildFill);

  /// Whether `operand` arrives as the range that a window on `dim` reads.
  bool isFetched(unsigned operand, unsigned dim) const;

  /// Makes such a range what the window sees: dilated and padded with `fill`.
  /// The op then needs no offset, padding or dilation there.
  void openWindow(unsigned operand, unsigned dim, Value fill);

  /// Turns a `position` along `dim` into one in this device's block. Joins to
  /// `isOwned`, which may be null, whether it lies there.
  Value findInBlock(Value position, const DimRule &dim, Value &isOwned);

  /// Leaves the result of a lookup to the devices for which `isOwned` holds.
  void keepIf(Value isOwned);

  /// Sets entry `index` of an attribute with several integers, if the op has
  /// it.
  void setEntry(StringRef name, unsigned index, int64_t value);

  /// Clears the padding of `dim` in an attribute of pairs.
  void clearPadding(unsigned dim);

  /// Inserts before the op, until it is told otherwise.
  Builder &builder;
  Operation *op;
  /// What stands for the results. The op is dropped if none of them needs it.
  SmallVector<Value> results;

private:
  Value buildIndex(const DimRule &dim) {
    return getIndex(axes[dim.factors.front()]);
  }

  RuleAttr attr;
  ShardingRule rule;
  FactorAxes axes;
  IndexFn getIndex;
};

struct OpKind {
  /// Fails, silently, if the op breaks the rules of StableHLO.
  LogicalResult (*describe)(Operation *, Description &) = nullptr;
  /// Null if local types are all that the op needs.
  void (*localize)(LocalOp &) = nullptr;
  unsigned minOperands = 1;
  unsigned numRegions = 0;
};

/// By the op's full name.
using OpKinds = llvm::StringMap<OpKind>;

void addContractions(OpKinds &kinds);
void addCustomCalls(OpKinds &kinds);
void addElementwise(OpKinds &kinds);
void addIndexing(OpKinds &kinds);
void addReductions(OpKinds &kinds);
void addShapes(OpKinds &kinds);
void addSlices(OpKinds &kinds);
void addWindows(OpKinds &kinds);
void addBatched(OpKinds &kinds);

/// Null for an op that has no rule.
const OpKind *findKind(Operation *op);

/// The `count` integers of an attribute, or as many times `absent` if the op
/// lacks it. Nothing if there are more or fewer.
std::optional<Ints> getEntries(Operation *op, StringRef name, size_t count,
                               std::optional<int64_t> absent = std::nullopt);

/// The combiner with which devices can complete what `region` reduces, starting
/// each from `start`.
std::optional<Combiner> matchSplitCombiner(Region &region, Value start);

} // namespace mlir::mw::hlo

#endif // MESHWRIGHT_LIB_RULES_STABLEHLO_FAMILY_H
