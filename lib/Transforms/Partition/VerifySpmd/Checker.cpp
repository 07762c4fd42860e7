//===- Checker.cpp - Follows values through a device ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Partition/VerifySpmd/Checker.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "meshwright/Dialect/AttentionOps.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "meshwright/Dialect/ScatterOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

//===----------------------------------------------------------------------===//
// The table of facts
//===----------------------------------------------------------------------===//

Facts SpmdChecker::get(Value value) const {
  if (structuredOp)
    if (auto found = bodyFacts.find(value); found != bodyFacts.end())
      return found->second;
  const Facts *found = facts.lookup(value);
  return found ? *found : Facts();
}

void SpmdChecker::set(Value value, const Facts &newFacts) {
  if (structuredOp) {
    bodyFacts[value] = newFacts;
    return;
  }
  Facts *&slot = facts[value];
  slot = new (slot ? slot : allocator.Allocate<Facts>()) Facts(newFacts);
}

ArrayRef<Split> SpmdChecker::save(ArrayRef<Split> dims) {
  if (llvm::all_of(dims, [](const Split &dim) { return dim == Split(); }))
    return {};
  return dims.copy(allocator);
}

/// Records the facts of an op's result. Whatever the op, a shared gradient
/// cannot come out of work that differs between devices.
void SpmdChecker::define(Value value, Contents contents, ArrayRef<Split> dims) {
  // Devices agree on a tensor with no elements, so its collectives get dropped.
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (type && llvm::is_contained(type.getShape(), 0))
    return set(value,
               {Contents(), save(Splits(type.getRank(), Split::getUnknown()))});

  contents.unknown |= manualAxes;
  if (contents.hasGradient() &&
      !isa<FloatType, ComplexType>(getElementTypeOrSelf(value)))
    contents.dropGradient();
  if (AxisSet crossed =
          contents.sharedGradient & (contents.varying | contents.ownGradient)) {
    reportMissingAction(value.getDefiningOp(), crossed);
    contents.sharedGradient &= ~crossed;
    contents.ownGradient |= crossed;
  }
  set(value, {contents, save(dims)});
}

/// Returns whether `into` changed.
bool SpmdChecker::join(Facts &into, const Facts &other) {
  Contents old = into.contents;
  into.contents.join(other.contents);
  // It means nothing then, and could go round with values that a loop swaps.
  if (!into.contents.pending)
    into.contents.combiner = old.combiner;
  Splits dims(into.dims);
  dims.resize(std::max(dims.size(), other.dims.size()));
  for (auto [dim, otherDim] : llvm::zip(dims, other.dims))
    dim.join(otherDim);
  if (into.dims.equals(dims))
    return into.contents != old;
  into.dims = save(dims);
  return true;
}

bool SpmdChecker::join(Value into, const Facts &other) {
  Facts joined = get(into);
  bool changed = join(joined, other);
  set(into, joined);
  return changed;
}

//===----------------------------------------------------------------------===//
// The entry function
//===----------------------------------------------------------------------===//

Splits SpmdChecker::getSplits(const Layout &layout) const {
  Splits dims;
  for (const AxisList &axes : layout.dims)
    dims.push_back(Split::along(pieces.getSet(axes)));
  return dims;
}

void SpmdChecker::defineArgument(BlockArgument argument) {
  unsigned index = argument.getArgNumber();
  Layout layout = getGlobalArgument(entry, index).layout;
  Contents contents;
  contents.varying = pieces.getSet(layout.getVaryingAxes());
  contents.pending = pieces.getSet(layout.unreduced);
  contents.complete = pieces.getAll() & ~contents.pending;
  contents.unknown = ~pieces.getUntangled();
  contents.combiner = layout.combiner;
  if (checkGradients && entry.getArgAttr(index, MWDialect::paramAttrName)) {
    contents.ownGradient = contents.varying;
    contents.sharedGradient =
        pieces.getAll() & ~pieces.getOverlapping(contents.varying);
  }
  define(argument, contents, getSplits(layout));
}

