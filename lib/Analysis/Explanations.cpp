//===- Explanations.cpp - Causes in words ---------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Explanations.h"
#include "meshwright/Dialect/Annotations.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::mw;
using llvm::formatv;

LocationAttr mw::findPlace(Location loc) {
  LocationAttr place;
  loc->walk([&](Location inner) {
    if (!isa<FileLineColLoc, FusedLocWith<StringAttr>>(inner))
      return WalkResult::advance();
    place = inner;
    return WalkResult::interrupt();
  });
  return place;
}

StringRef mw::getModuleName(Location loc) {
  auto named = dyn_cast_or_null<FusedLocWith<StringAttr>>(findPlace(loc));
  return named ? named.getMetadata().getValue() : "";
}

std::string mw::describePlace(Location loc) {
  auto file = loc->findInstanceOf<FileLineColLoc>();
  StringRef module = getModuleName(loc);
  if (!file)
    return module.empty() ? "an unknown place" : module.str();
  if (!module.empty())
    return formatv("{0} ({1}:{2})", module,
                   llvm::sys::path::filename(file.getFilename()),
                   file.getLine());
  return formatv("{0}:{1}:{2}", file.getFilename().getValue(), file.getLine(),
                 file.getColumn());
}

void mw::forEachDecision(Location loc,
                         function_ref<void(DecisionAttr, Location)> visit) {
  auto fused = dyn_cast<FusedLoc>(loc);
  if (!fused)
    return;
  for (Location inner : fused.getLocations())
    forEachDecision(inner, visit);
  if (auto decision = dyn_cast_or_null<DecisionAttr>(fused.getMetadata()))
    visit(decision, loc);
}

/// The decision for the first result of the op at `loc`, or null.
static DecisionAttr findDecision(Location loc) {
  DecisionAttr first;
  forEachDecision(loc, [&](DecisionAttr decision, Location) {
    first = first ? first : decision;
  });
  return first;
}

namespace {

/// Puts one cause of a collective into words.
class Explainer {
public:
  Explainer(CollectiveOpInterface op, CauseAttr cause, Location userLoc);

  std::string explainForward() const;
  std::string explainTranspose() const;

private:
  /// What made the value, and the value itself.
  std::string getMaker() const;
  std::string getValue() const;
  std::string getUser() const;
  /// The name of the function's result that is the user, or else its number and
  /// `suffix`.
  std::string getResult(StringRef suffix) const;

  /// The name of the reduction that the collective completes, if it does.
  std::optional<StringRef> getCompletedReduction() const;
  std::string getAction() const;
  std::string getReason() const;
  std::string getOperandReason() const;

  CollectiveOpInterface op;
  CauseAttr cause;
  Location userLoc, valueLoc;
  DecisionAttr value;
  /// The group's axes in words.
  std::string axes;
};

} // namespace

static std::string describeAxes(MeshOp mesh, AxisSpan axes) {
  std::string text;
  for (auto [index, axis] : llvm::enumerate(axes)) {
    if (index > 0)
      text += index + 1 == axes.size() ? " and " : ", ";
    text += mesh.getMesh().toString(axis);
  }
  return text;
}

Explainer::Explainer(CollectiveOpInterface op, CauseAttr cause,
                     Location userLoc)
    : op(op), cause(cause), userLoc(userLoc),
      valueLoc(cause.getValue() ? Location(cause.getValue()) : userLoc),
      value(findDecision(valueLoc)) {
  MeshOp mesh = MeshOp::lookup(op, op.getMeshAttr());
  axes = describeAxes(mesh, mesh.resolve(op.getGroupAxes()));
}

std::string Explainer::getMaker() const {
  if (value && value.getIsArgument())
    return value.getName().str();
  return formatv("{0} at {1}", value ? value.getName().getValue() : "the op",
                 describePlace(valueLoc));
}

std::string Explainer::getValue() const {
  if (!value)
    return "the tensor at " + describePlace(valueLoc);
  return value.getIsArgument() ? getMaker() : "the result of " + getMaker();
}

