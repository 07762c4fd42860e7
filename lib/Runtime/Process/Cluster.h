//===- Cluster.h - The processes of a run -----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_PROCESS_CLUSTER_H
#define MESHWRIGHT_LIB_RUNTIME_PROCESS_CLUSTER_H

// Every rank keeps a socket to rank 0, and a thread that serves it. That thread
// also watches the deadline, so it ends a rank that is blocked inside MPI, NCCL
// or the CUDA driver, none of which has a timeout. On any failure rank 0 asks
// what each rank is doing, reports that, and tells all to exit.
//
//===----------------------------------------------------------------------===//

#include "Runtime/Device.h"
#include "Runtime/Process/Placement.h"
#include "Runtime/Process/Socket.h"
#include "Runtime/Process/StopSignals.h"

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

namespace meshwright::runtime {

/// What a process means to run.
struct Job {
  int64_t numDevices = 1;
  /// Where the program declares its mesh, and its first collective, if any.
  std::string meshSite, firstSite;
  /// Must be equal on all ranks: the program, and the options that matter.
  std::string identity;
  /// Removes unfinished output if the run fails. It runs on another thread, on
  /// rank 0 first, and the process does not wait long for it.
  std::function<void()> cleanUp = {};
};

/// No method returns from a failure: the process exits with status 1.
class Cluster {
public:
  Cluster(Placement placement, Job job, std::chrono::milliseconds timeout);
  ~Cluster();

  const Placement &getPlacement() const { return placement; }

  /// Whether the placement says where to find rank 0.
  bool knowsAddress() const;
  /// Waits for all ranks, and checks that they fit the job and each other.
  void join();
  /// The same where rank 0 must be found by another way: `share` replaces its
  /// argument by that of rank 0. It also brings a secret, which admits a rank.
  void join(const std::function<void(Message &)> &share);
  /// Waits until all ranks have ended well.
  void leave();

  /// As the methods of `Device`.
  void post(int64_t target, Message message);
  Message receive(int64_t source, const std::string &activity);

  /// Starts the deadline. `activity` is as in "in ncclAllReduce(...)".
  void beginWait(std::string activity);
  /// Stops it. `site`, if not null, is how far the program has got.
  void endWait(const char *site = nullptr);

  /// The report lists this rank as failed, unless it `keepsActivity`.
  [[noreturn]] void fail(const std::string &message,
                         bool keepsActivity = false);
  /// Runs `action` on another thread before a failure ends the process, which
  /// does not wait long for it.
  void onFailure(std::function<void()> action);
  /// Runs `action`, which must not block, and never beside that of `onFailure`.
  /// Once the run is failing, never returns.
  void runUnlessFailing(const std::function<void()> &action);

private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  enum class Kind : uint8_t;
  enum class Phase : uint8_t { Joining, Running, Failing, Left };

  /// On rank 0 there is one for each other rank; elsewhere, one for rank 0.
  struct Peer {
    Peer(Descriptor socket, int rank)
        : channel(std::move(socket)), rank(rank) {}

    Channel channel;
    /// Negative until the peer has introduced itself.
    int rank;
    std::string identity;
    /// Its answer to the question of what it is doing.
    std::optional<std::string> activity;
    bool isDone = false;
  };

  bool isHub() const { return placement.rank == 0; }
  std::string getName() const;
  std::string describeStart() const;
  std::string getGreeting() const;
  void listen(const Address &address);
  void meet(const std::vector<Address> &addresses);

  // These expect `mutex` to be held.
  void send(Peer &peer, Kind kind, Message payload = {}, int rank = 0);
  void sendToAll(Kind kind, const Message &payload = {});
  void block(Lock &lock, const std::function<bool()> &isReady);
  void serve();
  void servePeer(Peer &peer);
  void handle(Peer &peer, Channel::Frame frame);
  void admit(Peer &peer, int rank, const std::string &greeting);
  void startIfComplete();
  void checkDeadlines();
  std::string describeSelf() const;
  void beginFailure(const std::string &message);
  [[noreturn]] void concludeFailure();
  [[noreturn]] void exitAfterFailure();

  Placement placement;
  Job job;
  std::chrono::milliseconds timeout;

  std::mutex mutex;
  std::condition_variable changed;
  Phase phase = Phase::Joining;
  Descriptor listener;
  std::list<Peer> peers;
  std::map<int, Peer *> peersByRank;
  int64_t numRefused = 0;
  std::map<int64_t, std::deque<Message>> inbox;

  /// Empty while the rank computes.
  std::string activity;
  const char *lastSite = nullptr;
  /// The end of the current wait; while failing, of the wait for answers.
  std::optional<Clock::time_point> deadline;
  std::string cause;
  std::function<void()> failureAction;

  /// Interrupts the server's `poll`.
  Descriptor wakeUp;
  StopSignals signals;
  std::thread server;
};

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_PROCESS_CLUSTER_H
