//===- Origins.cpp - Where each axis came from ----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The origin of a tensor's axis is the nearest annotation from which an
// unbroken path leads to it: every tensor on the path has the axis, and every
// op keeps it on the same factor. A second search, for what is left, lets the
// axis change factors, as it does where an operand is resharded.
//
//===----------------------------------------------------------------------===//
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/Propagate/Origins.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "meshwright/Dialect/Provenance.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::propagation;

namespace {

/// How a tensor has one mesh axis in one step: a bit for each factor that the
/// axis splits, and these two. Factors past the last bit wrap round, which at
/// worst blames a neighbouring annotation.
using Roles = uint32_t;
constexpr unsigned numFactorBits = 30;
constexpr Roles isPending = 1U << numFactorBits, isPresent = isPending << 1;

class OriginFinder {
public:
  OriginFinder(const Graph &graph, FunctionOpInterface function, MeshOp mesh);

  void record();

private:
  struct Node {
    const Tensor *tensor;
    /// For each axis of the mesh, its origin or null.
    SmallVector<Attribute, 4> origins;
    SmallVector<unsigned, 4> slots = {};
  };
  /// One place of a tensor in a step. The searches run once for each axis, and
  /// these keep them out of the graph, which is many times larger.
  struct Slot {
    Node *node;
    /// The range of the step's slots.
    unsigned begin, end;
  };

  void addSlot(const Step &step, Node &node, ArrayRef<DimRule> dims);
  /// Returns the nodes that the annotations give `axis`.
  std::vector<Node *> seed(unsigned axis);
  /// Appends to `reached` what a breadth-first search finds from there, between
  /// slots that share one of `links`.
  void spread(std::vector<Node *> &reached, unsigned axis, Roles links);
  StringAttr getName(const Tensor &tensor) const;
  DecisionAttr getDecision(const Node &node);

  FunctionOpInterface function;
  MeshOp mesh;
  Builder builder;
  std::vector<Node> nodes;
  std::vector<Slot> slots;
  /// By axis, then by slot.
  SmallVector<std::vector<Roles>, 4> roles;
  SmallVector<Node *> annotated;
  DenseMap<const Tensor *, unsigned> resultNumbers;
  std::map<Layout, ShardingAttr> shardings;
};

} // namespace

static bool hasAxis(const Layout &layout, unsigned axis) {
  return llvm::any_of(layout.getVaryingAxes(),
                      [&](AxisRef ref) { return ref.axis == axis; });
}

static Roles getFactorBit(size_t factor) {
  return 1U << (factor % numFactorBits);
}

/// This run's decisions replace those of an earlier one.
static Location forgetDecisions(Location loc) {
  auto fused = dyn_cast<FusedLoc>(loc);
  if (!fused || fused.getLocations().empty())
    return loc;
  if (isa_and_nonnull<DecisionAttr>(fused.getMetadata()))
    return forgetDecisions(
        FusedLoc::get(loc.getContext(), fused.getLocations()));
  bool listsResults = !fused.getMetadata() &&
                      llvm::all_of(fused.getLocations(),
                                   llvm::IsaPred<FusedLocWith<DecisionAttr>>);
  return listsResults ? forgetDecisions(fused.getLocations().front()) : loc;
}

/// A carried value counts as made by its loop.
static Operation *getMaker(Value value) {
  Operation *op = value.getDefiningOp();
  return op ? op : value.getParentBlock()->getParentOp();
}

OriginFinder::OriginFinder(const Graph &graph, FunctionOpInterface function,
                           MeshOp mesh)
    : function(function), mesh(mesh), builder(function.getContext()),
      roles(mesh.getMesh().getAxes().size()) {
  DenseMap<const Tensor *, Node *> byTensor;
  nodes.reserve(graph.tensors.size());
  for (const Tensor &tensor : graph.tensors) {
    if (tensor.origin == Tensor::Origin::Constant || !tensor.layout)
      continue;
    nodes.push_back({&tensor, SmallVector<Attribute, 4>(roles.size())});
    byTensor[&tensor] = &nodes.back();
    if (tensor.annotation)
      annotated.push_back(&nodes.back());
    if (Value value = tensor.value)
      value.setLoc(forgetDecisions(value.getLoc()));
  }
  for (const Step &step : graph.steps) {
    if (step.isBarrier())
      continue;
    unsigned begin = slots.size();
    step.forEachTensor([&](const Tensor &tensor, ArrayRef<DimRule> dims) {
      if (Node *node = byTensor.lookup(&tensor))
        addSlot(step, *node, dims);
    });
    for (Slot &slot : llvm::drop_begin(slots, begin))
      std::tie(slot.begin, slot.end) = std::pair(begin, slots.size());
  }
  for (auto [index, tensor] : llvm::enumerate(graph.functionResults))
    resultNumbers[tensor] = index;
}

