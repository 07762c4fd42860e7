//===- Streams.h - The clocks of one device ---------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_STREAMS_H
#define MESHWRIGHT_LIB_ANALYSIS_STREAMS_H

#include "Analysis/OpCosts.h"

namespace mlir::mw {

/// A device's compute stream and communication streams, and the host that
/// issues work to them in order.
///
/// A compiled program has one stream for all collectives, and a host that is
/// never late. An eager one has a stream for each group of devices, and its
/// host takes time for every kernel and collective. Collectives that run at
/// once share the link that both cross, and slow down the kernels beside them.
class Streams {
public:
  Streams(const meshwright::CostModel &costs, bool isEager)
      : costs(costs), isEager(isEager) {}

  struct Interval {
    double start, end;
  };

  /// Runs a kernel, or unless `launches`, more of the last one.
  Interval compute(double seconds, bool launches = true);

  /// Starts `collectives` together once the kernels so far are done. Returns
  /// the number of the first; the others follow.
  unsigned start(ArrayRef<Traffic> collectives);

  /// Holds back later kernels until the collective `number` is done.
  void wait(unsigned number);

  /// As far as is known, since later collectives may still delay this one.
  Interval getInterval(unsigned number) const {
    return transfers[number].interval;
  }

  /// How long `collectives` take together, if nothing else is sent.
  double getSeconds(ArrayRef<Traffic> collectives) const;

  /// How long a collective over `axes` would queue if it started now.
  double getBacklog(AxisSpan axes) const;

  /// When the work so far is done, apart from collectives in flight.
  double getTime() const { return std::max(deviceTime, hostTime); }

  /// What collectives have added to that.
  double getExposedSeconds() const { return exposedSeconds; }

  /// Repeats `count` times what has happened since the time was `since`, and
  /// the exposed seconds `exposed`.
  void repeat(double since, double exposed, double count);

  /// Makes the host wait for the device.
  void synchronize() { hostTime = deviceTime = getTime(); }

private:
  struct Transfer {
    Interval interval;
    AxisList stream;
    const meshwright::Link *link;
  };

  AxisList getStream(AxisSpan axes) const {
    return isEager ? sortAxes(axes) : AxisList();
  }
  void dispatch();
  void enqueue(AxisSpan axes, double seconds);

  const meshwright::CostModel &costs;
  bool isEager;
  double hostTime = 0, deviceTime = 0, exposedSeconds = 0;
  std::vector<Transfer> transfers;
  /// Those of them that may not be done yet.
  SmallVector<unsigned> inFlight;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_STREAMS_H
