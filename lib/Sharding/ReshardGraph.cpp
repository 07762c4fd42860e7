//===- ReshardGraph.cpp - The layouts between two others ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Sharding/ReshardGraph.h"
#include "Sharding/ReshardStep.h"
#include "meshwright/Sharding/CostModel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cassert>
#include <utility>

using namespace meshwright;

static uint64_t getBit(uint32_t axis) { return uint64_t{1} << axis; }

/// The number of leading axes that `from` and `to` share, and whose blocks both
/// cut further without regard to each other.
static size_t countSettled(int64_t extent, AxisSpan from, AxisSpan to) {
  size_t count = std::ranges::mismatch(from, to).in1 - from.begin();
  auto isNestedIn = [&](AxisSpan axes) {
    return areBlocksNested(extent, getGroupSize(axes.first(count)),
                           getGroupSize(axes));
  };
  while (!isNestedIn(from) || !isNestedIn(to))
    --count;
  return count;
}

ReshardGraph::ReshardGraph(ShapeSpan shape, const Layout &start,
                           const Layout &goal,
                           std::pmr::memory_resource *memory)
    : startLayout(start), goalLayout(goal), axes(memory), dims(memory),
      lists(memory), summaries(memory), nodeLists(memory),
      slots(/*count=*/64, none, memory) {
  lists.reserve(slots.size());
  summaries.reserve(slots.size());
  std::pmr::vector<AxisSpan> looseInStart(memory);
  std::pmr::vector<ListId> startLists(memory), goalLists(memory);
  for (size_t index = 0; index < shape.size(); ++index) {
    AxisSpan from = start.dims[index], to = goal.dims[index];
    size_t numSettled = countSettled(shape[index], from, to);
    int64_t numBlocks = getGroupSize(from.first(numSettled));
    int64_t blockExtent = getBlockExtent(shape[index], numBlocks);
    if (numSettled == from.size() && numSettled == to.size()) {
      settledElements *= static_cast<double>(blockExtent);
      continue;
    }
    Dim &dim = dims.emplace_back(
        Dim{index, shape[index], static_cast<ListId>(lists.size()), none});
    lists.push_back({.numBlocks = numBlocks, .blockExtent = blockExtent});
    dim.goal = addAxes(dim, to.subspan(numSettled));
    lists[dim.goal].passesGoal = true;
    for (ListId list = dim.goal; list != none; list = lists[list].parent)
      lists[list].leadsToGoal = true;
    goalLists.push_back(dim.goal);
    looseInStart.push_back(from.subspan(numSettled));
  }
  numLooseInGoal = axes.size();
  for (size_t dim = 0; dim < dims.size(); ++dim)
    startLists.push_back(addAxes(dims[dim], looseInStart[dim]));
  numLoose = axes.size();

  AxisSet pending = 0;
  for (const AxisRef &axis : start.unreduced)
    if (std::ranges::count(goal.unreduced, axis) == 0)
      pending |= getBit(addAxis(axis));

  goalElements = countElements({goalLists, 0});
  leastElements = settledElements / countDevices(getBit(axes.size()) - 1);
  for (const Dim &dim : dims)
    leastElements *= static_cast<double>(lists[dim.root].blockExtent);
  getNode({startLists, pending});
  this->goal = getNode({goalLists, 0});
}

//===----------------------------------------------------------------------===//
// Axes and their lists
//===----------------------------------------------------------------------===//

uint32_t ReshardGraph::addAxis(const AxisRef &ref) {
  uint32_t index = std::ranges::find(axes, ref, &Axis::ref) - axes.begin();
  if (index < axes.size())
    return index;
  assert(index + 1 < std::numeric_limits<AxisSet>::digits && "too many axes");
  axes.push_back({ref});
  for (uint32_t other = 0; other <= index; ++other) {
    if (!ref.conflictsWith(axes[other].ref))
      continue;
    axes[index].conflicts |= getBit(other);
    axes[other].conflicts |= getBit(index);
  }
  return index;
}

ReshardGraph::ListId ReshardGraph::addAxes(const Dim &dim, AxisSpan loose) {
  ListId list = dim.root;
  for (const AxisRef &axis : loose)
    list = append(dim, list, addAxis(axis));
  return list;
}

