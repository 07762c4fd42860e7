//===- Cluster.cpp - The processes of a run -------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Process/Cluster.h"
#include "Runtime/Activities.h"
#include "Support/HostMemory.h"

#include <algorithm>
#include <cstring>
#include <future>
#include <poll.h>
#include <sys/eventfd.h>

using namespace meshwright;
using namespace meshwright::runtime;
using namespace std::chrono_literals;

enum class Cluster::Kind : uint8_t {
  /// To rank 0: the greeting, and then the identity.
  Hello,
  /// From rank 0: all are there.
  Welcome,
  /// From rank 0: the greeting is not that of its job.
  Refusal,
  Data,
  /// To rank 0: this rank is done. From it: all are.
  Goodbye,
  /// To rank 0: why the run must end.
  Failure,
  /// From rank 0, and the answer: what a rank is doing.
  Question,
  Answer,
  /// From rank 0: the report, after which the rank exits.
  Verdict,
};

/// How long rank 0 waits for answers. The others wait twice as long for it.
static constexpr auto answerTime = 3s;
/// For clean-up that may itself be stuck.
static constexpr auto exitTime = 2s;
/// What a connection may send before it is known to be a rank.
static constexpr uint64_t maxHelloSize = 1 << 16;

static Message fromText(std::string_view text) {
  return makeMessage(std::span(text));
}

static std::string toText(const Message &message) {
  return {reinterpret_cast<const char *>(message.data()), message.size()};
}

static std::string nameRank(int64_t rank) {
  return "rank " + std::to_string(rank);
}

/// Runs `action`, if there is one, but returns after `exitTime` at the latest.
static void runBriefly(const std::function<void()> &action) {
  if (!action)
    return;
  std::packaged_task<void()> task(action);
  std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  done.wait_for(exitTime);
}

Cluster::Cluster(Placement placement, Job job,
                 std::chrono::milliseconds timeout)
    : placement(std::move(placement)), job(std::move(job)),
      timeout(
          std::min<std::chrono::milliseconds>(timeout, std::chrono::years(1))),
      wakeUp(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  this->job.identity +=
      " among " + std::to_string(this->placement.size) + " processes";
  beginWait(describeStart());
  server = std::thread([this] { serve(); });
}

Cluster::~Cluster() {
  {
    Lock lock(mutex);
    phase = Phase::Left;
  }
  eventfd_write(wakeUp.get(), 1);
  server.join();
}

std::string Cluster::getName() const { return nameRank(placement.rank); }

std::string Cluster::describeStart() const {
  return "starting" +
         (job.firstSite.empty() ? "" : ", before " + job.firstSite);
}

/// Tells this job's ranks from anything else that may connect. Any process can
/// guess a port, so across hosts a job with no name is known by what it runs.
std::string Cluster::getGreeting() const {
  return "meshwright 2 " + placement.job +
         (placement.isLocal || placement.isNamed ? "" : " " + job.identity) +
         "\n";
}

//===----------------------------------------------------------------------===//
// The rank's own thread
//===----------------------------------------------------------------------===//

bool Cluster::knowsAddress() const {
  return placement.isLocal || !placement.host.empty();
}

void Cluster::listen(const Address &address) {
  if (Status status = reserveDescriptors(placement.size); !status)
    fail("rank 0 cannot keep a connection to each rank: " +
         status.getError().message);
  Result<Descriptor> socket = listenAt(address);
  if (!socket)
    fail("rank 0 cannot listen for the other ranks: " +
         socket.getError().message +
         (placement.isLocal ? "" : "; MESHWRIGHT_PORT selects the port"));
  Lock lock(mutex);
  listener = std::move(*socket);
  eventfd_write(wakeUp.get(), 1);
}

