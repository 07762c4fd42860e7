//===- Flow.h - Computing on chunks one by one ------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_CHUNKS_FLOW_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_CHUNKS_FLOW_H

#include "Dialect/Chunks.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::mw {

/// Pushes concatenations of chunks through their users, until slices take them
/// apart again. An op that runs along a fused dimension becomes one for each
/// chunk, and so do the ops that make its other operands.
class ChunkFlow {
public:
  /// May replace an argument with its chunks, and then returns them.
  using ArgumentSplitter =
      std::function<SmallVector<Value>(BlockArgument, const Chunks &)>;

  explicit ChunkFlow(ArgumentSplitter splitArgument)
      : splitArgument(std::move(splitArgument)) {}

  /// Returns the concatenation of `pieces`, which `spread` will push on.
  Value join(OpBuilder &builder, Location loc, ValueRange pieces, size_t dim);
  void spread();

  /// The chunks of `value`, if it is such a concatenation.
  Chunks getChunks(Value value) const;

  /// The chunks of an operand, as values of their own.
  SmallVector<Value> getPieces(OpOperand &use, const Chunks &chunks);

  /// Tells the user where a concatenation stays.
  void finish();

private:
  void splitUser(OpOperand &use, const Chunks &chunks);
  /// Returns nothing if the op that makes `value` cannot be split.
  SmallVector<Value> splitProducer(OpResult value, const Chunks &chunks);

  // Each returns the chunks of the op's first result, if it could be split.
  SmallVector<Value> splitLoop(linalg::LinalgOp op, OpOperand &operand,
                               const Chunks &chunks);
  SmallVector<Value> splitElementwise(Operation *op, const Chunks &chunks);
  SmallVector<Value> splitReshape(Operation *op, const Chunks &from,
                                  const Chunks &to);
  SmallVector<Value> splitPlacement(Operation *op, const Chunks &chunks);
  /// These two are for an op that leaves the fused dimension as it is.
  SmallVector<Value> splitPad(tensor::PadOp op, const Chunks &chunks);
  SmallVector<Value> splitInsertion(tensor::InsertSliceOp op,
                                    const OpOperand &fused,
                                    const Chunks &chunks);
  void splitSlice(tensor::ExtractSliceOp op, const Chunks &chunks);

  /// If an `scf.for` carries the value, it will carry the chunks instead. That
  /// replaces the op, and so waits until no other is being split.
  void noteCarried(Value value, const Chunks &chunks);
  void noteCarried(OpOperand &use, const Chunks &chunks);
  void splitCarried(BlockArgument argument, const Chunks &chunks);

  /// Leaves `op` dead but in place, so that no list holds an erased op.
  void replace(Operation *op, ValueRange values);
  void replaceWithJoined(Operation *op, ValueRange pieces, size_t dim);

  ArgumentSplitter splitArgument;
  llvm::SetVector<Operation *> concats;
  size_t numSpread = 0;
  llvm::MapVector<BlockArgument, Chunks> carried;
  /// The ops that have been replaced, or are about to be.
  DenseSet<Operation *> done;
  unsigned depth = 0;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_CHUNKS_FLOW_H
