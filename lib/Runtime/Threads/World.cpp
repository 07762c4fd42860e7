//===- World.cpp - Where the devices of a run meet ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Threads/World.h"
#include "Runtime/Activities.h"

#include <algorithm>
#include <set>
#include <utility>

using namespace meshwright;
using namespace meshwright::runtime;

static Team &getTeam(const Call &call) {
  return *static_cast<Team *>(call.comm->native);
}

static int64_t getDevice(const Call &call) {
  return getTeam(call).members[call.comm->rank];
}

/// Keeps `now() + duration` from overflowing.
static std::chrono::milliseconds clampWait(std::chrono::milliseconds duration) {
  return std::min<std::chrono::milliseconds>(duration, std::chrono::years(1));
}

//===----------------------------------------------------------------------===//
// Diagnostics
//===----------------------------------------------------------------------===//

static std::string describeMismatch(int64_t lhs, const std::string &lhsCall,
                                    int64_t rhs, const std::string &rhsCall) {
  return "devices make calls that do not match\n  device " +
         std::to_string(lhs) + ": " + lhsCall + "\n  device " +
         std::to_string(rhs) + ": " + rhsCall;
}

/// Adds the devices that have yet to answer `call`.
static void addAwaited(const Call &call, std::set<int64_t> &awaited) {
  const Team &team = getTeam(call);
  for (int rank = 0; rank < call.comm->size; ++rank)
    if (call.isPointToPoint() ? rank == call.peer
                              : !team.arrivals.contains(rank))
      awaited.insert(team.members[rank]);
}

std::string World::describeDevices() const {
  Activities activities("device");
  for (int64_t device = 0; device < getNumDevices(); ++device) {
    const Seat &seat = seats[device];
    if (seat.request)
      activities.add(device, "in " + seat.request->describe());
    else if (seat.sender)
      activities.add(device, seat.activity).insert(*seat.sender);
    else if (seat.unmatched.empty())
      activities.add(device, seat.state == Seat::State::Finished
                                 ? "returned"
                                 : "still computing");
    for (const Call *call : seat.unmatched) {
      std::string activity = "in " + call->describe() + " on communicator " +
                             std::to_string(getTeam(*call).index);
      addAwaited(*call, activities.add(device, activity));
    }
  }
  return activities.format();
}

//===----------------------------------------------------------------------===//
// Blocking and failing
//===----------------------------------------------------------------------===//

World::World(int64_t numDevices, const LaunchOptions &options)
    : options(options), seats(numDevices), numRunning(numDevices) {}

void World::failLocked(std::string message) {
  if (failed)
    return;
  failure = {std::move(message)};
  failed = true;
  for (Seat &seat : seats)
    seat.wakeUp.notify_one();
  wakeLauncher.notify_one();
}

void World::fail(std::string message) {
  Lock lock(mutex);
  failLocked(std::move(message));
}

void World::stopRunning(Seat &seat, Seat::State state) {
  seat.state = state;
  // Only a running device can unblock another.
  if (--numRunning == 0 && numFinished < getNumDevices() && !failed)
    failLocked("deadlock: no device can proceed" + describeDevices());
}

void World::resumeIfSatisfied(Seat &seat) {
  // The device counts as running from now, although its thread wakes later.
  if (seat.state == Seat::State::Blocked && seat.isSatisfied()) {
    seat.state = Seat::State::Running;
    ++numRunning;
  }
  if (seat.state == Seat::State::Running || failed)
    seat.wakeUp.notify_one();
}

bool World::block(Seat &seat, Lock &lock) {
  if (!seat.isSatisfied())
    stopRunning(seat, Seat::State::Blocked);
  auto hasPartners = [&] { return failed || seat.hasPartners(); };
  if (!seat.wakeUp.wait_for(lock, clampWait(options.timeout), hasPartners))
    failLocked("timed out after " + std::to_string(options.timeout.count()) +
               " ms" + describeDevices());
  // Even after a failure, the buffers must outlive a transfer that has begun.
  seat.wakeUp.wait(lock, [&] { return seat.numInTransfer == 0; });
  return !failed;
}

void World::finish(int64_t device) {
  Lock lock(mutex);
  ++numFinished;
  stopRunning(seats[device], Seat::State::Finished);
  if (numFinished == getNumDevices())
    wakeLauncher.notify_one();
}