void Cluster::join() {
  if (!knowsAddress())
    fail(getName() + " cannot find rank 0: set MASTER_ADDR to its host");
  Result<std::vector<Address>> addresses =
      placement.isLocal ? std::vector{getLocalAddress(placement.job)}
                        : resolve(placement.host, placement.port);
  if (!addresses)
    fail(getName() + ": " + addresses.getError().message);
  // A host often resolves its own name to a loopback address.
  if (isHub() && placement.size > 1)
    listen(placement.isLocal || isLiteralHost(placement.host)
               ? addresses->front()
               : getAnyAddress(placement.port));
  meet(*addresses);
}

void Cluster::join(const std::function<void(Message &)> &share) {
  Message secret = fromText(isHub() ? makeSecret() : ""), addresses;
  share(secret);
  {
    Lock lock(mutex);
    placement.job = toText(secret);
    placement.isNamed = true;
  }
  if (isHub()) {
    listen(getAnyAddress(0));
    addresses = makeMessage<Address>(getPublicAddresses(listener));
  }
  share(addresses);
  meet(readMessage<Address>(addresses));
}

void Cluster::meet(const std::vector<Address> &addresses) {
  beginWait(describeStart());
  Descriptor socket;
  while (!isHub()) {
    for (const Address &address : addresses)
      if (!socket)
        socket = connectTo(address);
    if (socket)
      break;
    std::this_thread::sleep_for(10ms);
  }

  Lock lock(mutex);
  if (isHub()) {
    startIfComplete();
  } else {
    Peer &hub = peers.emplace_back(std::move(socket), 0);
    peersByRank[0] = &hub;
    send(hub, Kind::Hello, fromText(getGreeting() + job.identity),
         placement.rank);
    eventfd_write(wakeUp.get(), 1);
  }
  block(lock, [&] { return phase == Phase::Running; });
}

void Cluster::leave() {
  beginWait("returned");
  Lock lock(mutex);
  if (!isHub()) {
    sendToAll(Kind::Goodbye);
    return block(lock, [&] { return phase == Phase::Left; });
  }
  block(lock, [&] {
    return std::ranges::all_of(
        peersByRank, [](const auto &entry) { return entry.second->isDone; });
  });
  sendToAll(Kind::Goodbye);
  phase = Phase::Left;
}

/// Ends the current wait once `isReady`. Once the run is failing, never
/// returns.
void Cluster::block(Lock &lock, const std::function<bool()> &isReady) {
  changed.wait(lock, [&] { return phase != Phase::Failing && isReady(); });
  activity.clear();
  deadline.reset();
}

void Cluster::post(int64_t target, Message message) {
  Lock lock(mutex);
  send(*peersByRank.at(isHub() ? static_cast<int>(target) : 0), Kind::Data,
       std::move(message), isHub() ? 0 : static_cast<int>(target));
}

Message Cluster::receive(int64_t source, const std::string &activity) {
  beginWait(activity + ", waiting for " + nameRank(source));
  Lock lock(mutex);
  std::deque<Message> &queue = inbox[source];
  block(lock, [&] { return !queue.empty(); });
  Message message = std::move(queue.front());
  queue.pop_front();
  return message;
}

void Cluster::beginWait(std::string newActivity) {
  Lock lock(mutex);
  activity = std::move(newActivity);
  if (phase != Phase::Failing)
    deadline = Clock::now() + timeout;
}

void Cluster::endWait(const char *site) {
  Lock lock(mutex);
  block(lock, [] { return true; });
  if (site)
    lastSite = site;
}

void Cluster::fail(const std::string &message, bool keepsActivity) {
  Lock lock(mutex);
  if (!keepsActivity)
    activity = "failed";
  beginFailure(message);
  eventfd_write(wakeUp.get(), 1);
  while (true)
    changed.wait(lock);
}

void Cluster::onFailure(std::function<void()> action) {
  Lock lock(mutex);
  failureAction = std::move(action);
}

void Cluster::runUnlessFailing(const std::function<void()> &action) {
  Lock lock(mutex);
  changed.wait(lock, [&] { return phase != Phase::Failing; });
  action();
}

//===----------------------------------------------------------------------===//
// The server's thread
//===----------------------------------------------------------------------===//