double ReshardGraph::countDevices(AxisSet set) const {
  double count = 1;
  for (; set != 0; set &= set - 1)
    count *= static_cast<double>(axes[std::countr_zero(set)].ref.size);
  return count;
}

ReshardGraph::ListId ReshardGraph::append(const Dim &dim, ListId list,
                                          uint32_t axis) {
  List &parent = lists[list];
  for (ListId child = parent.firstChild; child != none;
       child = lists[child].nextSibling)
    if (lists[child].lastAxis == axis)
      return child;
  int64_t numBlocks = parent.numBlocks * axes[axis].ref.size;
  auto child = static_cast<ListId>(lists.size());
  lists.push_back({.parent = list,
                   .nextSibling = std::exchange(parent.firstChild, child),
                   .lastAxis = axis,
                   .length = parent.length + 1,
                   .passesGoal = parent.passesGoal,
                   .isPadded = dim.extent % numBlocks != 0,
                   .axes = parent.axes | getBit(axis),
                   .numBlocks = numBlocks,
                   .blockExtent = getBlockExtent(dim.extent, numBlocks)});
  return child;
}

ReshardGraph::ListId ReshardGraph::appendSuffix(const Dim &dim, ListId list,
                                                ListId shorter, ListId longer) {
  if (longer == shorter)
    return list;
  list = appendSuffix(dim, list, shorter, lists[longer].parent);
  return append(dim, list, lists[longer].lastAxis);
}

ReshardGraph::ListId ReshardGraph::getPrefix(ListId list,
                                             uint32_t length) const {
  while (lists[list].length > length)
    list = lists[list].parent;
  return list;
}

//===----------------------------------------------------------------------===//
// Nodes
//===----------------------------------------------------------------------===//

ReshardGraph::State ReshardGraph::getState(Node node) const {
  return {std::span(nodeLists).subspan(node * dims.size(), dims.size()),
          summaries[node].pending};
}

ReshardGraph::Node &ReshardGraph::findSlot(State state) {
  constexpr uint64_t mixer = 0x9e3779b97f4a7c15;
  uint64_t hash = state.pending * mixer;
  for (ListId list : state.lists)
    hash = (hash + list) * mixer;
  for (hash >>= 32;; ++hash) {
    Node &slot = slots[hash & (slots.size() - 1)];
    if (slot == none || (summaries[slot].pending == state.pending &&
                         std::ranges::equal(getState(slot).lists, state.lists)))
      return slot;
  }
}

ReshardGraph::Node ReshardGraph::getNode(State state) {
  if (2 * getNumNodes() >= slots.size()) {
    slots.assign(4 * slots.size(), none);
    for (Node node = 0; node < getNumNodes(); ++node)
      findSlot(getState(node)) = node;
  }
  Node &slot = findSlot(state);
  if (slot == none) {
    slot = getNumNodes();
    summaries.push_back(
        {state.pending, countElements(state), findLowerBound(state)});
    for (ListId list : state.lists)
      nodeLists.push_back(list);
  }
  return slot;
}

Layout ReshardGraph::getLayout(Node node) const {
  State state = getState(node);
  Layout layout = goalLayout;
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    AxisList &list = layout.dims[dims[dim].index];
    ListId rest = state.lists[dim];
    list.resize(list.size() - lists[dims[dim].goal].length +
                lists[rest].length);
    for (auto at = list.rbegin(); rest != dims[dim].root;
         rest = lists[rest].parent)
      *at++ = axes[lists[rest].lastAxis].ref;
  }
  if (state.pending == 0)
    return layout;
  layout.unreduced = startLayout.unreduced;
  for (AxisSet done = summaries[getStart()].pending & ~state.pending; done != 0;
       done &= done - 1)
    std::erase(layout.unreduced, axes[std::countr_zero(done)].ref);
  return layout;
}

double ReshardGraph::countElements(State state) const {
  double count = settledElements;
  for (ListId list : state.lists)
    count *= static_cast<double>(lists[list].blockExtent);
  return count;
}

/// Some device has to receive what it lacks of its block of the goal, and
/// collectives send as much as they receive.
double ReshardGraph::findLowerBound(State state) const {
  // A sum over n devices moves n - 1 blocks, and leaves a device with one.
  if (state.pending != 0)
    return goalElements + leastElements * (countDevices(state.pending) - 2);
  double held = settledElements;
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    const List &list = lists[state.lists[dim]];
    if (!list.leadsToGoal && !list.passesGoal)
      return goalElements;
    held *= static_cast<double>(
        std::min(list.blockExtent, lists[dims[dim].goal].blockExtent));
  }
  return goalElements - held;
}

