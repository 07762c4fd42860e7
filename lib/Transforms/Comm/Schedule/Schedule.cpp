//===- Schedule.cpp - When collectives run --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A list scheduler. A cursor goes through the block once and runs the fixed ops
// in order. A collective whose input can be had joins a queue, and leaves it
// with others in a launch: before a heavy op, if they fill a bucket or that is
// their last chance to overlap; otherwise when an op or the memory needs it.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Comm/Schedule/Schedule.h"
#include "Analysis/OpCosts.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <set>

using namespace mlir;
using namespace mlir::mw;

/// Up to this size a launch costs its latency, whatever else joins it.
constexpr double latencyBoundBytes = 1 << 20;
/// Bounds the time to fill a bucket. A further launch is lost among so many.
constexpr size_t maxLaunchSize = 128;

namespace {
class Scheduler {
public:
  Scheduler(const BlockGraph &graph, double bucketBytes, double overlapBytes);
  Schedule run() &&;

private:
  struct State {
    /// The producers that are not available, and one more while it is pinned.
    unsigned numMissing = 0;
    /// Its result exists, or for glue could be made without a wait.
    bool isAvailable = false;
    /// It has been run or started.
    bool isPlaced = false;
    /// Its buffers count in `heldBytes`.
    bool isHeld = false;
  };
  /// Collectives that could start, by deadline and then by node.
  using Queue = std::set<std::pair<unsigned, unsigned>>;
  struct Bucket {
    SmallVector<unsigned> members;
    bool isFull = false;
  };

  void advance();
  void satisfy(unsigned first);
  void makeAvailable(unsigned index);
  void placeWithGlue(unsigned root);
  void placeProducers(unsigned index);
  void complete(unsigned root);

  Bucket fillBucket(const Queue &queue, std::optional<unsigned> awaited);
  void start(ArrayRef<unsigned> members);
  void startNow(unsigned index);
  void startAhead(const Queue &queue);
  void waitForOldest();
  void setHeld(unsigned index, bool isHeld);

  bool isWaiting() const { return numWaited < launched.size(); }
  Queue &getQueue(unsigned index) {
    return nodes[index].deadline == numHeavy ? background : foreground;
  }
  std::pair<double, double> getBufferBytes(unsigned index) const {
    Operation *op = nodes[index].op;
    return {getTensorBytes(op->getOperand(0).getType()),
            getTensorBytes(op->getResult(0).getType())};
  }

  ArrayRef<BlockNode> nodes;
  unsigned numHeavy;
  double bucketBytes, overlapBytes;

  std::vector<State> states;
  unsigned cursor = 0, numHeavyRun = 0;
  /// Nothing heavy needs those in the background, which are mostly gradients.
  /// They are launched apart, since a wait is for a whole launch.
  Queue foreground, background;
  /// Collectives that were in a queue with the cursor past them, latest last.
  SmallVector<unsigned> overdue;
  /// The members of each launch, and `numHeavyRun` at its start.
  std::vector<std::pair<SmallVector<unsigned>, unsigned>> launched;
  unsigned numWaited = 0;
  /// The buffers of the collectives that are away from their own places.
  double heldBytes = 0;
  Schedule schedule;
};
} // namespace

Scheduler::Scheduler(const BlockGraph &graph, double bucketBytes,
                     double overlapBytes)
    : nodes(graph.nodes), numHeavy(graph.numHeavy), bucketBytes(bucketBytes),
      overlapBytes(overlapBytes), states(nodes.size()) {
  for (auto [node, state] : llvm::zip_equal(nodes, states))
    state.numMissing = node.producers.size() + node.isPinned + 1;
}

//===----------------------------------------------------------------------===//
// Dependences
//===----------------------------------------------------------------------===//

/// Notes that one thing which the node `first` lacked has come.
void Scheduler::satisfy(unsigned first) {
  SmallVector<unsigned> worklist = {first};
  while (!worklist.empty()) {
    unsigned index = worklist.pop_back_val();
    const BlockNode &node = nodes[index];
    if (node.isFixed() || --states[index].numMissing > 0)
      continue;
    if (node.kind == BlockNode::Glue) {
      states[index].isAvailable = true;
      if (index < cursor)
        placeWithGlue(index);
      llvm::append_range(worklist, node.users);
      continue;
    }
    getQueue(index).emplace(node.deadline, index);
    if (index < cursor) {
      setHeld(index, true);
      overdue.push_back(index);
    }
  }
}

void Scheduler::makeAvailable(unsigned index) {
  states[index].isAvailable = true;
  for (unsigned user : nodes[index].users)
    satisfy(user);
}

/// Runs `root` after the glue that it still needs, all of which is available.
void Scheduler::placeWithGlue(unsigned root) {
  SmallVector<std::pair<unsigned, ArrayRef<unsigned>>> stack;
  auto push = [&](unsigned index) {
    if (!std::exchange(states[index].isPlaced, true))
      stack.emplace_back(index, nodes[index].producers);
  };
  push(root);
  while (!stack.empty()) {
    if (ArrayRef<unsigned> &rest = stack.back().second; !rest.empty())
      push(rest.consume_front());
    else
      schedule.steps.push_back(
          {Schedule::Step::Run, stack.pop_back_val().first});
  }
}

void Scheduler::placeProducers(unsigned index) {
  for (unsigned producer : nodes[index].producers)
    placeWithGlue(producer);
}

