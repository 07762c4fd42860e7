//===- StepSettings.h - How a training step is run --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DIALECT_STEPSETTINGS_H
#define MESHWRIGHT_LIB_DIALECT_STEPSETTINGS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"

namespace mlir::mw {

/// On a `scf.for` whose trips each add to the floats that it carries, and use
/// them for nothing else. A trip can then run its own backward pass.
constexpr StringLiteral accumulatesAttrName = "mw.accumulates";
/// On the `scf.for` whose trips are the micro-batches of a step.
constexpr StringLiteral microbatchesAttrName = "mw.microbatches";
/// On a `mw.param` that gets no gradient, and so has no optimizer state.
constexpr StringLiteral frozenAttrName = "mw.frozen";

enum class Recomputation : uint8_t { None, Selective, Full, Auto };

std::optional<Recomputation> parseRecomputation(StringRef name);
StringRef getName(Recomputation recomputation);

/// The contents of a function's `mw.step` attribute.
struct StepSettings {
  static constexpr StringLiteral attrName = "mw.step";

  /// The optimizer's state, as a multiple of the weights that it updates.
  double optimizerState = 0;
  /// The optimizer keeps a copy of each narrower parameter in this type.
  FloatType masterType = nullptr;
  /// Narrower gradients add up in this type; null stands for f32.
  FloatType gradientType = nullptr;
  /// The caller holds the sum of earlier calls' gradients.
  bool callerAccumulates = false;
  /// The engine issues and runs each op by itself, as PyTorch does, and gives
  /// each group of devices its own stream.
  bool isEager = false;
  /// What a training step multiplies on all devices, if it repeats nothing.
  double modelFlops = 0;
  /// Those of a step, from a front end that can tell its inputs from buffers.
  std::optional<double> numTokens = std::nullopt;

  /// Whether parameters, and so their state, are split along the data's axes.
  std::optional<bool> splitsState = std::nullopt;
  /// Whether all micro-batches share one gather of a weight, and one reduction
  /// of its gradient. If unset, they do as far as `memoryLimit` allows.
  std::optional<bool> gathersOnce = std::nullopt, reducesOnce = std::nullopt;
  /// If unset, it is done where the step would exceed `memoryLimit` otherwise.
  std::optional<bool> regather = std::nullopt;
  Recomputation recompute = Recomputation::None;
  /// For the choices that are left to memory. By default, the machine's.
  std::optional<double> memoryLimit = std::nullopt;

  /// What `mw-fit-memory` has made of those: the segments that it recomputes in
  /// either way, out of how many, and the weights that it gathers again.
  int64_t numSelective = 0, numFull = 0, numSegments = 0, numRegathered = 0;

  void setZeroStage(int64_t stage);
  bool regathersAsNeeded() const {
    return !regather && (memoryLimit || recompute == Recomputation::Auto);
  }

  /// The type in which gradients with elements of `type` add up.
  Type getSumType(Type type) const;
  /// What is kept beside a parameter of `type` while the function runs.
  double getStateBytes(Type type) const;
  /// What the optimizer reads and writes to update such a parameter.
  double getUpdateBytes(Type type) const;

  /// Empty unless `attr` has the form that `attachTo` gives.
  static std::optional<StepSettings> read(Attribute attr);
  /// The defaults if `function` has no such attribute.
  static StepSettings get(Operation *function);
  void attachTo(Operation *function) const;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DIALECT_STEPSETTINGS_H
