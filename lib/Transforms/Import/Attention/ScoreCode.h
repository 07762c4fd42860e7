//===- ScoreCode.h - Scalar code on scores ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_ATTENTION_SCORECODE_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_ATTENTION_SCORECODE_H

#include "Transforms/Import/Attention/Views.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::mw {

/// The float that `value` extends or rounds, or else itself.
Value skipCasts(Value value);

/// The elementwise ops of an attention, fused into scalar code in a block of
/// its own, so that it can run on any part of the scores.
class ScoreCode {
public:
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

  /// The arguments that `root` is made from, but for those behind `limit`.
  SetVector<Value> getSources(Value root, Value limit = nullptr);

  /// Copies the code of `root` to where `builder` inserts. `mapping` must have
  /// every argument that it needs.
  static Value emit(OpBuilder &builder, Value root, IRMapping &mapping);

  /// The scalar, or the tensor's element, that each of some arguments is.
  llvm::MapVector<Value, View> inputs;

private:
  Block block;
  llvm::SmallMapVector<unsigned, Value, 4> positions;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_ATTENTION_SCORECODE_H