std::vector<ReshardGraph::Node> ReshardGraph::reduceGatherSlice() {
  std::span<const ListId> first = getState(getStart()).lists;
  std::vector<ListId> own(first.begin(), first.end());
  Node reduced = getNode({own, 0});
  std::ranges::transform(dims, own.begin(), &Dim::root);
  std::vector<Node> path = {getStart(), reduced, getNode({own, 0}), goal};
  path.erase(std::unique(path.begin(), path.end()), path.end());
  return path;
}

//===----------------------------------------------------------------------===//
// Edges
//===----------------------------------------------------------------------===//

/// For layouts that cut the same blocks and deal them out differently.
std::optional<ReshardGraph::Edge>
ReshardGraph::findPermute(State source, State target) const {
  if (source.pending != target.pending)
    return std::nullopt;
  AxisSet before = 0, after = 0;
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    const List &from = lists[source.lists[dim]], &to = lists[target.lists[dim]];
    if (from.numBlocks != to.numBlocks)
      return std::nullopt;
    before |= from.axes;
    after |= to.axes;
  }
  for (AxisSet added = after & ~before; added != 0; added &= added - 1)
    if (axes[std::countr_zero(added)].conflicts & before)
      return std::nullopt;
  return Edge{CollectiveKind::Permute, countElements(source)};
}

std::optional<ReshardGraph::Edge> ReshardGraph::findEdge(State source,
                                                         State target) const {
  // All collectives but a permute only add or remove minor axes of dimensions.
  AxisSet gained = 0, lost = 0, reduced = source.pending & ~target.pending;
  double block = settledElements;
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    ListId from = source.lists[dim], to = target.lists[dim];
    // A list is younger than its prefixes.
    auto [shorter, longer] = std::minmax(from, to);
    const List &coarse = lists[shorter], &fine = lists[longer];
    block *= static_cast<double>(fine.blockExtent);
    if (from == to)
      continue;
    if (getPrefix(longer, coarse.length) != shorter ||
        (fine.isPadded &&
         !areBlocksNested(dims[dim].extent, coarse.numBlocks, fine.numBlocks)))
      return findPermute(source, target);
    (longer == to ? gained : lost) |= fine.axes & ~coarse.axes;
  }

  auto getEdge = [&](CollectiveKind kind, AxisSet group) {
    double size = countDevices(group);
    double buffer = kind == CollectiveKind::AllReduce ? block : block * size;
    return Edge{kind, getAmountSent(kind, static_cast<int64_t>(size), buffer)};
  };
  if (reduced != 0) {
    if (lost != 0 || (gained != 0 && gained != reduced))
      return std::nullopt;
    return getEdge(gained == 0 ? CollectiveKind::AllReduce
                               : CollectiveKind::ReduceScatter,
                   reduced);
  }
  if (lost == 0)
    return Edge{CollectiveKind::LocalSlice, 0};
  if (gained == 0)
    return getEdge(CollectiveKind::AllGather, lost);
  if (gained == lost)
    return getEdge(CollectiveKind::AllToAll, lost);
  return std::nullopt;
}

/// Proposes layouts that one collective may reach; `findEdge` decides.
class ReshardGraph::Successors {
public:
  Successors(ReshardGraph &graph, Node node, double maxElements,
             const Visitor &visit)
      : graph(graph), dims(graph.dims), lists(graph.lists),
        maxElements(maxElements), visit(visit),
        pending(graph.summaries[node].pending) {
    std::ranges::copy(graph.getState(node).lists, current.begin());
    next = current;
    for (size_t dim = 0; dim < dims.size(); ++dim)
      splitting |= lists[current[dim]].axes;
  }

  void proposeAll();

private:
  void propose(AxisSet stillPending);
  void proposeSplits(size_t dim);
  void proposeMoves(size_t dim);
  void proposePermute();
  bool fillUp(size_t dim, AxisSet used);