Status World::join() {
  Lock lock(mutex);
  auto allFinished = [&] { return numFinished == getNumDevices(); };
  wakeLauncher.wait(lock, [&] { return failed || allFinished(); });
  if (!failed)
    return ok();
  if (options.onUnresponsive &&
      !wakeLauncher.wait_for(lock, clampWait(options.gracePeriod),
                             allFinished)) {
    lock.unlock();
    options.onUnresponsive(failure);
    lock.lock();
  }
  wakeLauncher.wait(lock, allFinished);
  return failure;
}

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

Team *World::split(int64_t device, const SplitRequest &request,
                   std::vector<int64_t> members) {
  Lock lock(mutex);
  if (failed)
    return nullptr;
  if (!splitArrivals.empty()) {
    int64_t first = splitArrivals.front();
    if (const SplitRequest &expected = *seats[first].request;
        request != expected) {
      failLocked(describeMismatch(first, expected.describe(), device,
                                  request.describe()));
      return nullptr;
    }
  }

  Team &team = teams[{numSplits, members.front()}];
  team.index = numSplits;
  team.members = std::move(members);
  seats[device].request = &request;
  splitArrivals.push_back(device);
  if (splitArrivals.size() == seats.size()) {
    ++numSplits;
    splitArrivals.clear();
    for (Seat &seat : seats) {
      seat.request = nullptr;
      resumeIfSatisfied(seat);
    }
  }
  return block(seats[device], lock) ? &team : nullptr;
}

/// Returns the match that `call` completes, or else leaves it waiting.
World::Match World::offer(const Call &call) {
  Team &team = getTeam(call);
  int rank = call.comm->rank;
  if (call.isPointToPoint()) {
    bool isSend = call.kind == CallKind::Send;
    std::deque<const Call *> &queue =
        team.messages[isSend ? std::pair(rank, call.peer)
                             : std::pair(call.peer, rank)];
    if (queue.empty() || queue.front()->kind == call.kind) {
      queue.push_back(&call);
      return {};
    }
    const Call *partner = queue.front();
    queue.pop_front();
    return isSend ? Match{&call, partner} : Match{partner, &call};
  }

  team.arrivals[rank] = &call;
  if (team.arrivals.size() < team.members.size())
    return {};
  Match match;
  for (const auto &arrival : std::exchange(team.arrivals, {}))
    match.push_back(arrival.second);
  return match;
}

bool World::checkAgreement(const Match &match) {
  const Call &first = *match.front();
  auto odd = std::ranges::find_if(
      match, [&](const Call *call) { return !first.agreesWith(*call); });
  if (odd == match.end())
    return true;
  failLocked(describeMismatch(getDevice(first), first.describe(),
                              getDevice(**odd), (*odd)->describe()));
  return false;
}

bool World::execute(int64_t device, std::span<const Call> calls) {
  Lock lock(mutex);
  if (failed)
    return false;
  Seat &seat = seats[device];
  std::vector<Match> matches;
  for (const Call &call : calls) {
    seat.unmatched.push_back(&call);
    Match match = offer(call);
    if (match.empty())
      continue;
    if (!checkAgreement(match))
      break;
    for (const Call *member : match) {
      Seat &other = seats[getDevice(*member)];
      std::erase(other.unmatched, member);
      ++other.numInTransfer;
    }
    matches.push_back(std::move(match));
  }

  // The device that completes a match moves its data, while other teams go on.
  lock.unlock();
  for (const Match &match : matches)
    transfer(match);
  lock.lock();

  for (const Match &match : matches) {
    for (const Call *member : match) {
      Seat &other = seats[getDevice(*member)];
      --other.numInTransfer;
      resumeIfSatisfied(other);
    }
  }
  return block(seat, lock);
}

void World::post(int64_t source, int64_t target, Message message) {
  Lock lock(mutex);
  Seat &seat = seats[target];
  seat.inbox[source].push_back(std::move(message));
  if (seat.sender == source) {
    seat.sender.reset();
    resumeIfSatisfied(seat);
  }
}

std::optional<Message> World::receive(int64_t device, int64_t source,
                                      const std::string &activity) {
  Lock lock(mutex);
  Seat &seat = seats[device];
  std::deque<Message> &queue = seat.inbox[source];
  if (queue.empty() && !failed) {
    seat.sender = source;
    seat.activity = activity;
    block(seat, lock);
  }
  if (failed)
    return std::nullopt;
  Message message = std::move(queue.front());
  queue.pop_front();
  return message;
}