std::string Explainer::getUser() const {
  return formatv("{0} at {1}",
                 cause.getUser() ? cause.getUser().getValue() : "the op",
                 describePlace(userLoc));
}

std::string Explainer::getResult(StringRef suffix) const {
  StringAttr name = cause.getUser();
  if (name && name != func::ReturnOp::getOperationName())
    return name.str();
  return formatv("result {0}{1}", cause.getIndex(), suffix);
}

std::optional<StringRef> Explainer::getCompletedReduction() const {
  TransitionAttr moves = CollectiveOpInterface(op).getTransitionAttr();
  // A reduction that NCCL lacks has become a gather with no layouts.
  ShardingAttr source = moves   ? moves.getSource()
                        : value ? value.getSharding()
                                : nullptr;
  if (isa<AllReduceOp, ReduceScatterOp>(op) ||
      (!moves && source && !source.getUnreduced().empty()))
    return getName(source ? source.getCombiner() : Combiner::Sum);
  return std::nullopt;
}

std::string Explainer::getAction() const {
  if (isa<AllGatherOp>(op))
    return formatv("gathers {0} over {1}", getValue(), axes);
  if (isa<AllToAllOp>(op))
    return formatv("moves {0} to another dimension of {1}", axes, getValue());
  return formatv("reorders the shards of {0} over {1}", getValue(), axes);
}

/// Says what the user does with the axis that its operand has to give up.
std::string Explainer::getOperandReason() const {
  DecisionAttr user = findDecision(userLoc);
  if (!user)
    return getUser() + " needs it that way";
  ArrayRef<AxisRefAttr> group =
      CollectiveOpInterface(op).getGroupAxes().getAxes();
  for (AxisRefAttr axis : group) {
    auto has = [&](ArrayRef<AxisRefAttr> list) {
      return llvm::any_of(list, [&](AxisRefAttr other) {
        return other.getName() == axis.getName();
      });
    };
    std::string what;
    if (has(user.getSharding().getUnreduced()))
      what = "its reduction";
    for (auto [index, dim] : llvm::enumerate(user.getSharding().getDims()))
      if (has(dim.getAxes()))
        what = formatv("dimension {0} of its result", index);
    if (what.empty())
      continue;
    std::string reason =
        formatv("{0} splits {1} over \"{2}\"", getUser(), what, axis.getName());
    for (auto origin : user.getOrigins().getAsRange<OriginAttr>())
      if (origin.getAxis() == axis.getName()) {
        reason += formatv(", following {0}", origin.getName().getValue());
        if (findPlace(origin.getLocation()))
          reason += " at " + describePlace(origin.getLocation());
      }
    return reason;
  }
  return formatv("{0} is not split over {1}", getUser(), axes);
}

std::string Explainer::getReason() const {
  switch (cause.getKind()) {
  case CauseKind::NoRule:
    return getUser() + " has no sharding rule and runs whole";
  case CauseKind::Constraint:
    // Propagation reshards, in place, a result that its op cannot make as
    // annotated.
    if (userLoc == valueLoc)
      return "it is annotated with another sharding than the op computes";
    return getUser() + " asks for another sharding";
  case CauseKind::Result:
    return getResult(" of the function") + " has another sharding";
  case CauseKind::ControlFlow:
    return getUser() + " carries it in another sharding";
  default:
    return getOperandReason();
  }
}

