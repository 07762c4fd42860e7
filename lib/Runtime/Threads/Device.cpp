//===- Device.cpp - The state of one device's thread ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Threads/Device.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

using namespace meshwright;
using namespace meshwright::runtime;

static thread_local Device *currentDevice = nullptr;

Device *Device::getCurrent() { return currentDevice; }

void Device::run(const std::function<void(int64_t)> &program) {
  currentDevice = this;
  // Compiled code has no unwind tables, so an exception could not cross it.
  if (setjmp(exitPoint) == 0) {
    program(id);
    if (groupDepth != 0)
      fail("returned inside a group" + describeSite(site));
    else if (!steps.empty())
      fail("returned without waiting for " + steps.front().front().describe());
  }
  currentDevice = nullptr;
  world.finish(id);
}

void Device::unwind() { std::longjmp(exitPoint, 1); }

void Device::unwindIfFailed() {
  if (world.hasFailed())
    unwind();
}

void Device::fail(const std::string &message) {
  world.fail("device " + std::to_string(id) + ": " + message);
}

//===----------------------------------------------------------------------===//
// Meshes and communicators
//===----------------------------------------------------------------------===//

int64_t Device::getPosition(const MwrtMesh &mesh) {
  if (mesh.numDevices != world.getNumDevices()) {
    world.fail("the program's mesh has " + std::to_string(mesh.numDevices) +
               " devices, but the run has " +
               std::to_string(world.getNumDevices()));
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
    return &cached->second;

  if (!formsGrid(request.axes, mesh.numDevices)) {
    fail("a communicator's axes overlap or do not fit the mesh");
    return nullptr;
  }
  if (groupDepth != 0 || !steps.empty()) {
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
  TeamMember handle;
  handle.rank =
      static_cast<int>(std::ranges::find(members, position) - members.begin());
  handle.size = static_cast<int>(members.size());
  if (mesh.deviceIds)
    for (int64_t &member : members)
      member = mesh.deviceIds[member];
  handle.team = world.split(id, request, std::move(members));
  return handle.team ? &(communicators[request] = handle) : nullptr;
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
  if (std::ranges::none_of(communicators, [&](const auto &entry) {
        return &entry.second == comm;
      }))
    return refuse("the communicator is not one of this device's");
  if (stream != getStream())
    return refuse("the stream is not this device's");
  call.comm = static_cast<TeamMember *>(comm);
  if (Status status = call.verify(); !status)
    return refuse(status.getError().message);

  ++statistics.calls[std::string(getName(call.kind))];
  statistics.bytesSent += call.getBytesSent();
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
  Step messages;
  for (const Call &call : calls) {
    if (call.isPointToPoint())
      messages.push_back(call);
    else
      steps.push_back({call});
  }
  if (!messages.empty())
    steps.push_back(std::move(messages));
  return MwNcclSuccess;
}

void Device::check(int status) {
  if (status != MwNcclSuccess)
    fail("an NCCL call" + describeSite(site) + " failed with status " +
         std::to_string(status));
}

bool Device::mayUseStream(const char *name, MwNcclStream stream) {
  if (stream != getStream())
    fail(name + describeSite(site) + ": the stream is not this device's");
  else if (groupDepth != 0)
    fail(name + describeSite(site) + " is inside a group");
  return stream == getStream() && groupDepth == 0;
}

int64_t Device::record(MwNcclStream stream) {
  mayUseStream("mwrtRecord", stream);
  return numCompleted + std::ssize(steps);
}

void Device::wait(MwNcclStream stream, std::optional<int64_t> ticket) {
  if (!mayUseStream(ticket ? "mwrtWaitFor" : "mwrtWait", stream))
    return;
  int64_t numEnqueued = numCompleted + std::ssize(steps);
  int64_t end = ticket.value_or(numEnqueued);
  if (end < 0 || end > numEnqueued)
    return fail("mwrtWaitFor" + describeSite(site) +
                ": the ticket is not from mwrtRecord");
  for (; numCompleted < end; ++numCompleted, steps.pop_front())
    if (!world.execute(id, steps.front()))
      return;
}

const Call *Device::findPendingCall(
    const std::function<bool(const Call &)> &predicate) const {
  for (const Step &step : steps)
    if (auto call = std::ranges::find_if(step, predicate); call != step.end())
      return &*call;
  auto call = std::ranges::find_if(group, predicate);
  return call == group.end() ? nullptr : &*call;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static constexpr std::align_val_t alignment{64};

Device::~Device() {
  for (auto [pointer, size] : allocations)
    operator delete(pointer, alignment);
}

void *Device::allocate(size_t size) {
  void *pointer = nullptr;
  if (size <= budget.limit &&
      budget.used.fetch_add(size) <= budget.limit - size)
    pointer = operator new(size, alignment, std::nothrow);
  if (!pointer) {
    fail("out of memory: cannot allocate " + std::to_string(size) +
         " bytes, with " + std::to_string(budget.limit) +
         " for all devices together");
    return nullptr;
  }
  if (poisonMemory)
    std::memset(pointer, 0xFF, size);
  allocations.emplace(pointer, size);
  allocatedBytes += size;
  statistics.peakBytes = std::max(statistics.peakBytes, allocatedBytes);
  return pointer;
}

void Device::deallocate(void *pointer) {
  if (!pointer)
    return;
  auto allocation = allocations.find(pointer);
  if (allocation == allocations.end())
    return fail("frees memory that it does not hold");
  std::span memory(static_cast<const std::byte *>(pointer), allocation->second);
  if (const Call *user = findPendingCall(
          [&](const Call &call) { return call.touches(memory); }))
    return fail("frees a buffer before waiting for " + user->describe());
  allocatedBytes -= memory.size();
  budget.used -= memory.size();
  allocations.erase(allocation);
  operator delete(pointer, alignment);
}
