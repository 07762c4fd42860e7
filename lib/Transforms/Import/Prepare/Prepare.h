//===- Prepare.h - The parts of mw-prepare ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_PREPARE_PREPARE_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_PREPARE_PREPARE_H

#include "Transforms/Common/Rewrites.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// Spells all axes in `function` with those of one mesh, which is new if none
/// of the meshes that it uses will do. No names of groups remain.
LogicalResult unifyMeshes(FunctionOpInterface function);

/// Gives each chunk of the fused arguments and results of `function` its own,
/// and splits the ops that compute on them alike.
void splitChunks(FunctionOpInterface function);

/// All that `mw-prepare` does to one function, once its meshes are unified.
void prepareBody(Region &body);

/// The first part of that: folds scalars, and calls `expandIdiom` on every op.
void expandIdioms(Region &body);

/// Replaces `op` with ops that have better rules, if there are such.
void expandIdiom(RewriterBase &rewriter, Operation *op);

/// Replaces `op` with a `tensor.concat`, if that is what it computes.
void raiseConcat(RewriterBase &rewriter, linalg::GenericOp op);

/// Makes `op` read the sources of inputs that are broadcasts or transposes.
/// Returns `op`, or the generic op that has replaced it.
linalg::LinalgOp readThroughCopies(RewriterBase &rewriter, linalg::LinalgOp op);

/// Gives `op` a loop for each of the dimensions that its inputs were collapsed
/// from, and collapses its result instead.
void partMergedLoops(RewriterBase &rewriter, linalg::LinalgOp op);

/// Leaves out of an expand of a collapse what the two undo.
void cancelReshapes(RewriterBase &rewriter, tensor::ExpandShapeOp op);

/// Rewrites a reduction that compares and selects, with or without an index,
/// into reductions that have combiners.
void decomposeSelection(RewriterBase &rewriter, linalg::LinalgOp op);

/// Makes `op` accumulate as a split reduction should: in f32, and starting from
/// the neutral element.
void normalizeAccumulators(RewriterBase &rewriter, linalg::LinalgOp op);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_PREPARE_PREPARE_H
