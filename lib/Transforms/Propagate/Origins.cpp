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

#include "Transforms/Propagate/Origins.h"
#include "meshwright/Dialect/Provenance.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::propagation;

static bool usesAxis(AxisSpan axes, unsigned axis) {
  return llvm::any_of(axes, [&](AxisRef ref) { return ref.axis == axis; });
}

/// One bit for each factor of `step` on which `tensor` has `axis`. Bits wrap
/// round, which at worst blames a neighbouring annotation.
static uint64_t getFactorsWithAxis(const Step &step, const Tensor &tensor,
                                   ArrayRef<DimRule> dims, unsigned axis) {
  uint64_t factors = 0;
  auto add = [&](size_t factor) { factors |= uint64_t{1} << (factor % 64); };
  for (auto [dim, axes] : llvm::zip(dims, tensor.layout->dims))
    if (usesAxis(axes, axis))
      llvm::for_each(dim.factors, add);
  if (usesAxis(tensor.layout->unreduced, axis))
    for (auto [index, factor] : llvm::enumerate(step.rule.factors))
      if (factor.leavesUnreduced())
        add(index);
  return factors;
}

namespace {

class OriginFinder {
public:
  OriginFinder(const Graph &graph, FunctionOpInterface function, MeshOp mesh);

  void record();

private:
  struct Node {
    const Tensor *tensor;
    /// For each axis of the mesh, its origin or null.
    SmallVector<Attribute, 4> origins;
  };

  /// Returns the nodes that the annotations give `axis`.
  std::vector<Node *> seed(unsigned axis);
  /// Appends to `reached` what a breadth-first search finds from there.
  void spread(std::vector<Node *> &reached, unsigned axis, bool keepFactor);
  StringAttr getName(const Tensor &tensor) const;
  DecisionAttr getDecision(const Node &node);

  FunctionOpInterface function;
  MeshOp mesh;
  Builder builder;
  std::vector<Node> nodes;
  DenseMap<const Tensor *, Node *> byTensor;
  DenseMap<const Tensor *, unsigned> resultNumbers;
  std::map<Layout, ShardingAttr> shardings;
};

} // namespace

static bool hasAxis(const Layout &layout, unsigned axis) {
  auto uses = [&](AxisSpan axes) { return usesAxis(axes, axis); };
  return llvm::any_of(layout.dims, uses) || uses(layout.unreduced);
}

/// An argument has its own location, and a carried value that of its loop.
static Operation *getMaker(Value value) {
  Operation *op = value.getDefiningOp();
  return op ? op : value.getParentBlock()->getParentOp();
}

OriginFinder::OriginFinder(const Graph &graph, FunctionOpInterface function,
                           MeshOp mesh)
    : function(function), mesh(mesh), builder(function.getContext()) {
  for (const Tensor &tensor : graph.tensors) {
    if (!tensor.layout || tensor.origin == Tensor::Origin::Constant)
      continue;
    nodes.push_back(
        {&tensor, SmallVector<Attribute, 4>(mesh.getMesh().getAxes().size())});
    // This run's decisions replace those of an earlier one.
    for (Value value = tensor.value; value;) {
      auto noted = dyn_cast<FusedLocWith<DecisionAttr>>(value.getLoc());
      if (!noted || noted.getLocations().empty())
        break;
      value.setLoc(noted.getLocations().front());
    }
  }
  byTensor.reserve(nodes.size());
  for (Node &node : nodes)
    byTensor[node.tensor] = &node;
  for (auto [index, tensor] : llvm::enumerate(graph.functionResults))
    resultNumbers[tensor] = index;
}

StringAttr OriginFinder::getName(const Tensor &tensor) const {
  auto words = [&](const Twine &text) {
    return StringAttr::get(builder.getContext(), text);
  };
  if (!tensor.value)
    return words("result " + Twine(resultNumbers.lookup(&tensor)));
  if (tensor.origin != Tensor::Origin::Argument)
    return getMaker(tensor.value)->getName().getIdentifier();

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
  for (Node &node : nodes) {
    const Tensor &tensor = *node.tensor;
    if (!tensor.annotation || !hasAxis(tensor.annotated, axis))
      continue;
    node.origins[axis] = OriginAttr::get(
        builder.getContext(), name, getName(tensor), tensor.annotation,
        tensor.value ? tensor.value.getLoc() : function.getLoc());
    seeds.push_back(&node);
  }
  return seeds;
}

void OriginFinder::spread(std::vector<Node *> &reached, unsigned axis,
                          bool keepFactor) {
  for (size_t next = 0; next < reached.size(); ++next) {
    const Node &from = *reached[next];
    for (const Step *step : from.tensor->steps) {
      uint64_t factors = 0;
      step->forEachTensor([&](const Tensor &tensor, ArrayRef<DimRule> dims) {
        if (&tensor == from.tensor)
          factors |= getFactorsWithAxis(*step, tensor, dims, axis);
      });
      step->forEachTensor([&](const Tensor &tensor, ArrayRef<DimRule> dims) {
        Node *to = byTensor.lookup(&tensor);
        if (!to || to->origins[axis] || !hasAxis(*tensor.layout, axis))
          return;
        if (keepFactor &&
            !(factors & getFactorsWithAxis(*step, tensor, dims, axis)))
          return;
        to->origins[axis] = from.origins[axis];
        reached.push_back(to);
      });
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
  for (unsigned axis : llvm::seq<unsigned>(mesh.getMesh().getAxes().size())) {
    std::vector<Node *> reached = seed(axis);
    spread(reached, axis, /*keepFactor=*/true);
    bool isAnyLeft = llvm::any_of(nodes, [&](const Node &node) {
      return !node.origins[axis] && hasAxis(*node.tensor->layout, axis);
    });
    if (isAnyLeft)
      spread(reached, axis, /*keepFactor=*/false);
  }
  for (const Node &node : nodes)
    if (Value value = node.tensor->value)
      value.setLoc(withNote(value.getLoc(), getDecision(node)));
}

void propagation::recordDecisions(const Graph &graph,
                                  FunctionOpInterface function, MeshOp mesh) {
  OriginFinder(graph, function, mesh).record();
}
