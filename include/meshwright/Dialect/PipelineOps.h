//===- PipelineOps.h - Stages and their transfers ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_PIPELINEOPS_H
#define MESHWRIGHT_DIALECT_PIPELINEOPS_H

#include "meshwright/Dialect/Ops.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

#include "meshwright/Dialect/PipelineEnums.h.inc"

#define GET_OP_CLASSES
#include "meshwright/Dialect/PipelineOps.h.inc"

namespace mlir::mw {

/// On the module of a pipelined program: its axis and schedule.
constexpr StringLiteral stagesAttrName = "mw.stages";
/// On a `mw.barrier` after which a stage must end.
constexpr StringLiteral cutAttrName = "mw.cut";
/// On the arguments and results of a pipelined function: who holds each.
constexpr StringLiteral ranksAttrName = "mw.ranks";
/// On the function of a rank, and on those of its passes.
constexpr StringLiteral rankAttrName = "mw.rank";
/// On the arguments of a pass that are totals, which it may overwrite.
constexpr StringLiteral totalAttrName = "mw.total";

/// The body of `function` if it is pipelined, or else null.
DispatchOp getDispatch(FunctionOpInterface function);

/// The ranks that hold an argument or a result. Empty outside a pipeline.
ArrayRef<int64_t> getArgumentRanks(FunctionOpInterface function,
                                   unsigned index);
ArrayRef<int64_t> getResultRanks(FunctionOpInterface function, unsigned index);

/// The rank whose code `function` is, if any.
std::optional<int64_t> getRank(FunctionOpInterface function);

} // namespace mlir::mw

#endif // MESHWRIGHT_DIALECT_PIPELINEOPS_H