std::string Explainer::explainForward() const {
  if (cause.getKind() == CauseKind::Ring && isa<PermuteOp>(op))
    return formatv("passes the {0} of {1}, or their gradients, round {2}",
                   cause.getIndex() == 1 ? "keys" : "values", getUser(), axes);
  if (cause.getKind() == CauseKind::Ring)
    return formatv("deals out positions along {0} in turn, or takes them back, "
                   "so that {1} has equal work for each device",
                   axes, getUser());
  if (cause.getKind() == CauseKind::Window && isa<PermuteOp>(op))
    return formatv("fetches a halo of {0} from a neighbour along {1}, because "
                   "{2} reads past the edge of its shard",
                   getValue(), axes, getUser());
  if (cause.getKind() == CauseKind::Window)
    return formatv("{0} because {1} reads too far from its shard for a halo",
                   getAction(), getUser());
  if (std::optional<StringRef> reduction = getCompletedReduction())
    return formatv("completes the {0} that {1} left pending over {2}, for {3}",
                   *reduction, getMaker(), axes,
                   cause.getKind() == CauseKind::Result ? getResult("")
                   : userLoc == valueLoc                ? "its annotation"
                                                        : getUser());
  return formatv("{0} because {1}", getAction(), getReason());
}

std::string Explainer::explainTranspose() const {
  std::string sums =
      formatv("sums the gradient of {0} over {1}", getValue(), axes);
  switch (cause.getKind()) {
  case CauseKind::Hook:
    return sums + " at its hook, because its uses are split where it is not";
  case CauseKind::Before:
    return formatv("{0} because {1} is split where that operand is not", sums,
                   getUser());
  case CauseKind::Stretched:
    return formatv(
        "{0} because {1} is split where that operand is not, having size one",
        sums, getUser());
  case CauseKind::Window:
    return formatv("returns the gradient of what {0} read from other shards "
                   "of {1} along {2}",
                   getUser(), getValue(), axes);
  default:
    break;
  }
  if (isa<AllReduceOp, ReduceScatterOp>(op))
    return formatv("{0}, which was gathered for {1}", sums, getUser());
  return formatv(
      "{0} the gradient of {1} over {2}, undoing its reshard for {3}",
      isa<AllGatherOp>(op) ? "gathers" : "moves", getValue(), axes, getUser());
}

/// `outer` is how the backward pass relates to the causes in `loc`, if it does.
static void collectExplanations(CollectiveOpInterface op, Location loc,
                                std::optional<CauseKind> outer,
                                SmallVectorImpl<std::string> &texts) {
  auto fused = dyn_cast<FusedLoc>(loc);
  if (!fused || fused.getLocations().empty())
    return;
  auto cause = dyn_cast_or_null<CauseAttr>(fused.getMetadata());
  if (!cause || cause.getKind() == CauseKind::Transpose ||
      cause.getKind() == CauseKind::Repeat) {
    for (Location inner : fused.getLocations())
      collectExplanations(op, inner, cause ? cause.getKind() : outer, texts);
    return;
  }
  Explainer explainer(op, cause, fused.getLocations().front());
  if (outer == CauseKind::Transpose)
    texts.push_back(explainer.explainTranspose());
  else if (outer == CauseKind::Repeat)
    texts.push_back(explainer.explainForward() +
                    "; this is the backward pass doing so again");
  else
    texts.push_back(explainer.explainForward());
}

/// Whether `op` lies along the axes that its function had manual regions over.
static bool isManual(CollectiveOpInterface op) {
  auto function = op->getParentOfType<FunctionOpInterface>();
  auto axes =
      function->getAttrOfType<AxisListAttr>(MWDialect::manualAxesAttrName);
  MeshOp mesh = MeshOp::lookup(op, op.getMeshAttr());
  return axes && mesh == getPartitionMesh(function) &&
         coversAxes(mesh.resolve(axes), mesh.resolve(op.getGroupAxes()));
}

SmallVector<std::string, 1> mw::explainCollective(CollectiveOpInterface op) {
  SmallVector<std::string, 1> texts;
  collectExplanations(op, op.getLoc(), std::nullopt, texts);
  if (texts.empty() && isManual(op))
    texts.emplace_back("is asked for by name: in a manual region or by a "
                       "dispatch, or by the gradient of one");
  if (texts.empty())
    texts.emplace_back("has no recorded cause: it was in the input, or "
                       "locations were dropped since partitioning");
  return texts;
}
