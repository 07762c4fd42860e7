//===- Schedule.cpp - When collectives run --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A list scheduler. A cursor goes through the block once and runs the fixed ops
// in order, on the simulator's streams. A collective whose input can be had
// joins a queue, and leaves it with others in a launch: before a heavy op, if
// they fill a bucket or would be late after it; otherwise when an op or the
// memory needs it.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Comm/Schedule/Schedule.h"
#include "Analysis/OpCosts.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <set>

using namespace mlir;
using namespace mlir::mw;

/// A launch that is late already still takes along what adds no more than this
/// many times its latency.
constexpr double latenciesToSpare = 2;
/// A launch counts as done only once this share of its time has passed again,
/// so that a slower network does not stall the device.
constexpr double waitingMargin = 0.5;
/// Bounds the time to fill a bucket. A further launch is lost among so many.
constexpr size_t maxLaunchSize = 128;

namespace {
class Scheduler {
public:
  Scheduler(const BlockGraph &graph, Streams streams, double bucketBytes,
            double overlapBytes);
  Schedule run() &&;

private:
  struct State {
    /// The producers that are not available.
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
  struct Started {
    SmallVector<unsigned> members;
    /// Of the first member in `streams`, and `numHeavyRun` at the start.
    unsigned number, numHeavyRun;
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
  void startAhead(const Queue &queue, double secondsToNextChance);
  void waitForOldest();
  void waitForFinished();
  void keepWithinMemory();
  void setHeld(unsigned index, bool isHeld);

  SmallVector<Traffic> getTraffic(ArrayRef<unsigned> members) const {
    return llvm::map_to_vector(
        members, [&](unsigned index) { return *nodes[index].traffic; });
  }
  /// How long a launch that starts now may take, if node `index` is in it.
  double getSlack(unsigned index) const {
    const BlockNode &node = nodes[index];
    return node.dueSeconds - computedSeconds -
           streams.getBacklog(node.traffic->axes);
  }
  double getLatency(unsigned index) const {
    Traffic empty = *nodes[index].traffic;
    empty.bufferBytes = 0;
    return streams.getSeconds(empty);
  }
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
  Streams streams;
  double bucketBytes, overlapBytes;