  ReshardGraph &graph;
  std::span<const Dim> dims;
  const std::pmr::vector<List> &lists;
  double maxElements;
  const Visitor &visit;
  /// Each dimension has an axis of its own in the start or in the goal.
  std::array<ListId, std::numeric_limits<AxisSet>::digits> current = {}, next;
  AxisSet pending, splitting = 0;
};

void ReshardGraph::Successors::propose(AxisSet stillPending) {
  State target{std::span(next).first(dims.size()), stillPending};
  if (graph.countElements(target) > maxElements)
    return;
  if (std::optional<Edge> edge = graph.findEdge(
          {std::span(current).first(dims.size()), pending}, target))
    visit(graph.getNode(target), *edge);
}

/// By a slice, or by a reduce-scatter if the axis is pending.
void ReshardGraph::Successors::proposeSplits(size_t dim) {
  auto splitBy = [&](uint32_t axis, AxisSet &stillPending) {
    stillPending &= ~getBit(axis);
    if (graph.axes[axis].conflicts & (splitting | stillPending))
      return false;
    next[dim] = graph.append(dims[dim], next[dim], axis);
    propose(stillPending);
    return true;
  };
  for (uint32_t axis = 0; axis < graph.numLooseInGoal; ++axis) {
    AxisSet stillPending = pending;
    splitBy(axis, stillPending);
    next[dim] = current[dim];
  }

  // Padding may forbid one axis at a time, yet allow several at once.
  ListId goal = dims[dim].goal;
  AxisSet stillPending = pending;
  while (lists[next[dim]].leadsToGoal && next[dim] != goal) {
    ListId wanted = graph.getPrefix(goal, lists[next[dim]].length + 1);
    if (!splitBy(lists[wanted].lastAxis, stillPending))
      break;
  }
  next[dim] = current[dim];
}

/// By an all-gather, or by an all-to-all to another dimension.
void ReshardGraph::Successors::proposeMoves(size_t dim) {
  for (uint32_t kept = 0; kept < lists[current[dim]].length; ++kept) {
    next[dim] = graph.getPrefix(current[dim], kept);
    propose(pending);
    for (size_t other = 0; other < dims.size(); ++other) {
      if (other == dim || dims[other].goal == dims[other].root)
        continue;
      next[other] = graph.appendSuffix(dims[other], current[other], next[dim],
                                       current[dim]);
      propose(pending);
      next[other] = current[other];
    }
  }
  next[dim] = current[dim];
}

/// Adds loose axes to `dim` and those after it until each has as many blocks
/// as now.
bool ReshardGraph::Successors::fillUp(size_t dim, AxisSet used) {
  if (dim == dims.size())
    return true;
  ListId list = next[dim];
  if (lists[current[dim]].numBlocks == lists[list].numBlocks)
    return fillUp(dim + 1, used);
  int64_t missing = lists[current[dim]].numBlocks / lists[list].numBlocks;
  for (uint32_t axis = 0; axis < graph.numLoose; ++axis) {
    if ((graph.axes[axis].conflicts & used) ||
        missing % graph.axes[axis].ref.size != 0)
      continue;
    next[dim] = graph.append(dims[dim], list, axis);
    if (fillUp(dim, used | getBit(axis)))
      return true;
  }
  next[dim] = list;
  return false;
}

/// The layout with the same blocks that begins most like the goal.
void ReshardGraph::Successors::proposePermute() {
  AxisSet used = pending;
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    ListId &list = next[dim] = dims[dim].goal;
    for (ListId prefix = list; prefix != dims[dim].root;
         prefix = lists[prefix].parent)
      if ((graph.axes[lists[prefix].lastAxis].conflicts & pending) ||
          lists[current[dim]].numBlocks % lists[prefix].numBlocks != 0)
        list = lists[prefix].parent;
    used |= lists[list].axes;
  }
  if (fillUp(0, used))
    propose(pending);
}

void ReshardGraph::Successors::proposeAll() {
  std::ranges::transform(dims, next.begin(), &Dim::goal);
  propose(/*stillPending=*/0);
  std::copy_n(current.begin(), dims.size(), next.begin());
  if (pending != 0)
    propose(/*stillPending=*/0);
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    proposeSplits(dim);
    proposeMoves(dim);
  }
  proposePermute();
}

void ReshardGraph::forEachSuccessor(Node node, double maxElements,
                                    const Visitor &visit) {
  Successors(*this, node, maxElements, visit).proposeAll();
}
