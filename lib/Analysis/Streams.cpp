//===- Streams.cpp - The clocks of one device -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Streams.h"

using namespace mlir;
using namespace mlir::mw;

void Streams::dispatch() {
  if (isEager)
    hostTime += costs.getMachine().dispatchLatency;
  llvm::erase_if(inFlight, [&](unsigned number) {
    return transfers[number].interval.end <= getTime();
  });
}

Streams::Interval Streams::compute(double seconds, bool launches) {
  if (launches)
    dispatch();
  double start = getTime(), busy = 0;
  for (unsigned number : inFlight)
    busy = std::max(busy, transfers[number].interval.end - start);
  // The kernel goes at a lower speed until it or the collectives are done.
  double cost = costs.getMachine().overlapCost;
  double lost =
      cost * (busy * (1 - cost) <= seconds ? busy : seconds / (1 - cost));
  exposedSeconds += lost;
  deviceTime = start + seconds + lost;
  return {start, deviceTime};
}

double Streams::getBacklog(AxisSpan axes) const {
  AxisList stream = getStream(axes);
  double backlog = 0;
  for (unsigned number : inFlight)
    if (const Transfer &other = transfers[number]; other.stream == stream)
      backlog = std::max(backlog, other.interval.end - getTime());
  return backlog;
}

void Streams::enqueue(AxisSpan axes, double seconds) {
  double start = getTime() + getBacklog(axes);
  Transfer own{{start, start + seconds}, getStream(axes), &costs.getLink(axes)};
  auto competes = [&](const Transfer &other) {
    return other.stream != own.stream && other.link == own.link &&
           other.interval.end > start;
  };
  // While two share a link, each gets half of it.
  double shared = 0;
  for (unsigned number : inFlight)
    if (competes(transfers[number]))
      shared =
          std::clamp(transfers[number].interval.end - start, shared, seconds);
  for (unsigned number : inFlight)
    if (Interval &other = transfers[number].interval;
        competes(transfers[number]))
      other.end += std::min(shared, other.end - start);
  own.interval.end += shared;
  inFlight.push_back(transfers.size());
  transfers.push_back(std::move(own));
}

double Streams::getSeconds(ArrayRef<Traffic> collectives) const {
  // The collectives of a kind share their steps, and all share one launch.
  SmallVector<Traffic> kinds;
  for (const Traffic &each : collectives) {
    auto *like = llvm::find_if(kinds, [&](const Traffic &other) {
      return other.kind == each.kind && other.axes == each.axes;
    });
    if (like == kinds.end())
      kinds.push_back(each);
    else
      like->bufferBytes += each.bufferBytes;
  }
  double seconds = 0, latency = 0;
  for (const Traffic &each : kinds) {
    double own = costs.getLink(each.axes).latency;
    seconds += costs.getCurve(each.kind, each.axes)(each.bufferBytes) - own;
    latency = std::max(latency, own);
  }
  return latency + seconds;
}

unsigned Streams::start(ArrayRef<Traffic> collectives) {
  unsigned first = transfers.size();
  double together = getSeconds(collectives), apart = 0, bytes = 0;
  for (const Traffic &each : collectives) {
    apart += getSeconds(each);
    bytes += each.bufferBytes;
  }
  // An eager engine groups collectives by copying them into one buffer.
  if (isEager && collectives.size() > 1) {
    double copying = costs.getMachine().estimateSeconds({.bytes = 2 * bytes});
    compute(copying);
    exposedSeconds += copying;
  }
  dispatch();
  for (const Traffic &each : collectives)
    enqueue(each.axes, apart > 0 ? getSeconds(each) * (together / apart) : 0);
  return first;
}

void Streams::wait(unsigned number) {
  double end = transfers[number].interval.end;
  exposedSeconds += std::max(end - getTime(), 0.0);
  deviceTime = std::max(deviceTime, end);
}

void Streams::repeat(double since, double exposed, double count) {
  double seconds = count * (getTime() - since);
  hostTime += seconds;
  deviceTime += seconds;
  exposedSeconds += count * (exposedSeconds - exposed);
}
