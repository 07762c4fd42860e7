//===- FactorAxes.cpp - How an op's factors are split ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/FactorAxes.h"
#include "Analysis/OpCosts.h"
#include "meshwright/Dialect/Annotations.h"

using namespace mlir;
using namespace mlir::mw;

void mw::extendFactorAxes(FactorAxes &axes, const FactorAxes &other) {
  for (auto [own, wanted] : llvm::zip_equal(axes, other)) {
    if (own == wanted || !isPrefixOf(own, wanted))
      continue;
    AxisList previous = std::exchange(own, {});
    own = getFreePrefix(wanted, meshwright::flattenAxes(axes));
    if (!isPrefixOf(previous, own))
      own = std::move(previous);
  }
}

void mw::assignUnreducedAxes(const ShardingRule &rule, FactorAxes &axes,
                             AxisSpan unreduced) {
  const Factor *longest = nullptr;
  for (const Factor &factor : rule.factors)
    if (factor.leavesUnreduced() && (!longest || factor.size > longest->size))
      longest = &factor;
  if (!longest)
    return;
  for (const AxisRef &axis :
       subtractAxes(unreduced, meshwright::flattenAxes(axes)))
    appendMerged(axes[longest - rule.factors.begin()], axis);
}

static InFlightDiagnostic reportDisagreement(Operation *op, MeshOp mesh,
                                             const Layout &actual,
                                             const Layout &needed) {
  return emitError(op->getLoc())
         << "'" << op->getName() << "' needs a tensor sharded as "
         << needed.toString(mesh.getMesh()) << ", but it is "
         << actual.toString(mesh.getMesh()) << "; run mw-insert-reshards first";
}

FailureOr<FactorAxes> mw::readFactorAxes(const Computation &site, MeshOp mesh) {
  const ShardingRule &rule = site.rule;
  FactorAxes axes(rule.factors.size());
  SmallVector<std::pair<ArrayRef<DimRule>, Layout>, 4> tensors;
  auto addTensor = [&](Value value, ArrayRef<DimRule> dims) {
    tensors.emplace_back(dims, isa<RankedTensorType>(value.getType())
                                   ? getLayout(value, mesh)
                                   : Layout());
  };
  for (const OperandRule &operand : rule.operands)
    addTensor(operand.use->get(), operand.dims);
  for (auto [value, result] :
       llvm::zip_equal(site.op->getResults(), rule.results))
    addTensor(value, result.dims);

  // A dimension with a single factor is the surer witness, so it has the last
  // word: in a merged one, an axis of size one could belong to either factor.
  auto isMerged = [](const DimRule &dim) { return dim.factors.size() > 1; };
  for (auto &[dims, layout] : tensors)
    if (llvm::any_of(dims, isMerged))
      extendFactorAxes(axes, rule.project(dims, layout));
  for (auto &[dims, layout] : tensors)
    for (auto [dim, dimAxes] : llvm::zip_equal(dims, layout.dims))
      if (dim.factors.size() == 1)
        axes[dim.factors.front()] = dimAxes;
  for (auto [operand, tensor] : llvm::zip(rule.operands, tensors))
    if (operand.role == OperandRole::Linear)
      axes.back() = tensor.second.unreduced;

  rule.legalize(axes);

  const auto *tensor = tensors.begin();
  auto agrees = [&](Value value, const auto &part) {
    const Layout &actual = (tensor++)->second;
    Layout needed = rule.getLayout(part, axes);
    if (!isa<RankedTensorType>(value.getType()) || actual == needed)
      return true;
    reportDisagreement(site.op, mesh, actual, needed);
    return false;
  };
  for (const OperandRule &operand : rule.operands)
    if (!agrees(operand.use->get(), operand))
      return failure();
  for (auto [value, result] :
       llvm::zip_equal(site.op->getResults(), rule.results))
    if (!agrees(value, result))
      return failure();
  return axes;
}

LogicalResult mw::checkAgreement(const Transfer &site, MeshOp mesh) {
  if (isa<ReshardOp>(site.op))
    return success();
  Layout needed = site.getLayout(mesh);
  for (OpOperand *source : site.edge.sources)
    if (Layout actual = getLayout(source->get(), mesh); actual != needed)
      return reportDisagreement(source->getOwner(), mesh, actual, needed);
  return success();
}

meshwright::CommCost mw::getReshardCost(meshwright::CostModel &costs,
                                        RankedTensorType type,
                                        const Layout &source,
                                        const Layout &target) {
  return costs.getReshardCost(
      type.getShape(), getElementBytes(type.getElementType()), source, target);
}
