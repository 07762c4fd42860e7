//===- Views.h - Following loops through ops --------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_VIEWS_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_VIEWS_H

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

/// A Linalg op, with the loops of views that each of its own is made of.
struct NamedOp {
  linalg::LinalgOp op;
  SmallVector<Loops> loops;
  /// Those of its own that no result has, and that have no names yet.
  SmallVector<unsigned> reduced;

  View getOperand(OpOperand *operand);
  View getInput(unsigned index) {
    return getOperand(op.getDpsInputOperand(index));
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

  /// The op that makes `result`, if it has no annotation, each dimension of its
  /// operands is one loop, and each of its result is made of whole loops.
  std::optional<NamedOp> nameProducer(const View &result);

  /// The cut for lack of which `nameProducer` has last failed.
  std::optional<Cut> getMissingCut() const { return missingCut; }

  Indexed materialize(OpBuilder &builder, Location loc, const View &view) const;

private:
  SmallVector<int64_t> extents;
  std::optional<Cut> missingCut;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_SEQUENCEPARALLEL_VIEWS_H