void OriginFinder::addSlot(const Step &step, Node &node,
                           ArrayRef<DimRule> dims) {
  node.slots.push_back(slots.size());
  slots.push_back({&node, 0, 0});
  for (std::vector<Roles> &ofAxis : roles)
    ofAxis.push_back(0);
  auto add = [&](AxisSpan axes, Roles added) {
    for (const AxisRef &ref : axes)
      roles[ref.axis].back() |= added | isPresent;
  };

  const Layout &layout = *node.tensor->layout;
  for (auto [dim, axes] : llvm::zip(dims, layout.dims)) {
    add(axes, 0);
    for (unsigned factor : dim.factors)
      add(axes, getFactorBit(factor));
  }
  if (layout.unreduced.empty())
    return;
  add(layout.unreduced, isPending);
  for (auto [index, factor] : llvm::enumerate(step.rule.factors))
    if (factor.leavesUnreduced())
      add(layout.unreduced, getFactorBit(index));
}

StringAttr OriginFinder::getName(const Tensor &tensor) const {
  auto words = [&](const Twine &text) {
    return StringAttr::get(builder.getContext(), text);
  };
  if (!tensor.value)
    return words("result " + Twine(resultNumbers.lookup(&tensor)));
  if (tensor.origin != Tensor::Origin::Argument)
    return getDisplayName(getMaker(tensor.value));

  unsigned index = cast<BlockArgument>(tensor.value).getArgNumber();
  FunctionOpInterface owner = function;
  StringRef role = owner.getArgAttr(index, MWDialect::paramAttrName)
                       ? "parameter "
                       : "argument ";
  if (auto name =
          owner.getArgAttrOfType<StringAttr>(index, MWDialect::nameAttrName))
    return words(role + "\"" + name.getValue() + "\"");
  return words(role + Twine(index));
}

std::vector<OriginFinder::Node *> OriginFinder::seed(unsigned axis) {
  StringAttr name = builder.getStringAttr(mesh.getMesh().getAxes()[axis].name);
  std::vector<Node *> seeds;
  for (Node *node : annotated) {
    const Tensor &tensor = *node->tensor;
    if (!hasAxis(tensor.annotated, axis))
      continue;
    node->origins[axis] = OriginAttr::get(
        builder.getContext(), name, getName(tensor), tensor.annotation,
        tensor.value ? tensor.value.getLoc() : function.getLoc());
    seeds.push_back(node);
  }
  return seeds;
}

void OriginFinder::spread(std::vector<Node *> &reached, unsigned axis,
                          Roles links) {
  ArrayRef<Roles> ofAxis = roles[axis];
  for (size_t next = 0; next < reached.size(); ++next) {
    const Node &from = *reached[next];
    for (unsigned own : from.slots) {
      for (unsigned other : llvm::seq(slots[own].begin, slots[own].end)) {
        Node *to = slots[other].node;
        if (!(ofAxis[own] & ofAxis[other] & links) || to->origins[axis])
          continue;
        to->origins[axis] = from.origins[axis];
        reached.push_back(to);
      }
    }
  }
}

DecisionAttr OriginFinder::getDecision(const Node &node) {
  const Tensor &tensor = *node.tensor;
  ShardingAttr &sharding = shardings[*tensor.layout];
  if (!sharding)
    sharding = mesh.getShardingAttr(*tensor.layout);
  SmallVector<Attribute, 4> origins = node.origins;
  llvm::erase(origins, Attribute());
  return DecisionAttr::get(builder.getContext(), getName(tensor),
                           tensor.origin == Tensor::Origin::Argument,
                           tensor.type, sharding,
                           builder.getArrayAttr(origins));
}

void OriginFinder::record() {
  for (unsigned axis : llvm::seq<unsigned>(roles.size())) {
    std::vector<Node *> reached = seed(axis);
    spread(reached, axis, ~isPresent);
    spread(reached, axis, isPresent);
  }
  // An op has one location for all its results. Their notes stand side by side,
  // since a loop over a model's gradients would nest them a thousand deep.
  llvm::MapVector<Operation *, SmallVector<Location, 1>> notes;
  for (const Node &node : nodes) {
    Value value = node.tensor->value;
    if (!value)
      continue;
    Location noted = withNote(value.getLoc(), getDecision(node));
    if (Operation *op = value.getDefiningOp())
      notes[op].push_back(noted);
    else
      value.setLoc(noted);
  }
  for (const auto &[op, locs] : notes)
    op->setLoc(builder.getFusedLoc(locs));
}

void propagation::recordDecisions(const Graph &graph,
                                  FunctionOpInterface function, MeshOp mesh) {
  OriginFinder(graph, function, mesh).record();
}
