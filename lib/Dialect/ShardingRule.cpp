//===- ShardingRule.cpp - How an op can be split --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/ShardingRule.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"
#include "mlir/Transforms/RegionUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::mw;

DeviceRange DeviceRange::through(const Window &window,
                                 int64_t numDevices) const {
  int64_t first = window.offset + window.stride * start;
  int64_t step = window.stride * advance;
  if (extent == 0)
    return {first, step, 0};
  int64_t last = first + window.stride * (extent - 1) + window.span - 1;
  // What the dilation does not divide of each step adds up over the devices.
  last += step % window.dilation * (numDevices - 1);
  first = llvm::divideCeilSigned(first, window.dilation);
  last = llvm::divideFloorSigned(last, window.dilation);
  return {first, step / window.dilation,
          std::max<int64_t>(last - first + 1, 1)};
}

static ArrayRef<int64_t> getShape(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

//===----------------------------------------------------------------------===//
// Construction
//===----------------------------------------------------------------------===//

unsigned ShardingRule::addFactor(int64_t size, FactorKind kind) {
  factors.push_back(
      {size, ShapedType::isDynamic(size) ? FactorKind::Unsplittable : kind});
  return factors.size() - 1;
}

DimRules ShardingRule::addFactors(ArrayRef<int64_t> shape) {
  DimRules dims;
  for (int64_t extent : shape)
    dims.emplace_back(addFactor(extent));
  return dims;
}

void ShardingRule::addLinearFactor(ArrayRef<unsigned> terms) {
  // A size of zero is divided evenly by any axes, so nothing is ever padded.
  addFactor(0, FactorKind::Linear);
  for (unsigned term : terms)
    operands[term].role = OperandRole::Linear;
}

ShardingRule ShardingRule::getWhole(Operation *op) {
  ShardingRule rule;
  auto addOperand = [&](OpOperand *use) {
    if (isa<RankedTensorType>(use->get().getType()))
      rule.operands.push_back({use, DimRules(getShape(use->get()).size())});
  };
  for (OpOperand &use : op->getOpOperands())
    addOperand(&use);
  visitUsedValuesDefinedAbove(op->getRegions(), addOperand);
  for (Value result : op->getResults())
    rule.results.push_back({DimRules(getShape(result).size())});
  return rule;
}

ShardingRule ShardingRule::getElementwise(Operation *op) {
  ShardingRule rule;
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  DimRules resultDims = rule.addFactors(shape);
  rule.results.assign(op->getNumResults(), {resultDims});

  for (OpOperand &use : op->getOpOperands()) {
    ArrayRef<int64_t> operandShape = getShape(use.get());
    DimRules dims(operandShape.size());
    for (auto [dim, extent, resultDim, resultExtent] :
         llvm::zip(llvm::reverse(dims), llvm::reverse(operandShape),
                   llvm::reverse(resultDims), llvm::reverse(shape))) {
      if (extent == resultExtent)
        dim = resultDim;
      else if (extent != 1)
        rule.factors[resultDim.factors.front()].kind = FactorKind::Unsplittable;
    }
    rule.operands.push_back({&use, std::move(dims)});
  }
  return rule;
}

//===----------------------------------------------------------------------===//
// Between layouts and factors
//===----------------------------------------------------------------------===//

/// Removes from the front of `axes` as many devices as divide `size`, and
/// returns them.
static AxisList takeDividingPrefix(AxisList &axes, int64_t size) {
  AxisList taken;
  while (!axes.empty()) {
    AxisRef &axis = axes.front();
    int64_t shared = std::gcd(size, axis.size);
    if (shared < axis.size) {
      if (shared > 1) {
        taken.push_back(axis.takeMajor(shared));
        axis = axis.dropMajor(shared);
      }
      break;
    }
    taken.push_back(axis);
    size /= shared;
    axes.erase(axes.begin());
  }
  return taken;
}

FactorAxes ShardingRule::project(ArrayRef<DimRule> dims,
                                 const Layout &layout) const {
  FactorAxes axes(factors.size());
  for (auto [dim, dimAxes] : llvm::zip_equal(dims, layout.dims)) {
    if (dimAxes.empty())
      continue;
    AxisList rest =
        reservedAxes.empty() ? dimAxes : subtractAxes(dimAxes, reservedAxes);
    for (unsigned index : dim.factors) {
      const Factor &factor = factors[index];
      if (factor.kind == FactorKind::Unsplittable)
        break;
      // A dynamic factor is taken to divide, which the run checks.
      if (ShapedType::isDynamic(factor.size) ||
          (dim.factors.size() == 1 && !factor.evenOnly)) {
        axes[index] = std::move(rest);
        break;
      }
      axes[index] = takeDividingPrefix(rest, factor.size);
      if (getGroupSize(axes[index]) != factor.size)
        break;
    }
  }
  return axes;
}

FactorAxes ShardingRule::project(const OperandRule &operand,
                                 const Layout &layout) const {
  FactorAxes axes = project(operand.dims, layout);
  if (operand.role == OperandRole::Linear && layout.combiner == Combiner::Sum)
    axes.back() = layout.unreduced;
  return axes;
}

void ShardingRule::legalize(FactorAxes &axes) const {
  if (!reservedAxes.empty())
    for (AxisList &list : axes)
      list = subtractAxes(list, reservedAxes);

  // A minor factor can be split only once those before it are used up, or a
  // device's elements would not be consecutive in the merged dimension.
  auto legalizeDim = [&](const DimRule &dim) {
    bool changed = false, majorRemains = false;
    for (unsigned index : dim.factors) {
      const Factor &factor = factors[index];
      size_t before = axes[index].size();
      int64_t devices = getGroupSize(axes[index]);
      if (majorRemains || factor.kind == FactorKind::Unsplittable)
        axes[index].clear();
      else if ((dim.factors.size() > 1 || factor.evenOnly) &&
               ShapedType::isStatic(factor.size) && factor.size % devices != 0)
        axes[index] = takeDividingPrefix(axes[index], factor.size);
      changed |= axes[index].size() != before;
      majorRemains |= getGroupSize(axes[index]) != factor.size;
    }
    return changed;
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (const OperandRule &operand : operands)
      for (const DimRule &dim : operand.dims)
        changed |= legalizeDim(dim);
    for (const ResultRule &result : results)
      for (const DimRule &dim : result.dims)
        changed |= legalizeDim(dim);
  }
}

/// Appends `more` to `axes`, without those that `rule` reserves.
static void appendFree(const ShardingRule &rule, AxisList &axes,
                       AxisSpan more) {
  for (const AxisRef &axis : more) {
    if (!conflictsWithAny(axis, rule.reservedAxes)) {
      appendMerged(axes, axis);
      continue;
    }
    for (const AxisRef &part : subtractAxes(AxisList{axis}, rule.reservedAxes))
      appendMerged(axes, part);
  }
}

static Layout getDimsLayout(const ShardingRule &rule, ArrayRef<DimRule> dims,
                            const FactorAxes &axes) {
  Layout layout = Layout::getReplicated(dims.size());
  for (auto [dim, dimAxes] : llvm::zip_equal(dims, layout.dims)) {
    dimAxes = dim.fixedAxes;
    for (unsigned factor : dim.factors)
      appendFree(rule, dimAxes, axes[factor]);
  }
  return layout;
}

static AxisList getUnreducedAxes(const ShardingRule &rule,
                                 ArrayRef<DimRule> dims,
                                 const FactorAxes &axes) {
  AxisList unreduced;
  for (auto [index, factor, factorAxes] : llvm::enumerate(rule.factors, axes))
    if (factor.leavesUnreduced() && !hasFactor(dims, index))
      appendFree(rule, unreduced, factorAxes);
  return unreduced;
}

Layout ShardingRule::getLayout(const OperandRule &operand,
                               const FactorAxes &axes) const {
  Layout layout = getDimsLayout(*this, operand.dims, axes);
  if (operand.role == OperandRole::Accumulator)
    layout.setUnreduced(getUnreducedAxes(*this, operand.dims, axes),
                        operand.combiner);
  if (operand.role == OperandRole::Linear) {
    AxisList pending;
    appendFree(*this, pending, axes.back());
    layout.setUnreduced(pending, Combiner::Sum);
  }
  return layout;
}

Layout ShardingRule::getLayout(const ResultRule &result,
                               const FactorAxes &axes) const {
  Layout layout = getDimsLayout(*this, result.dims, axes);
  layout.setUnreduced(getUnreducedAxes(*this, result.dims, axes),
                      result.combiner);
  return layout;
}

//===----------------------------------------------------------------------===//
// Broadcasts
//===----------------------------------------------------------------------===//

AxisList ShardingRule::getRemovedAxes(const OperandRule &operand,
                                      const FactorAxes &axes) const {
  if (operand.role == OperandRole::Ignored ||
      operand.role == OperandRole::Accumulator)
    return {};
  llvm::SmallBitVector seen(factors.size());
  if (operand.role == OperandRole::Linear)
    seen.set(factors.size() - 1);
  for (const DimRule &dim : operand.dims)
    for (unsigned factor : dim.factors)
      seen.set(factor);

  AxisList removed;
  auto visit = [&](unsigned factor) {
    if (seen.test(factor))
      return;
    seen.set(factor);
    for (const AxisRef &axis : axes[factor])
      appendMerged(removed, axis);
  };
  for (auto [index, dimClass] : llvm::enumerate(classifyBroadcast(operand)))
    if (dimClass != BroadcastClass::Equal)
      llvm::for_each(results.front().dims[index].factors, visit);
  // An operand can also lack a factor that is reduced, or another result's.
  llvm::for_each(llvm::seq<unsigned>(factors.size()), visit);
  return removed;
}

SmallVector<BroadcastClass>
ShardingRule::classifyBroadcast(const OperandRule &operand) const {
  if (results.empty())
    return {};
  const DimRules &resultDims = results.front().dims;
  SmallVector<BroadcastClass> classes;
  for (auto [index, resultDim] : llvm::enumerate(resultDims)) {
    bool isCarried = llvm::any_of(operand.dims, [&](const DimRule &dim) {
      return dim.factors == resultDim.factors;
    });
    // A stretched dimension has no factor, so only its position, counted from
    // the end, says which of the result's it stands for.
    size_t fromEnd = resultDims.size() - index;
    bool isStretched = fromEnd <= operand.dims.size() &&
                       operand.dims.end()[-fromEnd].factors.empty();
    classes.push_back(isCarried     ? BroadcastClass::Equal
                      : isStretched ? BroadcastClass::Multiple
                                    : BroadcastClass::Padding);
  }
  return classes;
}

//===----------------------------------------------------------------------===//
// Printing
//===----------------------------------------------------------------------===//

std::string mw::getFactorName(unsigned factor) {
  constexpr unsigned numLetters = 'z' - 'i' + 1;
  std::string name(1, static_cast<char>('i' + factor % numLetters));
  return factor < numLetters ? name
                             : name + std::to_string(factor / numLetters);
}

static void printDim(raw_ostream &os, const DimRule &dim) {
  if (dim.factors.empty())
    os << '*';
  if (dim.window && dim.window->stride != 1)
    os << dim.window->stride;
  for (unsigned factor : dim.factors)
    os << getFactorName(factor);
  if (!dim.window)
    return;
  os << (dim.window->offset < 0 ? "" : "+") << dim.window->offset;
  if (dim.window->span != 1)
    os << ".." << dim.window->offset + dim.window->span - 1;
  if (dim.window->dilation != 1)
    os << '/' << dim.window->dilation;
}

void ShardingRule::print(raw_ostream &os) const {
  auto printTensor = [&](const auto &tensor) {
    os << '[';
    llvm::interleaveComma(tensor.dims, os,
                          [&](const DimRule &dim) { printDim(os, dim); });
    os << ']';
  };
  os << '(';
  llvm::interleaveComma(operands, os, printTensor);
  os << ") -> (";
  llvm::interleaveComma(results, os, printTensor);
  os << ") {";
  bool isLinear = !factors.empty() && factors.back().kind == FactorKind::Linear;
  llvm::interleaveComma(llvm::enumerate(ArrayRef(factors).drop_back(isLinear)),
                        os, [&](const auto &entry) {
                          const Factor &factor = entry.value();
                          os << getFactorName(entry.index()) << '=';
                          if (ShapedType::isDynamic(factor.size))
                            os << '?';
                          else
                            os << factor.size;
                          if (factor.kind == FactorKind::Unsplittable)
                            os << " whole";
                          if (factor.kind == FactorKind::Indexed)
                            os << " indexed";
                          if (factor.kind == FactorKind::Reduced)
                            for (const ResultRule &result : results)
                              os << ' ' << getName(result.combiner);
                        });
  os << (isLinear ? "} linear" : "}");
}
