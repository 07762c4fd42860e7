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

/// Replaces Shardy's meshes, shardings and constraints with ours. Drops the
/// frameworks' other attributes, unless they will get the module back.
LogicalResult importAnnotations(ModuleOp module, bool keepsOthers = false);

/// Whether `op` is of a framework's dialect.
bool isForeign(Operation *op);

/// Such an op goes with the one around it.
bool isForeignTerminator(Operation *op);

/// The framework's own marks do not outlast importing and inlining.
void markImported(ModuleOp module);

/// Reports an error unless `op` works on static tensors, and each of its
/// regions is one block with a foreign terminator.
LogicalResult checkForeignOp(Operation *op);

/// Replaces foreign ops one by one. Each method takes an op whose operands and
/// results are static tensors and whose regions are one block, and either
/// replaces it or reports why it cannot.
class Importer {
public:
  explicit Importer(MLIRContext *context) : rewriter(context) {}

  // Import.cpp
  LogicalResult run(ModuleOp module);
  LogicalResult import(Operation *op);

private:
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
