//===- World.h - Where the devices of a run meet ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The world matches calls across threads, and holds the run's first failure. It
// knows which devices are blocked and on whom, so it sees a deadlock as soon as
// the last running device blocks or returns.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_THREADS_WORLD_H
#define MESHWRIGHT_LIB_RUNTIME_THREADS_WORLD_H

#include "Runtime/Device.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

namespace meshwright::runtime {

/// The state that the ranks of one communicator share.
struct Team {
  /// How many communicators each member had made before this one.
  size_t index = 0;
  /// Device ids by rank.
  std::vector<int64_t> members;
  /// The calls that wait in the current collective, by rank.
  std::map<int, const Call *> arrivals;
  /// The ends of messages that wait for the other end, by sending and receiving
  /// rank. Each queue holds only sends or only receives.
  std::map<std::pair<int, int>, std::deque<const Call *>> messages;
};

/// All methods are thread-safe. Those that block return false or null if the
/// run has failed, and by then no other thread uses the caller's buffers.
class World {
public:
  World(int64_t numDevices, const LaunchOptions &options);

  int64_t getNumDevices() const { return std::ssize(seats); }

  /// Blocks until every device has made the same request, as `ncclCommSplit`
  /// does, and returns the team of `members`.
  Team *split(int64_t device, const SplitRequest &request,
              std::vector<int64_t> members);

  /// Offers `calls` to their partners together, and blocks until all complete.
  bool execute(int64_t device, std::span<const Call> calls);

  /// As the methods of `Device`.
  void post(int64_t source, int64_t target, Message message);
  std::optional<Message> receive(int64_t device, int64_t source,
                                 const std::string &activity);

  /// Records that `device` will make no more calls.
  void finish(int64_t device);

  /// Ends the run, unless an earlier failure has.
  void fail(std::string message);
  bool hasFailed() const { return failed; }

  /// Blocks until every device has finished, and returns the first failure.
  Status join();

private:
  using Lock = std::unique_lock<std::mutex>;
  /// Calls that are ready for `transfer`.
  using Match = std::vector<const Call *>;

  /// What the world knows of one device.
  struct Seat {
    enum class State : uint8_t { Running, Blocked, Finished };
    State state = State::Running;
    /// The calls in `execute` that have no partner yet.
    std::vector<const Call *> unmatched;
    /// The number of its calls whose data some thread is moving.
    size_t numInTransfer = 0;
    /// The request in `split`, until all devices have made it.
    const SplitRequest *request = nullptr;
    /// Messages from the hosts of other devices, by sender.
    std::map<int64_t, std::deque<Message>> inbox;
    /// The arguments of `receive`, until there is a message.
    std::optional<int64_t> sender;
    std::string activity;
    std::condition_variable wakeUp;

    bool hasPartners() const {
      return unmatched.empty() && !request && !sender;
    }
    bool isSatisfied() const { return hasPartners() && numInTransfer == 0; }
  };

  // These expect `mutex` to be held.
  Match offer(const Call &call);
  bool checkAgreement(const Match &match);
  bool block(Seat &seat, Lock &lock);
  void resumeIfSatisfied(Seat &seat);
  void stopRunning(Seat &seat, Seat::State state);
  void failLocked(std::string message);
  std::string describeDevices() const;

  const LaunchOptions &options;
  std::mutex mutex;
  std::vector<Seat> seats;
  int64_t numRunning;
  int64_t numFinished = 0;

  /// By index and first member.
  std::map<std::pair<size_t, int64_t>, Team> teams;
  size_t numSplits = 0;
  std::vector<int64_t> splitArrivals;

  std::atomic<bool> failed = false;
  Error failure;
  std::condition_variable wakeLauncher;
};

/// Moves the data of one collective, given every rank's call in rank order, or
/// of one message, given its send and then its receive. The calls must agree.
void transfer(std::span<const Call *const> calls);

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_THREADS_WORLD_H
