//===- Accumulators.h - Accumulating narrow floats in f32 -------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_ACCUMULATORS_H
#define MESHWRIGHT_LIB_BUILDERS_ACCUMULATORS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::mw {

/// Makes every sum or product that `op` accumulates in a float narrower than
/// f32 accumulate in f32, and rounds it once at the end. Returns the op that
/// now does the reduction, which is `op` if there was nothing to widen.
linalg::LinalgOp widenAccumulators(RewriterBase &rewriter, linalg::LinalgOp op);

/// The same from f32 to f64, if there are many terms. A loop adds them one by
/// one, and would lose the tail of a softmax over a vocabulary. Contractions
/// are left to libraries, which add in blocks.
linalg::LinalgOp widenLongSums(RewriterBase &rewriter, linalg::LinalgOp op);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_ACCUMULATORS_H
