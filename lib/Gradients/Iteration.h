//===- Iteration.h - One iteration of a Linalg op ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The backward pass of a Linalg op runs over the op's own loops. Each iteration
// recomputes what it needs of the body, and sweeps back through it.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_GRADIENTS_ITERATION_H
#define MESHWRIGHT_LIB_GRADIENTS_ITERATION_H

#include "Builders/Padding.h"
#include "Gradients/Formula.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::mw {

/// The loops of `op` along which `map` may reach an element more than once.
SmallVector<unsigned> getRevisitingLoops(linalg::LinalgOp op, AffineMap map);

class Iteration {
public:
  virtual ~Iteration() = default;
  Iteration(const Iteration &) = delete;
  Iteration &operator=(const Iteration &) = delete;

  /// The sweep of the body.
  ReverseSweep &getSweep() { return *sweep; }
  Formula toFormula(Value scalar) {
    return {sweep->getBuilder(), op.getLoc(), scalar};
  }

  /// The element that `map` picks from `tensor`, a value of the backward pass.
  Formula read(Value tensor, AffineMap map) {
    return toFormula(readElement(sweep->getBuilder(), tensor, map));
  }
  Value getIndex(unsigned loop) { return getIndex(sweep->getBuilder(), loop); }

protected:
  Iteration(ReverseSweep &outer, linalg::LinalgOp op) : outer(outer), op(op) {}

  /// Starts the sweep at `builder`. See `ReverseSweep::enter` for `seed`.
  void start(const OpBuilder &builder, Value seed);

  virtual Value readElement(OpBuilder &builder, Value tensor,
                            AffineMap map) = 0;
  virtual Value getIndex(OpBuilder &builder, unsigned loop) = 0;

  ReverseSweep &outer;
  linalg::LinalgOp op;
  std::unique_ptr<ReverseSweep> sweep;

private:
  Value supplyPrimal(OpBuilder &builder, Value value);
  Value readOperand(OpBuilder &builder, Value operand, AffineMap map);
};

/// The iterations `[begin, begin + extent)` of one loop.
struct LoopSlice {
  unsigned loop;
  int64_t begin;
  int64_t extent;
};

/// An iteration as the body of a new `linalg.generic`, whose inputs are the
/// tensors that it reads. One call of `store`, `reduce` or `add` creates the
/// op. Padding contributes nothing to its result, except to the result's
/// padding.
class GenericIteration : public Iteration {
public:
  /// The loops of `slices` must be unpadded, and appear in maps only alone.
  GenericIteration(ReverseSweep &outer, linalg::LinalgOp op,
                   Value seed = nullptr, ArrayRef<LoopSlice> slices = {});
  ~GenericIteration() override { sweep.reset(); }

  /// Leaves padding out even of loops that the result has, for a result whose
  /// own padding may begin elsewhere.
  void maskAllLoops() { masksAllLoops = true; }

  /// `init` with `scalar` at the elements that `map` picks.
  Value store(Value scalar, Value init, AffineMap map);

  /// `init` with `scalar` combined into them.
  Value reduce(Value scalar, Value init, AffineMap map, Combiner combiner);

  /// Reduces by sum into `sum`, or if that is null into zeros of `sizes`.
  Value add(Value scalar, Value sum, ArrayRef<OpFoldResult> sizes,
            AffineMap map);

private:
  Value readElement(OpBuilder &builder, Value tensor, AffineMap map) override;
  Value getIndex(OpBuilder &builder, unsigned loop) override;

  bool needsMask(unsigned loop, AffineMap map) const;
  Value mask(Value scalar, AffineMap map, Combiner combiner);
  bool maskInputs(ArrayRef<PaddedDim> loops);
  void sliceInputs();
  void addMissingLoops(AffineMap map);
  Value create(Value init, AffineMap map, function_ref<Value(Value)> update);

  Region body;
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  SmallVector<LoopSlice> slices;
  bool masksAllLoops = false;
};

/// An iteration at given positions, which reads elements one by one.
class ScalarIteration : public Iteration {
public:
  ScalarIteration(ReverseSweep &outer, linalg::LinalgOp op,
                  const OpBuilder &builder, ValueRange positions, Value seed)
      : Iteration(outer, op), positions(positions) {
    start(builder, seed);
  }

private:
  Value readElement(OpBuilder &builder, Value tensor, AffineMap map) override;
  Value getIndex(OpBuilder &, unsigned loop) override {
    return positions[loop];
  }

  SmallVector<Value> positions;
};

/// The extent of one of the loops of the forward op `op`.
OpFoldResult getLoopExtent(ReverseSweep &sweep, linalg::LinalgOp op,
                           unsigned loop);

/// The `mw.valid_extents` of `op`.
SmallVector<ValidExtentAttr> getValidExtents(Operation *op);

/// The padded loops of `op` for which `isWanted` holds.
SmallVector<PaddedDim> buildPaddedLoops(OpBuilder &builder, linalg::LinalgOp op,
                                        function_ref<bool(unsigned)> isWanted);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_GRADIENTS_ITERATION_H
