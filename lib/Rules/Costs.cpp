//===- Costs.cpp - What upstream's ops and ours take to run ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/StructuredOps.h"
#include "Rules/Models.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/CastInterfaces.h"

using namespace mlir;
using namespace mlir::mw;
using Reads = Movement::Reads;
using Values = Movement::Values;

/// Whether `op` is a contraction or a convolution.
static bool multipliesMatrices(linalg::LinalgOp op) {
  if (!isSumOfProducts(op))
    return false;
  // A sum over an elementwise product, such as the gradient of a scale, does
  // not count when it is written as two ops either.
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  return !isa<linalg::GenericOp>(op) || !maps[0].isIdentity() ||
         !maps[1].isIdentity();
}

static Values classifyValues(linalg::LinalgOp op) {
  Block &body = *op.getBlock();
  if (body.getTerminator()->getOperand(0) == body.getArgument(0))
    return Values::Unchanged;
  return llvm::all_of(body.without_terminator(), llvm::IsaPred<CastOpInterface>)
             ? Values::Converted
             : Values::Computed;
}

namespace {

struct LinalgCost : CostOpInterface::FallbackModel<LinalgCost> {
  OpWork getWork(Operation *op) const {
    auto structured = cast<linalg::LinalgOp>(op);
    OpWork work = getStreamingWork(op);
    for (OpOperand &init : structured.getDpsInitsMutable())
      if (!readsOperand(structured, &init))
        work.bytesRead -= getTensorBytes(init.get().getType());
    if (multipliesMatrices(structured)) {
      work.flops = 2 * getVolume(structured.getStaticLoopRanges());
      work.flopType = getElementTypeOrSelf(op->getOperand(0));
    }
    return work;
  }

  Movement getMovement(Operation *op) const {
    auto structured = cast<linalg::LinalgOp>(op);
    if (op->getNumResults() != 1 || structured.getNumReductionLoops() > 0 ||
        !isMemoryEffectFree(op))
      return {};
    auto isScalarOp = [](Operation &nested) {
      return nested.getNumRegions() == 0 &&
             llvm::none_of(nested.getOperandTypes(), llvm::IsaPred<ShapedType>);
    };
    if (structured.getNumDpsInputs() != 1 ||
        readsOperand(structured, &op->getOpOperand(1)) ||
        !structured.getIndexingMapsArray().back().isPermutation() ||
        !llvm::all_of(*structured.getBlock(), isScalarOp))
      return {.fuses = true};
    return Movement::between(op->getOperand(0).getType(),
                             op->getResult(0).getType(),
                             classifyValues(structured));
  }

  Value getViewed(Operation *, OpResult) const { return nullptr; }
};

/// For ops that do no arithmetic. If `isView`, each result shares the memory of
/// the operand with its number.
template <bool isView, Reads reads = Reads::Many,
          Values values = Values::Unchanged, bool fuses = true>
struct MoveCost
    : CostOpInterface::FallbackModel<MoveCost<isView, reads, values, fuses>> {
  OpWork getWork(Operation *op) const {
    return isView ? OpWork() : getStreamingWork(op);
  }
  Movement getMovement(Operation *) const { return {reads, values, fuses}; }
  Value getViewed(Operation *op, OpResult result) const {
    return isView ? op->getOperand(result.getResultNumber()) : nullptr;
  }
};

/// For ops that write their first operand into their second, in place.
struct InsertCost : CostOpInterface::FallbackModel<InsertCost> {
  OpWork getWork(Operation *op) const {
    Type type = op->getOperand(0).getType();
    double bytes =
        isa<TensorType>(type) ? getTensorBytes(type) : getElementBytes(type);
    return {.bytesRead = bytes, .bytesWritten = bytes};
  }
  Movement getMovement(Operation *) const {
    return {Reads::Many, Values::Unchanged, /*fuses=*/true};
  }
  Value getViewed(Operation *, OpResult) const { return nullptr; }
};

} // namespace

template <typename Model, typename... Ops>
static void attach(MLIRContext *context) {
  (OperationName(Ops::getOperationName(), context)
       .template attachInterface<Model>(),
   ...);
}

void mw::registerCosts(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, linalg::LinalgDialect *) {
    for (RegisteredOperationName name : context->getRegisteredOperations())
      if (name.hasInterface<linalg::LinalgOp>())
        name.attachInterface<LinalgCost>();
  });
  registry.addExtension(+[](MLIRContext *context, arith::ArithDialect *) {
    attach<MoveCost<false, Reads::Many, Values::Computed>, arith::AddFOp>(
        context);
  });
  registry.addExtension(+[](MLIRContext *context, tensor::TensorDialect *) {
    using namespace tensor;
    attach<MoveCost<true, Reads::EachOnce>, CastOp, CollapseShapeOp,
           ExpandShapeOp>(context);
    attach<MoveCost<true, Reads::EachOnce, Values::Computed>, BitcastOp>(
        context);
    attach<MoveCost<true, Reads::AtMostOnce>, ExtractSliceOp>(context);
    attach<MoveCost<true>, ReshapeOp>(context);
    attach<MoveCost<false, Reads::AtMostOnce, Values::Computed>, PadOp>(
        context);
    attach<MoveCost<false>, ConcatOp, EmptyOp, FromElementsOp, GatherOp,
           GenerateOp, tensor::ScatterOp, SplatOp>(context);
    attach<InsertCost, InsertOp, InsertSliceOp>(context);
  });
  registry.addExtension(+[](MLIRContext *context, MWDialect *) {
    attach<MoveCost<true>, CommActionOp, StopGradientOp>(context);
    // The places of these are their whole meaning.
    attach<MoveCost<true, Reads::Many, Values::Unchanged, /*fuses=*/false>,
           BarrierOp, RaggedWaitOp, WaitOp>(context);
  });
}
