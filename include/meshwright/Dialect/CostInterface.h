//===- CostInterface.h - What an op takes to run ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_COSTINTERFACE_H
#define MESHWRIGHT_DIALECT_COSTINTERFACE_H

#include "mlir/IR/OpDefinition.h"

namespace mlir::mw {

struct OpWork {
  /// Two for each multiply-add of a contraction or a convolution.
  double flops = 0;
  /// The type of the elements that are multiplied, or null.
  Type flopType = nullptr;
  double bytesRead = 0;
  double bytesWritten = 0;
  /// Memory that the op needs only while it runs.
  double scratchBytes = 0;
  /// In attention, a head's features and the keys that a query sees; else 0.
  double headSize = 0, keysPerQuery = 0;
};

/// How the elements of an op's result come from those of its first operand.
struct Movement {
  /// Each case includes those before it.
  enum class Reads : uint8_t {
    /// As a reshape, a transpose or a negation does.
    EachOnce,
    /// As a slice or a pad does.
    AtMostOnce,
    /// As a broadcast does.
    Repeatedly,
    /// An element of the result is made from several, or from other tensors.
    Many,
  };
  enum class Values : uint8_t { Unchanged, Converted, Computed };

  Reads reads = Reads::Many;
  Values values = Values::Computed;
  /// The op only moves or maps elements, so that an engine can fuse it with its
  /// neighbours, and computing it again costs little.
  bool fuses = false;

  bool rearranges() const {
    return reads == Reads::EachOnce && values == Values::Unchanged;
  }
  bool passesElementsOn() const {
    return reads != Reads::Many && values != Values::Computed;
  }

  /// For an op that makes each element of `result` from one of `source`.
  static Movement between(Type source, Type result, Values values);
};

/// The size of a scalar of `type` in memory.
double getElementBytes(Type type);

/// The size of a tensor of `type`, in which a dynamic extent counts as one.
/// Zero for anything but a ranked tensor.
double getTensorBytes(Type type);

/// The product of `extents`, in which a dynamic one counts as one.
double getVolume(ArrayRef<int64_t> extents);

/// Reading all operands and writing all results, and nothing else.
OpWork getStreamingWork(Operation *op);

/// What `CostOpInterface` assumes of an op that does not say.
OpWork getDefaultWork(Operation *op);

// These ask any op, with or without the interface.
OpWork getWork(Operation *op);
Movement getMovement(Operation *op);
Value getViewed(OpResult result);

} // namespace mlir::mw

#include "meshwright/Dialect/CostInterface.h.inc"

#endif // MESHWRIGHT_DIALECT_COSTINTERFACE_H
