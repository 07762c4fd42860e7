//===- Checker.h - Follows values through a device --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The checker runs a function once, and repeats only loops. In place of a value
// it computes what is known of it, its *facts*; Facts.h has an example. It does
// not use MLIR's dataflow solver: with the smallest of lattices that takes
// about as long as parsing, and this runs in every pipeline. Nor does the
// solver keep the calls of one function apart.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PARTITION_VERIFYSPMD_CHECKER_H
#define MESHWRIGHT_LIB_TRANSFORMS_PARTITION_VERIFYSPMD_CHECKER_H

#include "Transforms/Partition/VerifySpmd/Facts.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// `axes` of the mesh that `user` calls `name`, as axes of `mesh`.
std::optional<AxisList> resolveOn(MeshOp mesh, Operation *user,
                                  FlatSymbolRefAttr name, AxisListAttr axes);

/// The operands of `op` and of its terminators that decide where it branches.
SmallVector<OpOperand *> getConditions(RegionBranchOpInterface op);

/// Checks one partitioned function.
class SpmdChecker {
public:
  SpmdChecker(FunctionOpInterface entry, MeshOp mesh, const AxisPieces &pieces,
              bool checkGradients)
      : entry(entry), mesh(mesh), pieces(pieces),
        checkGradients(checkGradients) {}

  LogicalResult run();

private:
  /// An operand that decides whether the current op runs.
  struct Condition {
    OpOperand *use;
    AxisSet varying;
    bool operator==(const Condition &) const = default;
  };

  /// A function that is being visited. A recursive call joins its frame.
  struct Frame {
    FunctionOpInterface function;
    /// Null for the entry function.
    CallOpInterface call;
    SmallVector<Facts> results = {};
    /// Those under which it calls itself.
    SmallVector<Condition> conditions = {};
    bool isRecursive = false;
    bool hasChanged = false;
  };

  // Checker.cpp: the table of facts, and the function's boundary.
  Facts get(Value value) const;
  void set(Value value, const Facts &facts);
  void define(Value value, Contents contents, ArrayRef<Split> dims = {});
  bool join(Facts &into, const Facts &other);
  bool join(Value into, const Facts &other);
  ArrayRef<Split> save(ArrayRef<Split> dims);
  Splits getSplits(const Layout &layout) const;
  Contents getReplicated() const { return {.complete = pieces.getAll()}; }
  void defineArgument(BlockArgument argument);
  void checkResult(OpOperand &returned, Contents contents);
  void visit(Block &block);
  void visit(Operation *op);

  // ControlFlow.cpp
  void repeat(function_ref<bool()> step);
  Contents decide(ArrayRef<OpOperand *> uses);
  void pushConditions(ArrayRef<OpOperand *> uses);
  Contents visitRegion(Region &region);
  void visitRegionBranch(RegionBranchOpInterface op);
  Contents visitFunction(Frame &frame);
  void visitCall(CallOpInterface call);
  void visitOpaque(Operation *op);
  void forward(ValueRange from, ValueRange to);
  void visitGradientRegion(Operation *op);

  // Collectives.cpp
  std::optional<AxisList> resolve(Operation *op, FlatSymbolRefAttr meshName,
                                  AxisListAttr axes);
  void visitAxisIndex(AxisIndexOp op);
  void visitCollective(CollectiveOpInterface op);
  struct Transit;

  // Arithmetic.cpp: what ops make of partial results.
  Contents requireComplete(Operation *op, Contents contents,
                           AxisSet along = ~AxisSet{0});
  Contents requireCombiner(Operation *op, Contents contents, Combiner combiner);
  Contents settle(Operation *op, Contents contents);
  Contents combine(Operation *op, Combiner combiner, Contents lhs,
                   Contents rhs);
  Contents scale(Operation *op, Contents lhs, const Contents &rhs);
  Contents multiply(Operation *op, const Contents &lhs, const Contents &rhs);
  Contents computeArithmetic(Operation *op);
  void visitConstant(Operation *op);

  // Tensors.cpp
  Splits getReshapedSplits(Operation *op);
  void defineByRule(Operation *op, Contents contents);
  void visitTensorOp(Operation *op);
  void visitScatter(Operation *op);

  // Opaque.cpp
  void visitByStatedRule(OpaqueOp op);
  void visitAttention(Operation *op);
  void visitByRule(Operation *op, const ShardingRule &rule,
                   const FactorAxes &axes);

  // Structured.cpp
  Splits getLoopSplits(linalg::LinalgOp op, ArrayRef<AffineMap> maps);
  void visitStructured(linalg::LinalgOp op);

  // Diagnostics.cpp
  using Property = AxisSet Contents::*;
  Diagnostic *report(Operation *op, const Twine &message);
  std::string format(AxisSet axes) const;
  SmallVector<Value> getSources(Value value);
  Value findOrigin(ArrayRef<Value> values, Property property, AxisSet axes);
  void explain(Diagnostic *error, ArrayRef<Value> values, Property property,
               AxisSet axes);
  void reportPendingUse(Operation *op, AxisSet axes, Combiner combiner);
  void reportMixedSum(Operation *op, AxisSet axes);
  void reportDivergence(Operation *op, const Condition &condition,
                        AxisSet axes);
  void reportMissingAction(Operation *op, AxisSet axes);
  void reportSecondAction(Operation *op, AxisSet axes);

  FunctionOpInterface entry;
  MeshOp mesh;
  const AxisPieces &pieces;
  bool checkGradients;
  /// Along these axes devices compute what they like, so no value is partial.
  AxisSet manualAxes = 0;

  /// Facts lie in the order of the program, which keeps the table small and a
  /// recent value's facts in the cache.
  DenseMap<Value, Facts *> facts;
  llvm::BumpPtrAllocator allocator;
  /// The Linalg op whose body is being visited, if any. Its scalars are kept
  /// apart and dropped afterwards, and its faults are reported at it.
  Operation *structuredOp = nullptr;
  llvm::SmallDenseMap<Value, Facts, 16> bodyFacts;
  /// All that the program has written to memory.
  Contents memory;
  /// The groups over which the program has broadcast so far.
  llvm::SmallDenseSet<AxisSet> broadcastGroups;

  SmallVector<Condition> conditions;
  SmallVector<Frame *> frames;
  SymbolTableCollection symbols;

  /// Errors wait until the end, as a loop's hold only once its facts settle.
  struct Finding {
    Operation *op;
    Diagnostic error;
  };
  std::vector<Finding> findings;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_PARTITION_VERIFYSPMD_CHECKER_H