void SpmdChecker::checkResult(OpOperand &returned, Contents contents) {
  unsigned index = returned.getOperandNumber();
  Layout layout = getGlobalResult(entry, index).layout;
  AxisSet declared = pieces.getSet(layout.getVaryingAxes());
  AxisSet unreduced = pieces.getSet(layout.unreduced);
  auto fail = [&](const Twine &message) {
    return report(returned.getOwner(),
                  "returns result " + Twine(index) + message);
  };

  AxisSet pending = contents.getPending();
  if (contents.combiner == layout.combiner)
    pending &= ~unreduced;
  if (pending)
    return explain(fail(" as a partial " + Twine(getName(contents.combiner)) +
                        " over " + format(pending) +
                        ", which its sharding does not declare"),
                   returned.get(), &Contents::pending, pending);

  if (AxisSet varying = contents.varying & ~declared)
    return explain(fail(", which is declared replicated along " +
                        format(varying) + " but may differ between devices"),
                   returned.get(), &Contents::varying, varying);

  AxisSet complete = unreduced & contents.complete & ~contents.unknown;
  if (complete && layout.combiner == Combiner::Sum)
    fail(", which is declared a partial sum over " + format(complete) +
         " but is complete, and so would count once for each device");
  else if (AxisSet own = contents.ownGradient & ~declared)
    explain(fail(" with no reduction over " + format(own) +
                 " after a comm action, so its gradient would count once for "
                 "each device"),
            returned.get(), &Contents::ownGradient, own);
}

LogicalResult SpmdChecker::run() {
  if (auto axes =
          entry->getAttrOfType<AxisListAttr>(MWDialect::manualAxesAttrName))
    manualAxes = pieces.getSet(mesh.resolve(axes));
  for (BlockArgument argument : entry.getArguments())
    defineArgument(argument);

  Frame frame{entry, nullptr};
  Contents decision = visitFunction(frame);
  for (Block &block : entry.getFunctionBody()) {
    Operation *exit = block.getTerminator();
    if (exit->hasTrait<OpTrait::ReturnLike>())
      for (OpOperand &returned : exit->getOpOperands())
        checkResult(returned,
                    scale(exit, get(returned.get()).contents, decision));
  }

  for (Finding &finding : findings)
    entry.getContext()->getDiagEngine().emit(std::move(finding.error));
  return success(findings.empty());
}

//===----------------------------------------------------------------------===//
// Dispatch
//===----------------------------------------------------------------------===//

/// Leaves the terminator to the op that owns the block.
void SpmdChecker::visit(Block &block) {
  for (Operation &op : block.without_terminator())
    visit(&op);
}

void SpmdChecker::visit(Operation *op) {
  Dialect *dialect = op->getDialect();
  if (isa_and_nonnull<tensor::TensorDialect>(dialect))
    return visitTensorOp(op);
  if (op->hasTrait<OpTrait::ConstantLike>() || isa<linalg::IndexOp>(op))
    return visitConstant(op);
  if (isa_and_nonnull<arith::ArithDialect, complex::ComplexDialect,
                      math::MathDialect>(dialect) ||
      isa<UnrealizedConversionCastOp>(op))
    return defineByRule(op, computeArithmetic(op));
  if (auto structured = dyn_cast<linalg::LinalgOp>(op);
      structured && op->getNumResults() > 0)
    return visitStructured(structured);

  llvm::TypeSwitch<Operation *>(op)
      .Case([&](AxisIndexOp index) { visitAxisIndex(index); })
      .Case([&](CollectiveOpInterface collective) {
        visitCollective(collective);
      })
      .Case([&](StopGradientOp stop) {
        Facts input = get(stop.getInput());
        input.contents.dropGradient();
        set(stop, input);
      })
      .Case([&](OpaqueOp opaque) { visitByStatedRule(opaque); })
      .Case([&](AttentionOpInterface) { visitAttention(op); })
      .Case([&](ScatterOp) { visitScatter(op); })
      .Case([&](BarrierOp) { forward(op->getOperands(), op->getResults()); })
      .Case([&](StartOp start) {
        Block &body = start.getBody().front();
        forward(start.getInputs(), body.getArguments());
        visit(body);
        forward(body.getTerminator()->getOperands(), start.getPending());
      })
      .Case([&](WaitOp wait) { forward(wait.getPending(), wait.getOutputs()); })
      .Case([&](RaggedWaitOp wait) { set(wait, get(wait.getPending())); })
      .Case<CustomGradientOp, RecomputeOp>(
          [&](Operation *) { visitGradientRegion(op); })
      .Case([&](RegionBranchOpInterface branch) { visitRegionBranch(branch); })
      .Case([&](CallOpInterface call) { visitCall(call); })
      .Default([&](Operation *) { visitOpaque(op); });
}
