//===- Positions.h - Both passes along one line -----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The ops of the forward pass number the *positions*. Each op of the backward
// pass gets that of the op whose gradient it helps to compute, so a stage is a
// range of positions. Nothing in the IR says which op that is, but what it
// reads does:
//
//   0: %h = matmul(%x, %w1)      0: %dw1 = matmul(%x, %dh)    reads %x
//   1: %a = gelu(%h)             1: %dh = gelu'(%h, %da)      reads %h
//   2: %y = matmul(%a, %w2)      2: %da = matmul(%dy, %w2)    reads %w2
//
// Values of the forward pass can be sent either way, so any choice is correct
// in which no op of the backward pass lies after one that it reads.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_POSITIONS_H
#define MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_POSITIONS_H

#include "Dialect/StageSettings.h"
#include "Transforms/Stages/Cut/Copies.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::mw::stages {

class Positions {
public:
  /// `forwardEnd` is null if the loop has no backward pass.
  Positions(scf::ForOp loop, Operation *forwardEnd, const Copies &copies,
            const StageSettings &settings);

  /// The number of positions, which is at least one.
  size_t size() const { return numPositions; }

  /// All ops of the loop's body that are not copied, in their order.
  ArrayRef<Operation *> getForward() const { return forward; }
  ArrayRef<Operation *> getBackward() const { return backward; }
  size_t at(Operation *op) const { return positions.at(op); }
  std::optional<size_t> find(Operation *op) const;

  /// For each source, the positions at which the forward pass reads it, sorted.
  using Uses = llvm::MapVector<Value, SmallVector<size_t, 2>>;
  const Uses &getUses() const { return uses; }
  /// The last of those up to `bound`, or else the first. Empty if `value` has
  /// no source that the forward pass reads.
  std::optional<size_t> findUse(Value value, size_t bound) const;

private:
  void findPasses(Operation *forwardEnd,
                  const DenseSet<Operation *> &preparations);
  void placeForward(const DenseSet<Operation *> &preparations);
  void placeSideOps(ArrayRef<Operation *> ops);
  void findUses();
  DenseMap<Operation *, size_t> findLowerBounds() const;
  void placeBackward();
  DenseMap<Value, SmallVector<size_t, 2>> findUsesOfTotals() const;
  void lowerBranches();
  /// Calls `visit` on the op of the body that holds each use of a result.
  void forEachUser(Operation *op, function_ref<void(Operation *)> visit) const;

  scf::ForOp loop;
  const Copies &copies;
  const StageSettings &settings;
  SmallVector<Operation *> forward, backward;
  DenseMap<Operation *, size_t> positions;
  size_t numPositions = 0;
  Uses uses;
  /// The last position at which the forward pass makes or reads each value.
  DenseMap<Value, size_t> lastReads;
};

} // namespace mlir::mw::stages

#endif // MESHWRIGHT_LIB_TRANSFORMS_STAGES_CUT_POSITIONS_H
