//===- Opaque.cpp - Ops that state their rule -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Partition/VerifySpmd/Checker.h"
#include "meshwright/Dialect/AttentionOps.h"

using namespace mlir;
using namespace mlir::mw;

void SpmdChecker::visitByStatedRule(OpaqueOp op) {
  ShardingRule rule =
      op.getRuleAttr() ? op.getRuleAttr().bind(op) : ShardingRule::getWhole(op);
  FactorAxes axes = op.getRuleAttr() ? op.getFactorAxes() : FactorAxes();
  axes.resize(rule.factors.size());
  visitByRule(op, rule, axes);
}

void SpmdChecker::visitAttention(Operation *op) {
  auto attention = cast<AttentionOpInterface>(op);
  FactorAxes axes = attention.getLoopAxes();
  axes[KeyLoop].clear();
  visitByRule(op, attention.getRule(attention.getRing()), axes);
}

/// The op records how it is split, so nothing need be inferred: its operands
/// must be split as it says, and its results then are.
void SpmdChecker::visitByRule(Operation *op, const ShardingRule &rule,
                              const FactorAxes &axes) {
  // The op is linear in its terms, as long as all else is the same for each.
  Contents terms, others = getReplicated();
  bool isLinear = false;
  for (const OperandRule &operand : rule.operands) {
    Facts input = get(operand.use->get());
    for (auto [dim, needed] :
         llvm::enumerate(getSplits(rule.getLayout(operand, axes))))
      if (Split actual = input.getSplit(dim);
          actual.isKnown() && !operand.dims[dim].window &&
          ((actual.axes ^ needed.axes) & pieces.getUntangled() & ~manualAxes))
        report(op, "needs dimension " + Twine(dim) + " of operand " +
                       Twine(operand.use->getOperandNumber()) + " split over " +
                       format(needed.axes) + ", but it is split over " +
                       format(actual.axes));
    isLinear |= operand.role == OperandRole::Linear;
    if (operand.role == OperandRole::Linear)
      terms = combine(op, Combiner::Sum, terms, input.contents);
    else if (operand.role == OperandRole::Accumulator)
      others.varying |= input.contents.varying;
    else
      others.join(requireComplete(op, input.contents));
  }
  Contents computed = isLinear ? scale(op, terms, others) : others;

  for (auto [result, resultRule] :
       llvm::zip_equal(op->getResults(), rule.results)) {
    Layout layout = rule.getLayout(resultRule, axes);
    AxisSet reduced = pieces.getSet(layout.unreduced);
    Contents contents = computed;
    // The rule promises that a result is the same along the axes that split
    // only factors which it lacks.
    contents.varying &=
        ~(pieces.getSet(meshwright::flattenAxes(axes)) & pieces.getUntangled());
    contents.varying |= pieces.getSet(layout.getVaryingAxes());
    contents.complete &= ~reduced;
    contents.pending |= reduced;
    contents.unknown |= ~pieces.getUntangled();
    if (reduced)
      contents.combiner = resultRule.combiner;
    define(result, contents, getSplits(layout));
  }
}
