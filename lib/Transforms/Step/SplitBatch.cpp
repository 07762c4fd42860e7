//===- SplitBatch.cpp - Micro-batches -------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "Dialect/StageSettings.h"
#include "Dialect/StepSettings.h"
#include "Transforms/Common/Signature.h"
#include "Transforms/Step/TimeSplit.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "meshwright/Transforms/Step.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::mw {
#define GEN_PASS_DEF_SPLITBATCH
#include "meshwright/Transforms/Step/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

static bool isSplitOverDevices(Value data) {
  ShardingAttr sharding = getSharding(data);
  return sharding && !sharding.getDims().front().getAxes().empty();
}

/// The arguments whose first dimension may be the batch; those that have it
/// split over devices first.
static SmallVector<Value> findData(FunctionOpInterface function) {
  auto data = llvm::filter_to_vector(
      ValueRange(function.getArguments()), [](Value value) {
        auto type = dyn_cast<RankedTensorType>(value.getType());
        return type && type.getRank() > 0 && type.getDimSize(0) > 0 &&
               !isParameter(value) && !value.use_empty();
      });
  std::ranges::sort(data, {}, [](Value value) {
    return std::pair(!isSplitOverDevices(value),
                     cast<BlockArgument>(value).getArgNumber());
  });
  return data;
}

static LogicalResult splitBatch(FunctionOpInterface function, int64_t count) {
  auto refuse = [&](Location loc) {
    return emitError(loc) << "cannot split the batch into " << count
                          << " micro-batches: ";
  };
  if (!function.getFunctionBody().hasOneBlock())
    return refuse(function.getLoc()) << "the function's body must be one block";
  if (findMicrobatchLoop(function))
    return refuse(function.getLoc()) << "it is split already";
  if (llvm::none_of(function.getArguments(), isParameter))
    return refuse(function.getLoc())
           << "no argument is marked '" << MWDialect::paramAttrName << "'";

  SmallVector<Value> data = findData(function);
  for (Value batch : data) {
    TimeSplit split(function, count, [](Operation *) { return true; });
    if (!split.spreadFrom(batch, {/*dim=*/0, /*stride=*/1})) {
      // It may be a key or a table, unless the annotations say otherwise.
      if (isSplitOverDevices(batch))
        break;
      continue;
    }

    std::optional<Obstacle> obstacle = split.findObstacle(
        [](Operation *op) { return op->hasTrait<OpTrait::IsTerminator>(); });
    if (!obstacle) {
      auto built = buildTimeLoop(split, /*takesWeights=*/true);
      if (auto *loop = std::get_if<scf::ForOp>(&built)) {
        (*loop)->setAttr(microbatchesAttrName,
                         UnitAttr::get(function.getContext()));
        return success();
      }
      obstacle = std::get<Obstacle>(built);
    }
    InFlightDiagnostic error = refuse(obstacle->op->getLoc());
    error << "'" << getDisplayName(obstacle->op).getValue() << "' "
          << obstacle->reason;
    error.attachNote(batch.getLoc())
        << "the batch is the first dimension of this argument";
    return error;
  }

  if (data.empty())
    return refuse(function.getLoc()) << "no argument has one";
  int64_t size = getTensorType(data.front()).getDimSize(0);
  if (size % count != 0)
    return refuse(data.front().getLoc())
           << count << " does not divide its size, " << size;
  return refuse(data.front().getLoc())
         << "the first dimension of the data meets no parameter in ops that "
            "can be split along it";
}

namespace {
struct SplitBatchPass : mw::impl::SplitBatchBase<SplitBatchPass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(ModuleOp module) {
    if (count < 1 || count > Mesh::maxDevices)
      return emitError(UnknownLoc::get(&getContext()),
                       "'microbatches' must be from 1 to ")
             << Mesh::maxDevices;
    auto function = module.lookupSymbol<FunctionOpInterface>(mainFunctionName);
    if (!function || function.isExternal() || getPartitionMesh(function))
      return emitError(module.getLoc(), "micro-batches need a function @")
             << mainFunctionName << " that is not yet partitioned";
    // A schedule from a file has a number of its own.
    std::optional<StageSettings> stages = StageSettings::get(module);
    int64_t parts = stages && count == 1 && !findMicrobatchLoop(function)
                        ? stages->numMicrobatches
                        : count;
    return parts == 1 ? success() : splitBatch(function, parts);
  }
};
} // namespace