  std::vector<State> states;
  unsigned cursor = 0, numHeavyRun = 0;
  /// Of the nodes before the cursor.
  double computedSeconds = 0;
  /// Nothing heavy needs those in the background, which are mostly gradients.
  /// They are launched apart, since a wait is for a whole launch.
  Queue foreground, background;
  /// Collectives that were in a queue with the cursor past them, latest last.
  SmallVector<unsigned> overdue;
  std::vector<Started> launched;
  unsigned numWaited = 0;
  /// The buffers of the collectives that are away from their own places.
  double heldBytes = 0;
  /// Those of them that are ahead of the cursor.
  double earlyBytes = 0;
  Schedule schedule;
};
} // namespace

Scheduler::Scheduler(const BlockGraph &graph, Streams streams,
                     double bucketBytes, double overlapBytes)
    : nodes(graph.nodes), numHeavy(graph.numHeavy), streams(std::move(streams)),
      bucketBytes(bucketBytes), overlapBytes(overlapBytes),
      states(nodes.size()) {
  // `run` takes the last one away.
  for (auto [node, state] : llvm::zip_equal(nodes, states))
    state.numMissing = node.producers.size() + 1;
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
    if (ArrayRef<unsigned> &rest = stack.back().second; !rest.empty()) {
      push(rest.consume_front());
      continue;
    }
    unsigned index = stack.pop_back_val().first;
    schedule.steps.push_back({Schedule::Step::Run, index});
    if (nodes[index].seconds > 0)
      streams.compute(nodes[index].seconds);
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

/// Takes from the front of `queue` as much as the limits allow, and as does not
/// make its first member late. If the device is about to block on `awaited`,
/// that comes first.
Scheduler::Bucket Scheduler::fillBucket(const Queue &queue,
                                        std::optional<unsigned> awaited) {
  unsigned first = awaited.value_or(queue.begin()->second);
  double timeLimit = std::max(awaited ? 0 : getSlack(first),
                              streams.getSeconds(*nodes[first].traffic) +
                                  latenciesToSpare * getLatency(first));
  Bucket bucket;
  SmallVector<Traffic> traffic;
  // Starting early may take half the memory, so that some is always left for
  // completing late. Of that half, one bucket fills while another is sent.
  double spare = overlapBytes / 2 - earlyBytes, added = 0, size = 0;
  double capacity = &queue == &background
                        ? std::min(bucketBytes, overlapBytes / 4)
                        : bucketBytes;
  unsigned roomEnd = cursor;
  auto tryAdding = [&](unsigned index) {
    auto [sent, received] = getBufferBytes(index);
    size += std::max(sent, received);
    traffic.push_back(*nodes[index].traffic);
    if (index != first &&
        (size > capacity || bucket.members.size() == maxLaunchSize ||
         (nodes[index].deadline > nodes[first].deadline &&
          streams.getSeconds(traffic) > timeLimit))) {
      bucket.isFull = true;
      return false;
    }
    for (; roomEnd < index; ++roomEnd)
      spare = std::min(spare, nodes[roomEnd].room - heldBytes);
    if (index != awaited && !states[index].isHeld &&
        (added += sent + received) > spare)
      return false;
    bucket.members.push_back(index);
    bucket.isFull = size >= capacity;
    return true;
  };
  if (tryAdding(first))
    for (unsigned index : llvm::make_second_range(queue))
      if (index != first && !tryAdding(index))
        break;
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
    if (auto [sent, received] = getBufferBytes(index); index >= cursor)
      earlyBytes += sent + received;
    launch.collectives.push_back(nodes[index].op);
  }
  schedule.steps.push_back(
      {Schedule::Step::Start, static_cast<unsigned>(launched.size())});
  launched.push_back({llvm::to_vector(members),
                      streams.start(getTraffic(members)), numHeavyRun});
}

void Scheduler::startNow(unsigned index) {
  start(fillBucket(getQueue(index), index).members);
}

/// Starts what the heavy op at the cursor should hide. A bucket that is not
/// full goes only if waiting would cost more than a further launch does.
void Scheduler::startAhead(const Queue &queue, double secondsToNextChance) {
  while (!queue.empty()) {
    Bucket bucket = fillBucket(queue, std::nullopt);
    if (bucket.members.empty())
      return;
    auto [deadline, first] = *queue.begin();
    double latency = getLatency(first);
    double lateness = streams.getSeconds(getTraffic(bucket.members)) - latency -
                      (getSlack(first) - secondsToNextChance);
    if (!bucket.isFull && deadline > numHeavyRun + 1 &&
        std::min(lateness, secondsToNextChance) <= latency)
      return;
    start(bucket.members);
  }
}

/// One stream completes launches in order, so nothing is lost by waiting so.
void Scheduler::waitForOldest() {
  assert(isWaiting() && "nothing is in flight");
  const Started &oldest = launched[numWaited];
  schedule.launches[numWaited].isOverlapped = numHeavyRun > oldest.numHeavyRun;
  schedule.steps.push_back({Schedule::Step::Wait, numWaited++});
  for (auto [offset, index] : llvm::enumerate(oldest.members)) {
    streams.wait(oldest.number + offset);
    setHeld(index, index >= cursor);
    makeAvailable(index);
  }
}

/// That costs no time, and frees memory or lets the next collective start.
void Scheduler::waitForFinished() {
  unsigned end = numWaited;
  for (unsigned launch : llvm::seq<unsigned>(numWaited, launched.size())) {
    const auto &[members, number, numHeavyAtStart] = launched[launch];
    double begin = streams.getInterval(number).start;
    double done = streams.getInterval(number + members.size() - 1).end;
    if (done + waitingMargin * (done - begin) > streams.getTime())
      break;
    if (llvm::any_of(members, [&](unsigned index) {
          return index < cursor || nodes[index].feedsCollective;
        }))
      end = launch + 1;
  }
  while (numWaited < end)
    waitForOldest();
}

void Scheduler::keepWithinMemory() {
  while (heldBytes > std::clamp(nodes[cursor].room, 0.0, overlapBytes) &&
         (isWaiting() || !overdue.empty())) {
    if (isWaiting())
      waitForOldest();
    else if (unsigned latest = overdue.pop_back_val(); !states[latest].isPlaced)
      startNow(latest);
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
      auto later = nodes.drop_front(index + 1).drop_back();
      const BlockNode *next = llvm::find_if(later, [](const BlockNode &other) {
        return other.kind == BlockNode::Heavy;
      });
      waitForFinished();
      startAhead(foreground, next->dueSeconds - computedSeconds);
      startAhead(background, next->dueSeconds - computedSeconds);
      ++numHeavyRun;
    }
    placeWithGlue(index);
    makeAvailable(index);
  }

  if (node.kind == BlockNode::Collective && state.numMissing == 0) {
    if (auto [sent, received] = getBufferBytes(index); state.isPlaced)
      earlyBytes -= sent + received;
    setHeld(index, !state.isAvailable);
    overdue.push_back(index);
  }
  // An empty tensor becomes an allocation, so it goes wherever its user does.
  if (node.kind == BlockNode::Glue && state.isAvailable &&
      (!isa<tensor::EmptyOp>(node.op) || node.users.empty()))
    placeWithGlue(index);
  ++cursor;
  computedSeconds += node.seconds;
  keepWithinMemory();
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

Schedule mw::findSchedule(const BlockGraph &graph, Streams streams,
                          double bucketBytes, double overlapBytes) {
  return Scheduler(graph, std::move(streams), bucketBytes, overlapBytes).run();
}
