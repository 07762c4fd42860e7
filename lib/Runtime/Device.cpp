//===- Device.cpp - One device of a run -----------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Device.h"

#include <algorithm>
#include <utility>

using namespace meshwright;
using namespace meshwright::runtime;

std::string SplitRequest::describe() const {
  std::string text;
  for (auto [stride, size] : axes)
    text += (text.empty() ? "" : ", ") + std::to_string(size) + " at stride " +
            std::to_string(stride);
  return "mwrtCommunicator(" + text +
         (deviceIds.empty() ? ")" : "; with device ids)");
}

void Counters::mergeInto(RunStatistics &maximum) const {
  maximum.bytesSent = std::max(maximum.bytesSent, bytesSent);
  maximum.peakBytes = std::max(maximum.peakBytes, peakBytes);
  for (size_t kind = 0; kind < calls.size(); ++kind) {
    if (calls[kind] == 0)
      continue;
    int64_t &count =
        maximum.calls[std::string(getName(static_cast<CallKind>(kind)))];
    count = std::max(count, calls[kind]);
  }
}

std::string runtime::describe(const Step &step) {
  std::string text;
  for (const Call &call : step)
    text += (text.empty() ? "" : " and ") + call.describe();
  return text;
}

//===----------------------------------------------------------------------===//
// Running and failing
//===----------------------------------------------------------------------===//

static thread_local Device *currentDevice = nullptr;

Device *Device::getCurrent() { return currentDevice; }

Status Device::run(const std::function<void()> &code) {
  Device *outerDevice = std::exchange(currentDevice, this);
  std::jmp_buf exit;
  std::jmp_buf *outerExit = std::exchange(exitPoint, &exit);
  // Compiled code has no unwind tables, so an exception could not cross it.
  if (setjmp(exit) == 0) {
    begin();
    code();
    if (groupDepth != 0)
      fail("returned inside a group" + describeSite(site));
    else if (numAwaited != numSubmitted)
      fail("returned without waiting for " + describeUnawaited());
    else
      finish();
  }
  exitPoint = outerExit;
  currentDevice = outerDevice;
  return getStatus();
}

void Device::unwind() { std::longjmp(*exitPoint, 1); }

Status Device::getStatus() const {
  return hasFailed() ? Error{"the run has failed"} : ok();
}

//===----------------------------------------------------------------------===//
// Meshes and communicators
//===----------------------------------------------------------------------===//

int64_t Device::getPosition(const MwrtMesh &mesh) {
  if (mesh.numDevices != numDevices) {
    failRun("the program's mesh has " + std::to_string(mesh.numDevices) +
            " devices, but the run has " + std::to_string(numDevices));
    return -1;
  }
  if (!mesh.deviceIds)
    return id;
  std::span ids(mesh.deviceIds, mesh.numDevices);
  if (std::ranges::count(ids, id) != 1) {
    fail("the mesh must list this device exactly once");
    return -1;
  }
  return std::ranges::find(ids, id) - ids.begin();
}

/// Whether the axes are independent coordinates of a grid of `numDevices`.
static bool formsGrid(std::vector<std::pair<int64_t, int64_t>> axes,
                      int64_t numDevices) {
  std::ranges::sort(axes, std::greater{});
  int64_t extent = numDevices;
  for (auto [stride, size] : axes) {
    if (stride < 1 || size < 1 || extent % stride != 0 ||
        extent / stride % size != 0)
      return false;
    extent = stride;
  }
  return true;
}

MwNcclComm Device::getCommunicator(const MwrtMesh &mesh,
                                   std::span<const MwrtAxis> axes) {
  int64_t position = getPosition(mesh);
  if (position < 0)
    return nullptr;
  SplitRequest request;
  if (mesh.deviceIds)
    request.deviceIds.assign(mesh.deviceIds, mesh.deviceIds + mesh.numDevices);
  for (MwrtAxis axis : axes)
    if (axis.size != 1)
      request.axes.emplace_back(axis.stride, axis.size);
  if (auto cached = communicators.find(request); cached != communicators.end())
    return getHandle(cached->second);

  if (!formsGrid(request.axes, mesh.numDevices)) {
    fail("a communicator's axes overlap or do not fit the mesh");
    return nullptr;
  }
  if (groupDepth != 0 || numAwaited != numSubmitted) {
    fail("a communicator is created inside a group or with work outstanding");
    return nullptr;
  }

  // Each axis in turn replaces every position by its line along that axis.
  std::vector<int64_t> members = {position};
  for (auto [stride, size] : request.axes) {
    int64_t own = position / stride % size;
    for (int64_t member : std::exchange(members, {}))
      for (int64_t coordinate = 0; coordinate < size; ++coordinate)
        members.push_back(member + (coordinate - own) * stride);
  }
  Communicator comm;
  comm.rank =
      static_cast<int>(std::ranges::find(members, position) - members.begin());
  comm.size = static_cast<int>(members.size());
  if (mesh.deviceIds)
    for (int64_t &member : members)
      member = mesh.deviceIds[member];
  comm.members = std::move(members);
  split(request, comm);
  return hasFailed() ? nullptr
                     : getHandle(communicators[request] = std::move(comm));
}

Communicator *Device::findCommunicator(MwNcclComm comm) {
  for (auto &[request, own] : communicators)
    if (getHandle(own) == comm)
      return &own;
  return nullptr;
}

//===----------------------------------------------------------------------===//
// The stream
//===----------------------------------------------------------------------===//

