//===- Dispatch.h - Lowerings of one dispatch -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_EXPERTS_DISPATCH_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_EXPERTS_DISPATCH_H

#include "Transforms/Common/ManualRegions.h"
#include "Transforms/Import/Experts/Rows.h"

#include <memory>

namespace mlir::mw {

/// The inputs of a dispatch, with idle tokens added so that all devices have
/// equally many.
struct Tokens {
  Value values, ids, weights;
};

/// Builds the steps of one dispatch, in order, where `builder` inserts.
class DispatchLowering {
public:
  virtual ~DispatchLowering() = default;

  virtual void start(ImplicitLocOpBuilder &builder, const Tokens &tokens) = 0;
  virtual Value finish(ImplicitLocOpBuilder &builder) = 0;
  virtual Value multiply(ImplicitLocOpBuilder &builder, Value rows,
                         Value matrices) = 0;
  virtual void startCombine(ImplicitLocOpBuilder &builder, Value rows) = 0;
  /// The result has the idle tokens too.
  virtual Value finishCombine(ImplicitLocOpBuilder &builder) = 0;
};

/// Looks rows up in whole tensors, and leaves their gradients to `mw-grad`.
std::unique_ptr<DispatchLowering> createOneDeviceLowering(DispatchStartOp op);

/// Makes each step a manual region. A *place* is a row of the buffers that the
/// devices swap, which have a block of places for each peer, and a *cell* is
/// one choice of the token in a place.
class ExchangeLowering : public DispatchLowering {
public:
  explicit ExchangeLowering(DispatchStartOp op);

  void start(ImplicitLocOpBuilder &builder, const Tokens &tokens) override;
  Value finish(ImplicitLocOpBuilder &builder) override;
  Value multiply(ImplicitLocOpBuilder &builder, Value rows,
                 Value matrices) override;
  void startCombine(ImplicitLocOpBuilder &builder, Value rows) override;
  Value finishCombine(ImplicitLocOpBuilder &builder) override;

  /// Any time after `finish`.
  Value buildTable(ImplicitLocOpBuilder &builder, RoutingTableOp op);

private:
  /// One step. Whatever passes between steps is all devices' parts, joined.
  class Step : public ManualBuilder {
  public:
    Step(ImplicitLocOpBuilder &outer, const ExchangeLowering &lowering);

    Value take(Value joined) { return addInput(joined, lowering.deviceAxes); }
    /// As a table, or as rows if `width` is given.
    Value takeFlat(Value joined, std::optional<int64_t> width = std::nullopt);
    RowAssignment take(const RowAssignment &joined);

    /// Sets `joined` once the step ends.
    void give(Value own, Value &joined);
    void end();

    /// Sends each peer its block of `buffer`, or the given number of its rows.
    Value exchange(Value buffer, Value sendCounts, Value recvCounts);

    TableBuilder tables;

  private:
    ImplicitLocOpBuilder &outer;
    const ExchangeLowering &lowering;
    SmallVector<Value *> results;
  };

  Value describeTraffic(Step &step, RoutingTable table);
  Value describeSlots(Step &step, RoutingTableOp op);

  MeshOp mesh;
  AxisList peerAxes, deviceAxes;
  DispatchSizes sizes;

  /// For each peer. Only an exchange of variable size has the second.
  Value sendCounts, recvCounts;
  /// From the device's tokens to the places that it sends.
  RowMove packing;
  /// For each cell, one more than its local expert, so that zero is no slot.
  Value sentExperts, receivedExperts;
  Value receivedTokens, receivedWeights, returned;
  /// With cells for slots.
  RowAssignment assignment;
  /// From the places that the device receives to its rows.
  RowMove unpacking;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_EXPERTS_DISPATCH_H