void Cluster::send(Peer &peer, Kind kind, Message payload, int rank) {
  peer.channel.send(static_cast<uint32_t>(kind), rank, std::move(payload));
  if (peer.channel.hasOutput())
    eventfd_write(wakeUp.get(), 1);
}

void Cluster::sendToAll(Kind kind, const Message &payload) {
  for (Peer &peer : peers)
    if (peer.rank >= 0)
      send(peer, kind, payload);
}

void Cluster::serve() {
  Lock lock(mutex);
  while (phase != Phase::Left) {
    std::vector<pollfd> entries = {{wakeUp.get(), POLLIN, 0},
                                   {listener.get(), POLLIN, 0}};
    for (const Peer &peer : peers)
      entries.push_back({peer.channel.getDescriptor(),
                         static_cast<short>(
                             POLLIN | (peer.channel.hasOutput() ? POLLOUT : 0)),
                         0});
    lock.unlock();
    poll(entries.data(), entries.size(), /*timeout=*/100);
    lock.lock();

    eventfd_t ignored;
    eventfd_read(wakeUp.get(), &ignored);
    auto peer = peers.begin();
    for (const pollfd &entry : std::span(entries).subspan(2)) {
      if (entry.revents != 0)
        servePeer(*peer);
      bool isStranger = peer->rank < 0 && !peer->channel.isOpen();
      peer = isStranger ? peers.erase(peer) : std::next(peer);
    }
    while (Descriptor socket = acceptFrom(listener))
      peers.emplace_back(std::move(socket), -1);
    checkDeadlines();
    changed.notify_all();
  }
}

void Cluster::servePeer(Peer &peer) {
  peer.channel.flush();
  while (std::optional<Channel::Frame> frame = peer.channel.receive(
             peer.rank < 0 ? maxHelloSize : getHostMemorySize()))
    handle(peer, std::move(*frame));
  if (!peer.channel.isOpen() && peer.rank >= 0)
    beginFailure(nameRank(peer.rank) + " died");
}

void Cluster::handle(Peer &peer, Channel::Frame frame) {
  auto kind = static_cast<Kind>(frame.header.kind);
  int rank = frame.header.rank;
  if (peer.rank < 0 && kind != Kind::Hello)
    return peer.channel.close();
  switch (kind) {
  case Kind::Hello:
    return admit(peer, rank, toText(frame.payload));
  case Kind::Welcome:
    if (phase == Phase::Joining)
      phase = Phase::Running;
    return;
  case Kind::Refusal:
    if (isHub())
      return;
    printError(getName() +
               " was turned away: the rank 0 that it reached "
               "belongs to another job, or runs another program "
               "or other options; MESHWRIGHT_PORT selects the port");
    exitAfterFailure();
  case Kind::Data:
    if (!isHub() || rank == 0)
      inbox[isHub() ? peer.rank : rank].push_back(std::move(frame.payload));
    else if (auto target = peersByRank.find(rank); target != peersByRank.end())
      send(*target->second, Kind::Data, std::move(frame.payload), peer.rank);
    return;
  case Kind::Goodbye:
    peer.isDone = true;
    if (!isHub() && phase != Phase::Failing)
      phase = Phase::Left;
    return;
  case Kind::Failure:
    return beginFailure(toText(frame.payload));
  case Kind::Question:
    return send(peer, Kind::Answer, fromText(describeSelf()));
  case Kind::Answer:
    peer.activity = toText(frame.payload);
    return;
  case Kind::Verdict:
    if (!placement.sharesOutput)
      printError(toText(frame.payload));
    runBriefly(job.cleanUp);
    exitAfterFailure();
  }
}

void Cluster::admit(Peer &peer, int rank, const std::string &greeting) {
  if (!greeting.starts_with(getGreeting()) || rank < 0) {
    ++numRefused;
    send(peer, Kind::Refusal);
    return peer.channel.close();
  }
  peer.rank = rank;
  peer.identity = greeting.substr(getGreeting().size());
  if (phase == Phase::Failing)
    send(peer, Kind::Question);
  if (rank >= placement.size)
    beginFailure(nameRank(rank) + " arrived, but rank 0 was told of only " +
                 std::to_string(placement.size) + " processes");
  else if (rank == 0 || !peersByRank.emplace(rank, &peer).second)
    beginFailure("two processes are " + nameRank(rank));
  else
    startIfComplete();
}

