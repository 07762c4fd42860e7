//===- Importer.h - The parts of mw-import ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_FOREIGN_IMPORTER_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_FOREIGN_IMPORTER_H

#include "Transforms/Import/Foreign/ForeignOp.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::mw {

/// Replaces Shardy's meshes, shardings and constraints with ours.
LogicalResult importAnnotations(ModuleOp module);

/// Replaces foreign ops one by one. Each method takes an op whose operands and
/// results are static tensors and whose regions are one block, and either
/// replaces it or reports why it cannot.
class Importer {
public:
  explicit Importer(MLIRContext *context) : rewriter(context) {}

  // Import.cpp
  LogicalResult run(ModuleOp module);

private:
  LogicalResult import(Operation *op);

  // Signedness.cpp
  void dropSignedness(FunctionOpInterface function);

  // Shardy.cpp
  LogicalResult importManualComputation(Operation *op);

  // Collectives.cpp
  LogicalResult importAllReduce(Operation *op);
  LogicalResult importAllGather(Operation *op);
  LogicalResult importReduceScatter(Operation *op);
  LogicalResult importAllToAll(Operation *op);
  LogicalResult importPermute(Operation *op);
  LogicalResult importPartitionId(Operation *op);

  // ControlFlow.cpp
  LogicalResult importWhile(Operation *op);
  LogicalResult importBranch(Operation *op);
  LogicalResult importBarrier(Operation *op);

  // Contractions.cpp
  LogicalResult importDotGeneral(Operation *op);
  LogicalResult importAttention(Operation *op);

  // Scatters.cpp
  LogicalResult importScatter(Operation *op);
  LogicalResult importTorchScatter(Operation *op);
  LogicalResult importSelectAndScatter(Operation *op);

  // Networks.cpp
  LogicalResult importSort(Operation *op);
  LogicalResult importScan(Operation *op);

  IRRewriter rewriter;
  /// The operands of foreign ops that had unsigned elements.
  DenseSet<OpOperand *> unsignedUses;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_FOREIGN_IMPORTER_H