int Device::enqueue(Call call, MwNcclComm comm, MwNcclStream stream) {
  call.site = site;
  auto refuse = [&](const std::string &reason) {
    fail(call.describe() + ": " + reason);
    return MwNcclInvalidArgument;
  };
  call.comm = findCommunicator(comm);
  if (!call.comm)
    return refuse("the communicator is not one of this device's");
  if (stream != getStream())
    return refuse("the stream is not this device's");
  if (Status status = call.verify(); !status)
    return refuse(status.getError().message);

  ++counters.calls[static_cast<size_t>(call.kind)];
  counters.bytesSent += call.getBytesSent();
  // An empty collective synchronizes nothing, but an empty message is real.
  if (call.count == 0 && !call.isPointToPoint())
    return MwNcclSuccess;
  group.push_back(call);
  return groupDepth == 0 ? submitGroup() : MwNcclSuccess;
}

int Device::startGroup() {
  ++groupDepth;
  return MwNcclSuccess;
}

int Device::endGroup() {
  if (groupDepth == 0) {
    fail("ncclGroupEnd" + describeSite(site) + " has no ncclGroupStart");
    return MwNcclInvalidUsage;
  }
  return --groupDepth == 0 ? submitGroup() : MwNcclSuccess;
}

int Device::submitGroup() {
  std::vector<Call> calls = std::exchange(group, {});
  if (Status status = verifyGroup(calls); !status) {
    fail(status.getError().message);
    return MwNcclInvalidUsage;
  }
  // Collectives need one order on all ranks even inside a group, so each is a
  // step of its own. Only the messages progress independently.
  std::vector<Step> steps;
  Step messages;
  for (const Call &call : calls) {
    if (call.isPointToPoint())
      messages.push_back(call);
    else
      steps.push_back({call});
  }
  if (!messages.empty())
    steps.push_back(std::move(messages));
  numSubmitted += std::ssize(steps);
  if (!steps.empty())
    submit(std::move(steps));
  return MwNcclSuccess;
}

void Device::check(int status) {
  if (status != MwNcclSuccess)
    fail("an NCCL call" + describeSite(site) + " failed with status " +
         std::to_string(status));
}

bool Device::mayUseStream(const char *function, MwNcclStream stream) {
  if (stream != getStream())
    fail(function + describeSite(site) + ": the stream is not this device's");
  else if (groupDepth != 0)
    fail(function + describeSite(site) + " is inside a group");
  return stream == getStream() && groupDepth == 0;
}

int64_t Device::record(MwNcclStream stream) {
  mayUseStream("mwrtRecord", stream);
  return numSubmitted;
}

void Device::wait(MwNcclStream stream, std::optional<int64_t> ticket) {
  if (!mayUseStream(ticket ? "mwrtWaitFor" : "mwrtWait", stream))
    return;
  int64_t end = ticket.value_or(numSubmitted);
  if (end < 0 || end > numSubmitted)
    return fail("mwrtWaitFor" + describeSite(site) +
                ": the ticket is not from mwrtRecord");
  if (end > numAwaited)
    await(end);
}

//===----------------------------------------------------------------------===//
// Exchanges on the host
//===----------------------------------------------------------------------===//

void Device::hostAllGather(std::span<const std::byte> own, std::byte *all,
                           MwNcclComm comm) {
  std::string call = "mwrtHostAllGather" + describeSite(site);
  const Communicator *team = findCommunicator(comm);
  if (!team)
    return fail(call + ": the communicator is not one of this device's");

  // The first rank collects the parts and hands the whole back.
  Message whole = makeMessage(own);
  auto append = [&](int64_t source, size_t expected) {
    Result<Message> part = receive(source, "in " + call);
    if (part && part->size() != expected)
      fail(call + ": the ranks do not agree on the size");
    else if (part)
      whole.insert(whole.end(), part->begin(), part->end());
    return !hasFailed();
  };
  if (team->rank == 0) {
    std::span<const int64_t> others = std::span(team->members).subspan(1);
    for (int64_t member : others)
      if (!append(member, own.size()))
        return;
    for (int64_t member : others)
      post(member, whole);
  } else {
    post(team->members.front(), std::exchange(whole, {}));
    if (!append(team->members.front(), own.size() * team->size))
      return;
  }
  std::ranges::copy(whole, all);
}

Result<std::vector<Message>> Device::gather(Message own,
                                            const std::string &activity) {
  std::vector<Message> all;
  if (id != 0) {
    post(0, std::move(own));
    return all;
  }
  all.push_back(std::move(own));
  for (int64_t source = 1; source < numDevices; ++source) {
    Result<Message> message = receive(source, activity);
    if (!message)
      return message.getError();
    all.push_back(std::move(*message));
  }
  return all;
}

Result<Message> Device::broadcast(Message own, const std::string &activity) {
  if (id != 0)
    return receive(0, activity);
  for (int64_t target = 1; target < numDevices; ++target)
    post(target, own);
  return own;
}

Status Device::barrier(const std::string &activity) {
  if (gather({}, activity))
    (void)broadcast({}, activity);
  return getStatus();
}

//===----------------------------------------------------------------------===//
// Measurements
//===----------------------------------------------------------------------===//

void Device::countAllocation(size_t size) {
  allocatedBytes += size;
  counters.peakBytes = std::max(counters.peakBytes, allocatedBytes);
}

double Device::getTime() const {
  if (!origin)
    return 0;
  return std::chrono::duration<double, std::micro>(
             std::chrono::steady_clock::now() - *origin)
      .count();
}

void Device::addSpan(Span::Track track, std::string_view name, double begin,
                     const Step &calls) {
  if (origin)
    timeline.push_back(
        {track, std::string(name), describe(calls), begin, getTime()});
}