/// Judges only once all have arrived, so that all hear of a fault.
void Cluster::startIfComplete() {
  if (phase != Phase::Joining || std::ssize(peersByRank) + 1 < placement.size)
    return;
  for (auto [rank, peer] : peersByRank)
    if (peer->identity != job.identity)
      return beginFailure(
          nameRank(rank) + " does not run what rank 0 does\n  rank 0 runs " +
          job.identity + "\n  " + nameRank(rank) + " runs " + peer->identity);
  if (placement.size != job.numDevices)
    return beginFailure("the mesh" +
                        (job.meshSite.empty() ? "" : " at " + job.meshSite) +
                        " has " + std::to_string(job.numDevices) +
                        " device(s), but the launcher started " +
                        std::to_string(placement.size) + " process(es)");
  listener = Descriptor();
  sendToAll(Kind::Welcome);
  phase = Phase::Running;
}

//===----------------------------------------------------------------------===//
// Failing
//===----------------------------------------------------------------------===//

std::string Cluster::describeSelf() const {
  if (!activity.empty())
    return activity;
  return "still computing" +
         (lastSite ? std::string(", after ") + lastSite : "");
}

void Cluster::checkDeadlines() {
  bool isLate = deadline && Clock::now() >= *deadline;
  if (int signal = signals.getReceived())
    beginFailure(getName() + " was stopped by a signal: " + strsignal(signal));
  if (phase != Phase::Failing) {
    if (isLate)
      beginFailure(getName() + " timed out after " +
                   std::to_string(timeout.count()) + " ms" +
                   (phase == Phase::Joining && numRefused > 0
                        ? ", and has turned away " +
                              std::to_string(numRefused) +
                              " process(es) of another job or program"
                        : ""));
    return;
  }
  bool expectsMore = std::ranges::any_of(peers, [](const Peer &peer) {
    return peer.rank >= 0 && peer.channel.isOpen() && !peer.activity;
  });
  if (!expectsMore || Clock::now() >= *deadline)
    concludeFailure();
}

void Cluster::beginFailure(const std::string &message) {
  if (phase == Phase::Failing || phase == Phase::Left)
    return;
  phase = Phase::Failing;
  cause = message;
  deadline = Clock::now() + (isHub() ? answerTime : 2 * answerTime);
  if (isHub())
    sendToAll(Kind::Question);
  else
    sendToAll(Kind::Failure, fromText(message));
}

/// On other ranks than 0, this happens only if no verdict comes.
void Cluster::concludeFailure() {
  Activities activities("rank");
  for (int rank = 0; rank < placement.size; ++rank) {
    auto entry = peersByRank.find(rank);
    if (rank == placement.rank)
      activities.add(rank, describeSelf());
    else if (entry != peersByRank.end())
      activities.add(
          rank, entry->second->activity.value_or(entry->second->channel.isOpen()
                                                     ? "not responding"
                                                     : "died"));
    else if (isHub() || rank == 0)
      activities.add(rank, "never arrived");
  }
  std::string report = cause + activities.format();
  // A launcher may kill every rank as soon as one has exited.
  printError(report);
  runBriefly(job.cleanUp);
  if (isHub())
    sendToAll(Kind::Verdict, fromText(report));
  exitAfterFailure();
}

void Cluster::exitAfterFailure() {
  Clock::time_point end = Clock::now() + exitTime;
  for (Peer &peer : peers) {
    for (; peer.channel.hasOutput() && Clock::now() < end; peer.channel.flush())
      std::this_thread::sleep_for(1ms);
  }
  runBriefly(failureAction);
  std::_Exit(EXIT_FAILURE);
}
