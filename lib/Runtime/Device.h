//===- Device.h - One device of a run ---------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_RUNTIME_DEVICE_H
#define MESHWRIGHT_LIB_RUNTIME_DEVICE_H

#include "Runtime/Call.h"
#include "meshwright-c/Runtime.h"
#include "meshwright/Runtime/Launch.h"

#include <array>
#include <csetjmp>

namespace meshwright::runtime {

/// What a device asks of `mwrtCommunicator`.
struct SplitRequest {
  std::vector<int64_t> deviceIds;
  /// Strides and sizes, major first.
  std::vector<std::pair<int64_t, int64_t>> axes;

  std::string describe() const;
  auto operator<=>(const SplitRequest &) const = default;
};

/// What one device has cost. It is plain data, so that it can be sent.
struct Counters {
  double bytesSent = 0;
  uint64_t peakBytes = 0;
  std::array<int64_t, numCallKinds> calls{};

  /// Raises each figure of `maximum` to this device's.
  void mergeInto(RunStatistics &maximum) const;
};

/// An interval of a device's timeline.
struct Span {
  enum class Track : uint8_t { Steps, Compute, Communication };
  Track track;
  std::string name;
  /// The calls that it covers, if any.
  std::string detail;
  /// Microseconds since `Device::startTimeline`.
  double begin, end;
};

/// Calls that progress together: one collective, or the messages of a group.
using Step = std::vector<Call>;

/// Joins the descriptions of the calls.
std::string describe(const Step &step);

/// Data that devices exchange on the host.
using Message = std::vector<std::byte>;

/// Implements the C runtime and the NCCL entry points for one thread. This
/// class checks and counts the calls; a back end moves the data.
///
/// A method that fails records the cause and returns normally, so that its
/// caller can `unwind` with no destructor left to run. Where a device is a
/// process, it ends the process instead.
class Device {
public:
  Device(const Device &) = delete;
  virtual ~Device() = default;

  /// The device that the calling thread runs, or null.
  static Device *getCurrent();

  int64_t getId() const { return id; }
  int64_t getNumDevices() const { return numDevices; }

  /// Runs `code`, which may call the C runtime and so be left by `longjmp`, and
  /// waits until the device is idle. Calls may nest.
  Status run(const std::function<void()> &code);

  /// Ends the run with a fault of this device, unless an earlier one has.
  void fail(const std::string &message) { failRun(name + ": " + message); }
  virtual void failRun(const std::string &message) = 0;
  virtual bool hasFailed() const { return false; }
  /// An error once the run has failed. The launch knows the cause.
  Status getStatus() const;
  /// Leaves the innermost `run`.
  [[noreturn]] void unwind();

  //===--------------------------------------------------------------------===//
  // The C runtime and NCCL
  //===--------------------------------------------------------------------===//

  int64_t getPosition(const MwrtMesh &mesh);
  MwNcclComm getCommunicator(const MwrtMesh &mesh,
                             std::span<const MwrtAxis> axes);
  virtual MwNcclStream getStream() = 0;
  void setSite(const char *newSite) { site = newSite; }
  virtual void check(int status);
  int64_t record(MwNcclStream stream);
  /// Without a ticket, waits for everything.
  void wait(MwNcclStream stream, std::optional<int64_t> ticket = std::nullopt);
  void hostAllGather(std::span<const std::byte> own, std::byte *all,
                     MwNcclComm comm);
  virtual void *allocate(size_t size) = 0;
  virtual void deallocate(void *pointer) = 0;

  // These return NCCL's status codes.
  int enqueue(Call call, MwNcclComm comm, MwNcclStream stream);
  int startGroup();
  int endGroup();

  //===--------------------------------------------------------------------===//
  // For the host
  //===--------------------------------------------------------------------===//

  /// Moves `tensor` to where compiled code can use it until the run ends.
  virtual void *adopt(HostTensor tensor) = 0;
  /// Copies between any of the host's and this device's memory.
  virtual void copy(void *target, const void *source, size_t size) = 0;

  /// Sends to another device without waiting. Messages arrive in order.
  virtual void post(int64_t target, Message message) = 0;
  /// Waits for the next message of `source`. `activity` says why, as in "saving
  /// a checkpoint", should the wait fail.
  virtual Result<Message> receive(int64_t source,
                                  const std::string &activity) = 0;
  /// Returns every device's message on device 0, and nothing on the others.
  Result<std::vector<Message>> gather(Message own, const std::string &activity);
  /// Returns device 0's message on every device.
  Result<Message> broadcast(Message own, const std::string &activity);
  /// Returns once every device has called it.
  Status barrier(const std::string &activity);

  const Counters &getCounters() const { return counters; }

  /// Records spans from now on.
  virtual void startTimeline() { origin = std::chrono::steady_clock::now(); }
  /// Microseconds since then.
  double getTime() const;
  /// Adds a span that ends now, if the timeline has been started.
  void addSpan(Span::Track track, std::string_view name, double begin,
               const Step &calls = {});
  const std::vector<Span> &getTimeline() const { return timeline; }

protected:
  /// `noun` is what messages call a device.
  Device(int64_t id, int64_t numDevices, const std::string &noun)
      : id(id), numDevices(numDevices), name(noun + " " + std::to_string(id)) {}

  /// Creates the communicator with every other device, and sets its `native`.
  virtual void split(const SplitRequest &request, Communicator &comm) = 0;
  /// What compiled code gets for `comm`.
  virtual MwNcclComm getHandle(Communicator &comm) { return &comm; }
  /// Takes the steps of one group, or of a call outside any.
  virtual void submit(std::vector<Step> steps) = 0;
  /// Waits for the steps from `numAwaited` up to `end`, and counts them there.
  virtual void await(int64_t end) = 0;
  /// The oldest step that has not been waited for.
  virtual std::string describeUnawaited() const = 0;
  /// These bracket each `run`.
  virtual void begin() {}
  virtual void finish() {}

  const char *getSite() const { return site; }
  /// The calls since the outermost `ncclGroupStart`.
  const std::vector<Call> &getOpenGroup() const { return group; }
  bool hasTimeline() const { return origin.has_value(); }
  void countAllocation(size_t size);
  void countDeallocation(size_t size) { allocatedBytes -= size; }

  /// How many steps have been waited for. A ticket is a value of this count.
  int64_t numAwaited = 0;
  std::vector<Span> timeline;

private:
  /// Checks that the runtime function `function` may use `stream` now.
  bool mayUseStream(const char *function, MwNcclStream stream);
  Communicator *findCommunicator(MwNcclComm comm);
  int submitGroup();

  int64_t id, numDevices;
  std::string name;

  std::jmp_buf *exitPoint = nullptr;
  const char *site = nullptr;
  std::map<SplitRequest, Communicator> communicators;

  int groupDepth = 0;
  std::vector<Call> group;
  int64_t numSubmitted = 0;

  uint64_t allocatedBytes = 0;
  Counters counters;
  std::optional<std::chrono::steady_clock::time_point> origin;
};

/// The bytes of `values`, which are plain data.
template <typename T>
Message makeMessage(std::span<const T> values) {
  std::span<const std::byte> bytes = std::as_bytes(values);
  return {bytes.begin(), bytes.end()};
}

/// The inverse of `makeMessage`.
template <typename T>
std::vector<T> readMessage(std::span<const std::byte> message) {
  std::vector<T> values(message.size() / sizeof(T));
  std::span<std::byte> bytes = std::as_writable_bytes(std::span(values));
  std::copy_n(message.begin(), bytes.size(), bytes.begin());
  return values;
}

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_RUNTIME_DEVICE_H
