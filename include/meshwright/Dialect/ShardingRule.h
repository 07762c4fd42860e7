//===- ShardingRule.h - How an op can be split ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A rule names an op's factors, the independent directions in which its work
// can be divided, and says which dimensions carry each. For a matmul:
//
//   ([i, k], [k, j]) -> ([i, j]), where k is reduced by sum
//
// Splitting an op means giving each factor a list of mesh axes. The layout of
// every operand and result follows from that.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_SHARDINGRULE_H
#define MESHWRIGHT_DIALECT_SHARDINGRULE_H

#include "meshwright/Dialect/Dialect.h"
#include "mlir/IR/Value.h"

namespace mlir::mw {

enum class FactorKind : uint8_t {
  /// Every result carries it.
  Parallel,
  /// Splitting it leaves the results that do not carry it unreduced.
  Reduced,
  /// A table's dimension that is read at computed positions. Each device
  /// contributes the positions it holds, which leaves the results unreduced.
  Indexed,
  /// Stands for no dimension, but for the terms of a pending sum. An op that is
  /// linear can work on each term apart, and leave its results unreduced.
  Linear,
  Unsplittable,
};

struct Factor {
  int64_t size;
  FactorKind kind;
  /// Allows only splits that leave no padding.
  bool evenOnly = false;

  bool leavesUnreduced() const {
    return kind == FactorKind::Reduced || kind == FactorKind::Indexed ||
           kind == FactorKind::Linear;
  }
};

/// Relates an operand's dimension to a factor of another size: position `i` of
/// the factor reads the `span` elements from `stride * i + offset` on. Those
/// may lie on other devices, or outside the operand, where they are undefined.
struct Window {
  int64_t stride = 1;
  int64_t offset = 0;
  int64_t span = 1;
  /// Above one, the operand is read as if its elements were this far apart.
  int64_t dilation = 1;
};

/// Device `i` of a group works on `extent` positions from `start + i *
/// advance`.
struct DeviceRange {
  int64_t start;
  int64_t advance;
  int64_t extent;

  /// The elements that these positions read through `window`.
  DeviceRange through(const Window &window, int64_t numDevices) const;
  bool operator==(const DeviceRange &) const = default;
};

struct DimRule {
  /// Major first. A dimension with no factor is never split.
  SmallVector<unsigned, 2> factors;
  /// Only for an operand's dimension with one factor.
  std::optional<Window> window;
  /// Axes that always split the dimension, ahead of its factors, whose sizes
  /// are then those of one block. They must be among the rule's reserved axes.
  AxisList fixedAxes;

  DimRule() = default;
  DimRule(unsigned factor, std::optional<Window> window = std::nullopt)
      : factors{factor}, window(window) {}
};

using DimRules = SmallVector<DimRule, 4>;

inline bool hasFactor(ArrayRef<DimRule> dims, unsigned factor) {
  return llvm::any_of(dims, [&](const DimRule &dim) {
    return llvm::is_contained(dim.factors, factor);
  });
}

/// `i`, `j` and so on, as rules are printed.
std::string getFactorName(unsigned factor);

enum class OperandRole : uint8_t {
  Read,
  /// Its contents do not reach the results, so it has no gradient.
  Ignored,
  /// A reduction's start value. It must count once, so it is unreduced like
  /// its result.
  Accumulator,
  /// Is read, and carries the linear factor: it is unreduced along its axes.
  Linear,
};

struct OperandRule {
  /// An operand of the op, or of an op in its regions that captures a value.
  OpOperand *use;
  /// Empty for a scalar.
  DimRules dims;
  OperandRole role = OperandRole::Read;
  /// For an accumulator.
  Combiner combiner = Combiner::Sum;
};

struct ResultRule {
  DimRules dims;
  /// What completes the result when a split leaves it unreduced.
  Combiner combiner = Combiner::Sum;
};

/// How a dimension of the result relates to an operand that is broadcast to it.
enum class BroadcastClass : uint8_t {
  /// The operand has the dimension, and keeps its axes.
  Equal,
  /// The operand has it with size one.
  Multiple,
  /// The operand lacks it.
  Padding,
};

/// The mesh axes that split each factor of a rule.
using FactorAxes = SmallVector<AxisList, 4>;

struct ShardingRule {
  SmallVector<Factor, 4> factors;
  /// Every tensor that the op reads, and every scalar with a gradient.
  SmallVector<OperandRule, 3> operands;
  /// One for each result of the op.
  SmallVector<ResultRule, 1> results;
  /// The op is too costly to repeat on several devices to save traffic.
  bool isContraction = false;
  /// The op only moves elements, and `localize` makes whichever `DeviceRange`
  /// of its result it is asked for. It can then make a user's window directly.
  bool makesAnyRange = false;
  /// Axes that no factor may take, because the op is in a manual region over
  /// them. `legalize` and `getLayout` leave them out.
  AxisList reservedAxes;

  /// Returns the new factor's index. A dynamic size makes it unsplittable.
  unsigned addFactor(int64_t size, FactorKind kind = FactorKind::Parallel);

  /// Adds a parallel factor for each dimension of `shape`.
  DimRules addFactors(ArrayRef<int64_t> shape);

  /// Declares that the results are sums and constant multiples of `terms`,
  /// which index `operands`. Call it after adding all other factors.
  void addLinearFactor(ArrayRef<unsigned> terms);

  /// The rule that splits nothing. It lists the tensors that `op` captures too.
  static ShardingRule getWhole(Operation *op);

  /// The rule of an op that works element by element. Operands are aligned
  /// with the results at their last dimension, and broadcast as in NumPy.
  static ShardingRule getElementwise(Operation *op);

  /// Spreads the axes of `layout` over the factors in `dims`. Axes that the
  /// rule cannot take there are dropped, and other factors get none.
  FactorAxes project(ArrayRef<DimRule> dims, const Layout &layout) const;

  /// The same, and the unreduced axes of a linear operand go to that factor.
  FactorAxes project(const OperandRule &operand, const Layout &layout) const;

  /// Drops axes until every dimension with several factors is split in blocks.
  void legalize(FactorAxes &axes) const;

  Layout getLayout(const OperandRule &operand, const FactorAxes &axes) const;
  Layout getLayout(const ResultRule &result, const FactorAxes &axes) const;

  /// The axes that split a factor which `operand` lacks, in the order of the
  /// result's dimensions. Its gradient must be summed over exactly these.
  AxisList getRemovedAxes(const OperandRule &operand,
                          const FactorAxes &axes) const;

  /// One class for each dimension of the first result.
  SmallVector<BroadcastClass>
  classifyBroadcast(const OperandRule &operand) const;

  void print(raw_ostream &os) const;
};

inline raw_ostream &operator<<(raw_ostream &os, const ShardingRule &rule) {
  rule.print(os);
  return os;
}

} // namespace mlir::mw

#endif // MESHWRIGHT_DIALECT_SHARDINGRULE_H