/// Starts and waits for whatever it takes to make `root` available.
void Scheduler::complete(unsigned root) {
  SmallVector<unsigned> stack = {root};
  while (!stack.empty()) {
    unsigned index = stack.back();
    const State &state = states[index];
    if (state.isAvailable)
      stack.pop_back();
    else if (state.numMissing > 0)
      llvm::append_range(stack, nodes[index].producers);
    else if (!state.isPlaced)
      startNow(index);
    else
      waitForOldest();
  }
}

//===----------------------------------------------------------------------===//
// Launches
//===----------------------------------------------------------------------===//

void Scheduler::setHeld(unsigned index, bool isHeld) {
  if (std::exchange(states[index].isHeld, isHeld) == isHeld)
    return;
  auto [sent, received] = getBufferBytes(index);
  heldBytes += isHeld ? sent + received : -(sent + received);
}

/// Takes from the front of `queue` as much as the limits allow. If the device
/// is about to block on `awaited`, that comes first, and is not kept waiting by
/// large collectives that could overlap later.
Scheduler::Bucket Scheduler::fillBucket(const Queue &queue,
                                        std::optional<unsigned> awaited) {
  Bucket bucket;
  double size = 0, held = heldBytes;
  if (awaited) {
    auto [sent, received] = getBufferBytes(*awaited);
    size = std::max(sent, received);
    bucket.members.push_back(*awaited);
  }
  for (auto [deadline, index] : queue) {
    if (index == awaited)
      continue;
    auto [sent, received] = getBufferBytes(index);
    size += std::max(sent, received);
    if (!bucket.members.empty() &&
        (size > bucketBytes || bucket.members.size() == maxLaunchSize)) {
      bucket.isFull = true;
      break;
    }
    if (awaited && size > latencyBoundBytes && &queue == &foreground &&
        deadline > numHeavyRun + 1)
      break;
    // Starting early may take half the memory, so that some is always left for
    // completing late.
    if (!states[index].isHeld && (held += sent + received) > overlapBytes / 2)
      break;
    bucket.members.push_back(index);
    bucket.isFull = size >= bucketBytes;
  }
  llvm::sort(bucket.members);
  return bucket;
}

void Scheduler::start(ArrayRef<unsigned> members) {
  Launch &launch = schedule.launches.emplace_back();
  for (unsigned index : members) {
    getQueue(index).erase({nodes[index].deadline, index});
    placeProducers(index);
    states[index].isPlaced = true;
    setHeld(index, true);
    launch.collectives.push_back(nodes[index].op);
  }
  schedule.steps.push_back(
      {Schedule::Step::Start, static_cast<unsigned>(launched.size())});
  launched.emplace_back(members, numHeavyRun);
}

void Scheduler::startNow(unsigned index) {
  start(fillBucket(getQueue(index), index).members);
}

/// Starts what the heavy op at the cursor should hide.
void Scheduler::startAhead(const Queue &queue) {
  while (!queue.empty()) {
    Bucket bucket = fillBucket(queue, std::nullopt);
    bool isLastChance = queue.begin()->first <= numHeavyRun + 1;
    if (bucket.members.empty() || !(bucket.isFull || isLastChance))
      return;
    start(bucket.members);
  }
}

/// One stream completes launches in order, so nothing is lost by waiting so.
void Scheduler::waitForOldest() {
  assert(isWaiting() && "nothing is in flight");
  const auto &[members, numHeavyAtStart] = launched[numWaited];
  schedule.launches[numWaited].isOverlapped = numHeavyRun > numHeavyAtStart;
  schedule.steps.push_back({Schedule::Step::Wait, numWaited++});
  for (unsigned index : members) {
    setHeld(index, index >= cursor);
    makeAvailable(index);
  }
}

//===----------------------------------------------------------------------===//
// The cursor
//===----------------------------------------------------------------------===//

void Scheduler::advance() {
  unsigned index = cursor;
  const BlockNode &node = nodes[index];
  const State &state = states[index];
  // The counts of a ragged exchange are too small to spend a heavy op on.
  if (node.isFixed() || isa<RaggedAllToAllOp>(node.op))
    for (unsigned producer : node.producers)
      complete(producer);
  if (node.isFixed()) {
    if (node.kind == BlockNode::Heavy) {
      startAhead(foreground);
      startAhead(background);
      ++numHeavyRun;
    }
    placeWithGlue(index);
    makeAvailable(index);
  } else if (node.isPinned) {
    satisfy(index);
  }

  if (node.kind == BlockNode::Collective && state.numMissing == 0) {
    setHeld(index, !state.isAvailable);
    overdue.push_back(index);
  }
  // An empty tensor becomes an allocation, so it goes wherever its user does.
  if (node.kind == BlockNode::Glue && state.isAvailable &&
      (!isa<tensor::EmptyOp>(node.op) || node.users.empty()))
    placeWithGlue(index);
  ++cursor;

  while (heldBytes > overlapBytes) {
    if (isWaiting())
      waitForOldest();
    else if (unsigned latest = overdue.pop_back_val(); !states[latest].isPlaced)
      startNow(latest);
  }
}

Schedule Scheduler::run() && {
  for (unsigned index : llvm::seq<unsigned>(nodes.size()))
    satisfy(index);
  unsigned terminator = nodes.size() - 1;
  while (cursor < terminator)
    advance();
  // Nothing stays in flight, even if it has no use.
  for (unsigned index : llvm::seq(terminator))
    complete(index);
  placeWithGlue(terminator);
  return std::move(schedule);
}

Schedule mw::findSchedule(const BlockGraph &graph, double bucketBytes,
                          double overlapBytes) {
  return Scheduler(graph, bucketBytes, overlapBytes).run();
}
