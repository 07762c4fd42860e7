//===- LowerExperts.cpp - Replaces the mw.moe ops -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Dialect/Combiners.h"
#include "Transforms/Common/Einsum.h"
#include "Transforms/Common/Rewrites.h"
#include "Transforms/Import/Experts/Dispatch.h"
#include "meshwright/Transforms/Layouts.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::mw {
#define GEN_PASS_DEF_LOWEREXPERTS
#include "meshwright/Transforms/Import/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

/// Whether the float `first` comes before `second`, leaving ties aside.
static Int outranks(ImplicitLocOpBuilder &builder, Value first, Value second) {
  auto compare = [&](arith::CmpFPredicate predicate, Value lhs) {
    return Int(builder, arith::CmpFOp::create(builder, predicate, lhs, second));
  };
  Int isAboveOrNan = compare(arith::CmpFPredicate::UGT, first);
  return isAboveOrNan & compare(arith::CmpFPredicate::ORD, second);
}

/// Counts the experts that come before each, so that nothing is sorted.
static void lowerTopK(TopKOp op) {
  enum Loop : uint8_t { Token, Expert, Rival, Choice };
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  EinsumBuilder einsum(builder);
  TableBuilder tables(builder);
  Type i32 = builder.getI32Type();
  Indexed scores{op.getScores(), {Token, Expert}};
  Indexed places = einsum.reduce(
      Combiner::Sum, {scores, {scores.tensor, {Token, Rival}}}, scores.loops,
      i32, [&](ValueRange in) {
        Int expert = tables.getPosition(1), rival = tables.getPosition(2);
        Int tie = (rival < expert).select(1, 0);
        Int unlessAhead = outranks(builder, in[0], in[1]).select(0, tie);
        return tables.toEntry(
            outranks(builder, in[1], in[0]).select(1, unlessAhead));
      });

  auto choose = [&](Value result, function_ref<Value(Value)> describe) {
    RankedTensorType type = getTensorType(result);
    Value zeros = einsum.fillWithZeros(type.getShape(), type.getElementType());
    auto addIfChosen = [&](ValueRange in) {
      Value isChosen =
          arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, in[0],
                                tables.toEntry(tables.getPosition(1)));
      Value zero = buildZero(builder, op.getLoc(), type.getElementType());
      return buildCombine(
          builder, op.getLoc(), Combiner::Sum, in[2],
          arith::SelectOp::create(builder, isChosen, describe(in[1]), zero));
    };
    result.replaceAllUsesWith(
        einsum.update({zeros, {Token, Choice}}, {places, scores}, addIfChosen)
            .tensor);
  };
  choose(op.getWeights(), [](Value score) { return score; });
  choose(op.getIds(),
         [&](Value) { return tables.toEntry(tables.getPosition(2)); });
}

/// `matrix` with rows of `fill` added, up to `length`.
static Value padRows(ImplicitLocOpBuilder &builder, Value matrix,
                     int64_t length, TypedAttr fill) {
  RankedTensorType type = getTensorType(matrix);
  if (getLength(matrix) == length)
    return matrix;
  if (getLength(matrix) == 0)
    return EinsumBuilder(builder).fill({length, type.getDimSize(1)}, fill);
  return tensor::createPadHighOp(type.clone({length, type.getDimSize(1)}),
                                 matrix,
                                 arith::ConstantOp::create(builder, fill),
                                 /*nofold=*/false, builder.getLoc(), builder);
}

static Tokens addIdleTokens(ImplicitLocOpBuilder &builder, DispatchStartOp op) {
  DispatchSizes sizes = op.getSizes();
  int64_t length = sizes.devices * sizes.tokens;
  auto padWithZeros = [&](Value matrix) {
    return padRows(builder, matrix, length,
                   builder.getZeroAttr(getElementTypeOrSelf(matrix)));
  };
  return {padWithZeros(op.getTokens()),
          padRows(builder, op.getIds(), length, builder.getI32IntegerAttr(-1)),
          padWithZeros(op.getWeights())};
}

static void lowerDispatch(DispatchStartOp start, bool isForOneDevice) {
  DispatchFinishOp finish = start.getFinish();
  // Only an exchange has tables, so one device may need both lowerings.
  ExchangeLowering exchange(start);
  std::unique_ptr<DispatchLowering> direct =
      isForOneDevice ? createOneDeviceLowering(start) : nullptr;
  DispatchLowering &lowering = direct ? *direct : exchange;
  bool needsBoth = direct && llvm::any_of(finish.getRouting().getUsers(),
                                          llvm::IsaPred<RoutingTableOp>);

  ImplicitLocOpBuilder builder(start.getLoc(), start);
  auto at = [&](Operation *op) -> ImplicitLocOpBuilder & {
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
    return builder;
  };
  Tokens tokens = addIdleTokens(builder, start);
  lowering.start(builder, tokens);
  finish.getRows().replaceAllUsesWith(lowering.finish(at(finish)));
  if (needsBoth) {
    exchange.start(builder, tokens);
    exchange.finish(builder);
  }

  for (Operation *user : finish.getRouting().getUsers())
    llvm::TypeSwitch<Operation *>(user)
        .Case([&](GroupedMatmulOp op) {
          op.replaceAllUsesWith(
              lowering.multiply(at(op), op.getRows(), op.getMatrices()));
        })
        .Case([&](RoutingTableOp op) {
          op.replaceAllUsesWith(exchange.buildTable(at(op), op));
        })
        .Case([&](CombineStartOp op) {
          auto end = cast<CombineFinishOp>(*op->user_begin());
          lowering.startCombine(at(op), op.getRows());
          Value padded = lowering.finishCombine(at(end));
          ArrayRef<int64_t> shape = end.getType().getShape();
          Value empty = buildIfEmpty(builder, end.getLoc(), padded, shape);
          end.replaceAllUsesWith(
              empty ? empty
                    : buildSliceAlong(builder, end.getLoc(), padded, 0,
                                      builder.getIndexAttr(0), shape[0]));
        });
}

namespace {
struct LowerExpertsPass : mw::impl::LowerExpertsBase<LowerExpertsPass> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa<TopKOp, DispatchStartOp, DispatchFinishOp, GroupedMatmulOp,
              RoutingTableOp, CombineStartOp, CombineFinishOp>(op))
        ops.push_back(op);
    });
    if (ops.empty())
      return markAllAnalysesPreserved();

    IRRewriter rewriter(&getContext());
    for (Operation *op : ops)
      detachAnnotations(rewriter, op);
    for (Operation *op : ops) {
      if (auto topK = dyn_cast<TopKOp>(op))
        lowerTopK(topK);
      else if (auto start = dyn_cast<DispatchStartOp>(op))
        lowerDispatch(start, oneDevice);
    }
    for (Operation *op : ops) {
      op->dropAllUses();
      op->erase();
    }
  }
};
} // namespace
