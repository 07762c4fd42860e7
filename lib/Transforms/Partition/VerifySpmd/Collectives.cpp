//===- Collectives.cpp - Ops over groups of devices -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Partition/VerifySpmd/Checker.h"
#include "meshwright/Dialect/Annotations.h"

using namespace mlir;
using namespace mlir::mw;

std::optional<AxisList> mw::resolveOn(MeshOp mesh, Operation *user,
                                      FlatSymbolRefAttr name,
                                      AxisListAttr axes) {
  if (name.getAttr() == mesh.getSymNameAttr())
    return mesh.resolve(axes);
  MeshOp other = MeshOp::lookup(user, name);
  AxisList translated;
  for (const AxisRef &axis : other.resolve(axes)) {
    std::optional<AxisList> parts =
        mesh.getMesh().translate(axis, other.getMesh());
    if (!parts)
      return std::nullopt;
    llvm::append_range(translated, *parts);
  }
  return translated;
}

std::optional<AxisList> SpmdChecker::resolve(Operation *op,
                                             FlatSymbolRefAttr meshName,
                                             AxisListAttr axes) {
  std::optional<AxisList> resolved = resolveOn(mesh, op, meshName, axes);
  if (!resolved)
    report(op, "cannot be checked, as its axes of mesh @" +
                   meshName.getValue() + " are not axes of @" +
                   mesh.getSymName() + ", the function's mesh");
  return resolved;
}

void SpmdChecker::visitAxisIndex(AxisIndexOp op) {
  Contents contents = getReplicated();
  if (std::optional<AxisList> axes =
          resolve(op, op.getMeshAttr(), op.getAxes()))
    contents.varying = contents.unknown = pieces.getSet(*axes);
  define(op, contents);
}

/// A value on its way through a collective. Each collective is one or two of
/// these steps.
struct SpmdChecker::Transit {
  Transit(SpmdChecker &checker, CollectiveOpInterface op, AxisSpan axes);

  void reduce(Combiner combiner);
  void replicate();
  void passAction();
  void diverge();
  void slice(AxesPerDimAttr axes);
  void makePending(Combiner combiner);
  void permute(PermuteOp permute);
  void adopt(TransitionAttr transition);

  AxisList resolve(AxisListAttr list) const {
    return resolveOn(checker.mesh, op, op.getMeshAttr(), list)
        .value_or(AxisList());
  }

  SpmdChecker &checker;
  const AxisPieces &pieces;
  mutable CollectiveOpInterface op;
  AxisSet group;
  Contents contents;
  Splits dims;
};

SpmdChecker::Transit::Transit(SpmdChecker &checker, CollectiveOpInterface op,
                              AxisSpan axes)
    : checker(checker), pieces(checker.pieces), op(op),
      group(pieces.getSet(axes)) {
  Facts input = checker.get(op->getOperand(0));
  contents = input.contents;
  dims.assign(input.dims);
  if (auto type = dyn_cast<RankedTensorType>(op->getOperand(0).getType()))
    dims.resize(type.getRank());
}

void SpmdChecker::Transit::reduce(Combiner combiner) {
  if (!group)
    return;
  contents =
      checker.settle(op, checker.requireCombiner(op, contents, combiner));
  replicate();
}

/// Every device of the group ends with the same value. In the backward pass
/// each gets a gradient of its own for what it put in.
void SpmdChecker::Transit::replicate() {
  if (AxisSet shared = contents.sharedGradient & group)
    checker.reportMissingAction(op, shared);
  if (contents.hasGradient())
    contents.sharedGradient |= group;
  contents.ownGradient = pieces.remove(contents.ownGradient, group);
  contents.varying = pieces.remove(contents.varying, group);
  contents.complete |= group;
  contents.pending &= ~group;
  contents.unknown &= ~(group & pieces.getUntangled());
  for (Split &dim : dims)
    dim.axes &= ~group;
}

/// The backward pass turns the devices' own gradients into a shared one here.
void SpmdChecker::Transit::passAction() {
  if (AxisSet own = contents.ownGradient & group)
    checker.reportSecondAction(op, own);
  if (contents.hasGradient())
    contents.ownGradient |= group;
  contents.sharedGradient &= ~pieces.getOverlapping(group);
}

/// Each device of the group takes a different part of a replicated value.
void SpmdChecker::Transit::diverge() {
  contents = checker.requireComplete(op, contents, group);
  contents.varying |= group;
  passAction();
}

void SpmdChecker::Transit::slice(AxesPerDimAttr axes) {
  diverge();
  for (auto [dim, list] : llvm::zip_equal(dims, axes.getDims()))
    if (AxisSet added = pieces.getSet(resolve(list)))
      dim =
          dim.isKnown() ? Split::along(dim.axes | added) : Split::getUnknown();
}

