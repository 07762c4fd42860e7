//===- Pricing.cpp - What the costs of a step rest on ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/Propagate/Pricing.h"
#include "Analysis/OpCosts.h"
#include "Transforms/Common/Halo.h"
#include "meshwright/Dialect/AttentionOps.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::propagation;

WindowsByStep propagation::findWindows(const Graph &graph) {
  WindowsByStep windows;
  for (const Step &step : graph.steps) {
    for (auto [index, tensor, operand] :
         llvm::enumerate(step.operands, step.rule.operands)) {
      for (auto [dim, dimRule] : llvm::enumerate(operand.dims)) {
        if (!dimRule.window)
          continue;
        PricedWindow priced{static_cast<unsigned>(index),
                            static_cast<unsigned>(dim),
                            {*dimRule.window},
                            tensor->type.getDimSize(dim)};
        const Step *maker = tensor->steps.front();
        if (tensor->steps.size() == 2 && maker->rule.makesAnyRange &&
            maker->results.front() == tensor) {
          const DimRule &made = maker->rule.results.front().dims[dim];
          llvm::erase_if(windows[maker], [&](const PricedWindow &inner) {
            if (inner.operand != 0 ||
                maker->rule.operands.front().dims[inner.dim].factors !=
                    made.factors)
              return false;
            llvm::append_range(priced.chain, inner.chain);
            priced.sourceExtent = inner.sourceExtent;
            return true;
          });
        }
        windows[&step].push_back(priced);
      }
    }
  }
  return windows;
}

static void describeAxes(AxisSpan axes, SmallVectorImpl<int64_t> &words) {
  words.push_back(std::ssize(axes));
  for (const AxisRef &axis : axes)
    words.append({axis.axis, axis.preSize, axis.size});
}

void propagation::describeLayout(const Layout &layout,
                                 SmallVectorImpl<int64_t> &words) {
  for (const AxisList &axes : layout.dims)
    describeAxes(axes, words);
  describeAxes(layout.unreduced, words);
  words.push_back(llvm::to_underlying(layout.combiner));
}

SmallVector<int64_t, 64>
propagation::describeStep(const Step &step, ArrayRef<PricedWindow> windows) {
  SmallVector<int64_t, 64> words = {
      std::ssize(step.rule.factors), std::ssize(step.results),
      std::ssize(step.operands), step.rule.isContraction};
  for (const Factor &factor : step.rule.factors)
    words.append(
        {factor.size, llvm::to_underlying(factor.kind), factor.evenOnly});
  describeAxes(step.rule.reservedAxes, words);
  auto addTensor = [&](const Tensor *tensor, ArrayRef<DimRule> dims,
                       Combiner combiner) {
    words.append(
        {tensor ? reinterpret_cast<intptr_t>(tensor->type.getAsOpaquePointer())
                : 0,
         llvm::to_underlying(combiner)});
    for (const DimRule &dim : dims) {
      words.push_back(std::ssize(dim.factors));
      llvm::append_range(words, dim.factors);
      describeAxes(dim.fixedAxes, words);
    }
  };
  for (auto [tensor, result] : llvm::zip_equal(step.results, step.rule.results))
    addTensor(tensor, result.dims, result.combiner);
  for (auto [tensor, operand] :
       llvm::zip_equal(step.operands, step.rule.operands)) {
    addTensor(tensor, operand.dims, operand.combiner);
    words.push_back(llvm::to_underlying(operand.role));
  }
  for (const auto &[operand, dim, chain, extent] : windows)
    for (const Window &window : chain)
      words.append({operand, dim, window.stride, window.offset, window.span,
                    window.dilation, extent});
  if (auto attention = dyn_cast<AttentionOpInterface>(step.op))
    words.append({attention.getAhead().value_or(INT64_MAX),
                  attention.getBehind().value_or(INT64_MAX),
                  attention.getBalanced()});
  return words;
}

double propagation::getLocalWork(const ShardingRule &rule,
                                 const FactorAxes &axes) {
  double work = 1;
  for (auto [factor, list] : llvm::zip_equal(rule.factors, axes))
    if (factor.size > 0 && factor.kind != FactorKind::Indexed)
      work *= static_cast<double>(
          meshwright::getBlockExtent(factor.size, getGroupSize(list)));
  return work;
}

double propagation::getLocalBytes(RankedTensorType type, const Layout &layout) {
  return getVolume(layout.getLocalShape(type.getShape())) *
         getElementBytes(type.getElementType());
}

double propagation::getGrowthCost(const Step &step, const Tensor &result,
                                  const Layout &layout) {
  // Below one, since a gather of the result would hold as much.
  constexpr double sentPerByteHeld = 0.25;
  // A large operand or a pending sum costs traffic in proportion already.
  if (layout.dims == result.hint.dims || !layout.unreduced.empty() ||
      llvm::any_of(step.operands, [&](const Tensor *operand) {
        return operand && operand->origin != Tensor::Origin::Constant &&
               operand->getSize() >= result.getSize();
      }))
    return 0;
  return sentPerByteHeld * std::max(getLocalBytes(result.type, layout) -
                                        getLocalBytes(result.type, result.hint),
                                    0.0);
}

meshwright::CommCost
propagation::getHaloCost(const meshwright::CostModel &costs, const Step &step,
                         const PricedWindow &priced, const FactorAxes &axes) {
  const OperandRule &operand = step.rule.operands[priced.operand];
  unsigned factor = operand.dims[priced.dim].factors.front();
  int64_t numDevices = getGroupSize(axes[factor]);
  int64_t block =
      meshwright::getBlockExtent(step.rule.factors[factor].size, numDevices);
  if (numDevices == 1 || block == 0)
    return {};
  DeviceRange range{0, block, block};
  for (const Window &window : priced.chain)
    range = range.through(window, numDevices);
  std::optional<Halo> halo = planHalo(priced.sourceExtent, numDevices, range);

  RankedTensorType type = step.operands[priced.operand]->type;
  meshwright::Shape sent =
      step.rule.getLayout(operand, axes).getLocalShape(type.getShape());
  sent[priced.dim] =
      halo ? halo->elementsSent
           : (numDevices - 1) *
                 meshwright::getBlockExtent(priced.sourceExtent, numDevices);
  double bytes = getElementBytes(type.getElementType());
  for (int64_t extent : sent)
    bytes *= ShapedType::isDynamic(extent) ? 1 : static_cast<double>(extent);
  using Kind = meshwright::CollectiveKind;
  if (!halo)
    return {bytes, costs.estimateSeconds(Kind::AllGather, axes[factor], bytes)};
  auto numPermutes = static_cast<double>(
      llvm::count_if(halo->pieces, [](const Halo::Piece &piece) {
        return piece.distance != 0;
      }));
  if (numPermutes == 0)
    return {};
  return {bytes,
          numPermutes * costs.estimateSeconds(Kind::Permute, axes[factor],
                                              bytes / numPermutes)};
}
