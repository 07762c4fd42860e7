//===- Views.h - Following loops through ops --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_ATTENTION_VIEWS_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_ATTENTION_VIEWS_H

#include "Transforms/Common/Einsum.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::mw {

/// A tensor as if it were reshaped to a dimension for each of `loops`, none of
/// which has extent one. So a reshape changes nothing, and ops may merge and
/// part batch and heads as they like.
struct View {
  Value tensor;
  Loops loops;

  bool has(unsigned loop) const { return llvm::is_contained(loops, loop); }
  View skipReshapes() const;
};

/// Whether `op` changes only the shape of a static tensor, and has no
/// annotation.
bool isPlainReshape(Operation *op);

/// Whether `op` is a sum of floats that starts from zero, and only adds.
bool isPlainSum(linalg::LinalgOp op);

/// Whether `op` only transposes or broadcasts its input.
bool isCopy(linalg::LinalgOp op);

/// A Linalg op, with the loops of views that each of its own is made of.
struct NamedOp {
  linalg::LinalgOp op;
  SmallVector<Loops> loops;

  /// Those of its own that have no names yet, unless their extent is one.
  SmallVector<unsigned> getUnnamed();
  View getOperand(OpOperand *operand);
  View getInput(unsigned index) {
    return getOperand(op.getDpsInputOperand(index));
  }
  View getResult() {
    return {op->getResult(0), getOperand(op.getDpsInitOperand(0)).loops};
  }
  int64_t getExtent(unsigned own) { return op.getStaticLoopRanges()[own]; }
};

/// The loops of some views, numbered from zero.
class LoopSpace {
public:
  /// A loop inside which a dimension ends, and the extent of its major part.
  struct Cut {
    unsigned loop;
    int64_t major;
  };

  explicit LoopSpace(ArrayRef<int64_t> extents) : extents(extents) {}

  unsigned size() const { return extents.size(); }
  int64_t getExtent(unsigned loop) const { return extents[loop]; }
  unsigned addLoop(int64_t extent) {
    extents.push_back(extent);
    return size() - 1;
  }

  /// Leaves `loop` its major part, and returns a new loop for the rest.
  unsigned splitLoop(unsigned loop, int64_t minor) {
    extents[loop] /= minor;
    return addLoop(minor);
  }
  SmallVector<int64_t> getShape(const Loops &loops) const;

  /// Names the loops that `operand` has, if each of its dimensions is made of
  /// whole `loops`, and no other operand has named them otherwise.
  bool name(NamedOp &named, OpOperand &operand, const Loops &loops);

  /// The owner of `use`, named by it. It must be a Linalg op with one result
  /// and no annotation, in which each dimension of an operand is one loop.
  std::optional<NamedOp> nameUser(OpOperand &use, const Loops &loops);
  std::optional<NamedOp> nameProducer(const View &result);

  /// The cut for lack of which naming has last failed.
  std::optional<Cut> getMissingCut() const { return missingCut; }

  Indexed materialize(OpBuilder &builder, Location loc, const View &view) const;

private:
  SmallVector<int64_t> extents;
  std::optional<Cut> missingCut;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_ATTENTION_VIEWS_H