void SpmdChecker::Transit::makePending(Combiner combiner) {
  if (!group)
    return;
  contents = checker.requireCombiner(op, contents, combiner);
  diverge();
  contents.pending |= group;
  contents.complete &= ~group;
  contents.unknown = (contents.unknown & ~group) | ~pieces.getUntangled();
  // The op is also the transpose of a broadcast, and then gives each device the
  // complete gradient of its own value.
  if (!op.getTransitionAttr() && checker.broadcastGroups.contains(group))
    contents.unknown |= group;
}

void SpmdChecker::Transit::permute(PermuteOp permute) {
  AxisList from = resolve(permute.getAxes());
  AxisList to = resolve(permute.getTargetAxes());
  if (permute.getShift() == 0) {
    for (AxisSet *set :
         {&contents.varying, &contents.complete, &contents.pending,
          &contents.unknown, &contents.sharedGradient, &contents.ownGradient})
      *set = pieces.permute(*set, from, to);
    contents.unknown |= ~pieces.getUntangled();
    for (Split &dim : dims)
      dim.axes = pieces.permute(dim.axes, from, to);
    return;
  }

  // A shift carries from one axis of the group into the next. Without `wrap`,
  // it leaves some devices with zeros.
  AxisSet touched = pieces.getOverlapping(group);
  if (contents.varying & touched || !permute.getWrap()) {
    contents.varying = pieces.remove(contents.varying, group) | group;
    contents.unknown |= group;
  }
  if (contents.ownGradient & touched)
    contents.ownGradient |= group;
  for (Split &dim : dims)
    if (dim.axes & touched)
      dim = Split::getUnknown();
}

/// Takes the collective's word for what the analysis has lost track of, though
/// never for whether devices agree.
void SpmdChecker::Transit::adopt(TransitionAttr transition) {
  auto type = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  if (!type || op.getMeshAttr().getAttr() != checker.mesh.getSymNameAttr())
    return;
  // A packed operand has other dimensions, and perhaps another combiner.
  Layout layout = checker.mesh.resolve(transition.getTarget());
  if (!llvm::equal(layout.getLocalShape(transition.getShape()),
                   type.getShape()))
    return dims.assign(dims.size(), Split::getUnknown());
  dims = checker.getSplits(layout);
  if (!layout.unreduced.empty())
    return;
  AxisSet lost = contents.unknown & pieces.getUntangled();
  contents.complete |= lost;
  contents.pending &= ~lost;
  contents.unknown &= ~lost;
}

void SpmdChecker::visitCollective(CollectiveOpInterface op) {
  std::optional<AxisList> axes =
      resolve(op, op.getMeshAttr(), op.getGroupAxes());
  if (!axes)
    return;
  Transit value(*this, op, *axes);

  // The other three wait for their group only in the backward pass.
  if (!isa<CommActionOp, LocalSliceOp, MakePendingOp>(op) ||
      value.contents.hasGradient()) {
    AxisSet touched = pieces.getOverlapping(value.group);
    const Condition *divergent =
        llvm::find_if(conditions, [&](const Condition &condition) {
          return condition.varying & touched;
        });
    if (divergent != conditions.end())
      reportDivergence(op, *divergent, divergent->varying & touched);
  }

  bool isNeutral = value.contents.isNeutral();
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](AllReduceOp reduce) { value.reduce(reduce.getCombiner()); })
      .Case([&](AllGatherOp) { value.replicate(); })
      .Case([&](LocalSliceOp slice) { value.slice(slice.getAxes()); })
      .Case([&](ReduceScatterOp scatter) {
        value.reduce(scatter.getCombiner());
        value.slice(scatter.getAxes());
      })
      .Case([&](AllToAllOp swap) {
        value.replicate();
        value.slice(swap.getSplitAxes());
        // Such a dimension may only number the blocks of a packed tensor.
        for (auto [dim, extent] :
             llvm::zip(value.dims, swap.getType().getShape()))
          if (extent == 1 && dim.axes & value.group)
            dim = Split::getUnknown();
      })
      .Case([&](PermuteOp permute) { value.permute(permute); })
      .Case([&](BroadcastOp) {
        broadcastGroups.insert(value.group);
        value.contents = requireComplete(op, value.contents, value.group);
        value.replicate();
      })
      .Case([&](MakePendingOp make) { value.makePending(make.getCombiner()); })
      .Case([&](CommActionOp) { value.passAction(); })
      .Default([&](Operation *) {
        for (Value counts : op->getOperands().drop_front())
          value.contents.varying |= get(counts).contents.varying;
        for (Split &dim : MutableArrayRef(value.dims).take_front(2))
          dim = Split::getUnknown();
        value.contents.varying |= value.group;
        value.contents.unknown |= value.group;
      });
  if (TransitionAttr transition = op.getTransitionAttr())
    value.adopt(transition);
  if (isNeutral)
    value.contents.complete = value.contents.pending = 0;
  define(op->getResult(0), value.contents, value.dims);
}
