//===- ScoreCode.h - Scalar code on scores ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_SCORECODE_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_SCORECODE_H

#include "Transforms/Common/Einsum.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::mw {

/// The elementwise ops of an attention, fused into scalar code in a block of
/// its own, so that it can run on any part of the scores.
class ScoreCode {
public:
  /// The tensor whose element each of some arguments of the block is.
  using Inputs = llvm::MapVector<Value, Indexed>;

  Block &getBlock() { return block; }

  /// An argument whose meaning the caller knows.
  Value addArgument(Type type, Location loc) {
    return block.addArgument(type, loc);
  }

  /// The argument for the position along `loop`.
  Value getPosition(unsigned loop, Location loc);
  std::optional<unsigned> getLoop(Value argument) const;

  /// Computes the position along `loop` from others, through `builder`.
  void replacePosition(ImplicitLocOpBuilder &builder, unsigned loop,
                       function_ref<Value()> compute);

  /// The arguments and the values from outside that `root` is made from,
  /// leaving out those behind `limit`.
  SetVector<Value> getSources(Value root, Value limit = nullptr);

  /// The derivative of `root` by the argument `variable`, or null if an op on
  /// the way has none that is safe at masked positions.
  Value differentiate(Value root, Value variable);

  /// Copies the code of `root` to where `builder` inserts. `mapping` must have
  /// every argument that it needs, other than positions.
  Value emit(OpBuilder &builder, Value root, IRMapping &mapping,
             function_ref<Value(unsigned loop)> buildPosition);

  Inputs inputs;

private:
  Block block;
  llvm::SmallMapVector<unsigned, Value, 4> positions;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_SCORECODE_H
