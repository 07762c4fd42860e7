//===- Rewrites.cpp - Rewrites that keep annotations ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Rewrites.h"
#include "meshwright/Dialect/Annotations.h"
#include "mlir/Analysis/CallGraph.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/Inliner.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/SCCIterator.h"

using namespace mlir;
using namespace mlir::mw;

void mw::detachAnnotations(RewriterBase &rewriter, Operation *op) {
  OpBuilder::InsertionGuard guard(rewriter);
  rewriter.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    if (ShardingAttr sharding = getSharding(result)) {
      auto constraint = ShardingConstraintOp::create(rewriter, op->getLoc(),
                                                     result, sharding);
      rewriter.replaceAllUsesExcept(result, constraint, constraint);
    }
  }
  op->removeDiscardableAttr(MWDialect::shardingAttrName);
}

void mw::inlineFirstRegion(Operation *op) {
  IRRewriter rewriter(op->getContext());
  Operation *yield = op->getRegion(0).front().getTerminator();
  rewriter.inlineBlockBefore(yield->getBlock(), op, op->getOperands());
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

void mw::eraseDeadOps(Region &region) {
  // Users first. A region's own reverse walk still takes its ops in order.
  for (Block &block : llvm::reverse(region))
    for (Operation &top : llvm::make_early_inc_range(llvm::reverse(block)))
      top.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
        if (!isa<ShardingConstraintOp>(op) && isOpTriviallyDead(op))
          op->erase();
      });
}

static bool isGlobalFunction(FunctionOpInterface function) {
  return function && !function.isExternal() &&
         !function->hasAttr(MWDialect::partitionedAttrName);
}

/// Restates the shardings on the callee's signature around `call`.
static void constrainCall(CallOpInterface call, FunctionOpInterface callee) {
  IRRewriter rewriter(call);
  for (auto [index, use] : llvm::enumerate(call.getArgOperandsMutable()))
    if (ShardingAttr sharding = getSharding(callee.getArgument(index)))
      use.set(ShardingConstraintOp::create(rewriter, call.getLoc(), use.get(),
                                           sharding));

  // The caller's own annotation comes after the callee's.
  detachAnnotations(rewriter, call);
  for (OpResult result : call->getResults())
    if (auto sharding = callee.getResultAttrOfType<ShardingAttr>(
            result.getResultNumber(), MWDialect::shardingAttrName))
      setSharding(result, sharding);
  detachAnnotations(rewriter, call);
}

/// Upstream's `inlineCall` splits the caller's block, which takes time in
/// proportion to its length for every call.
static void inlineSingleBlock(CallOpInterface call, Block &body) {
  OpBuilder builder(call);
  IRMapping mapping;
  mapping.map(body.getArguments(), call.getArgOperands());
  for (Operation &op : body.without_terminator())
    builder.clone(op, mapping)->walk([&](Operation *clone) {
      clone->setLoc(CallSiteLoc::get(clone->getLoc(), call.getLoc()));
    });
  for (auto [result, returned] :
       llvm::zip_equal(call->getResults(), body.getTerminator()->getOperands()))
    result.replaceAllUsesWith(mapping.lookup(returned));
}

/// An op whose dialect has no opinion is taken to be at home anywhere.
static bool canInline(InlinerInterface &interface, CallOpInterface call,
                      Region &body) {
  if (body.hasOneBlock()
          ? !body.front().getTerminator()->hasTrait<OpTrait::ReturnLike>()
          : call->getParentOp()->hasTrait<OpTrait::SingleBlock>())
    return false;
  IRMapping mapping;
  return llvm::all_of(body.getOps(), [&](Operation &op) {
    return op.hasTrait<OpTrait::IsTerminator>() ||
           !interface.getInterfaceFor(&op) ||
           interface.isLegalToInline(&op, call->getParentRegion(),
                                     /*wouldBeCloned=*/true, mapping);
  });
}

static LogicalResult inlineOneCall(CallOpInterface call,
                                   FunctionOpInterface callee) {
  InlinerInterface interface(call.getContext());
  if (!canInline(interface, call, callee.getFunctionBody()))
    return failure();
  constrainCall(call, callee);
  InlinerConfig config;
  if (callee.getFunctionBody().hasOneBlock())
    inlineSingleBlock(call, callee.front());
  else if (failed(inlineCall(interface, config.getCloneCallback(), call,
                             cast<CallableOpInterface>(callee.getOperation()),
                             &callee.getFunctionBody())))
    return failure();
  call.erase();
  return success();
}

// Upstream's inliner pass would also canonicalise, and would drop the shardings
// on a callee's signature.
void mw::inlineCalls(ModuleOp module) {
  CallGraph graph(module);
  SmallVector<FunctionOpInterface> calleesFirst;
  DenseSet<Operation *> inlinable;
  for (auto scc = llvm::scc_begin(&std::as_const(graph)); !scc.isAtEnd();
       ++scc) {
    for (const CallGraphNode *node : *scc) {
      auto function = node->isExternal()
                          ? nullptr
                          : dyn_cast<FunctionOpInterface>(
                                node->getCallableRegion()->getParentOp());
      if (!isGlobalFunction(function))
        continue;
      calleesFirst.push_back(function);
      if (!scc.hasCycle())
        inlinable.insert(function);
    }
  }

  SymbolTableCollection symbols;
  llvm::SetVector<FunctionOpInterface> inlined;
  for (FunctionOpInterface function : calleesFirst) {
    SmallVector<CallOpInterface> calls;
    function->walk([&](CallOpInterface call) { calls.push_back(call); });
    for (CallOpInterface call : calls) {
      auto callee = dyn_cast_or_null<FunctionOpInterface>(
          call.resolveCallableInTable(&symbols));
      if (inlinable.contains(callee) && succeeded(inlineOneCall(call, callee)))
        inlined.insert(callee);
    }
  }

  SymbolUserMap users(symbols, module);
  SmallVector<FunctionOpInterface> unused;
  for (FunctionOpInterface callee : inlined)
    if (!callee.isPublic() && users.useEmpty(callee))
      unused.push_back(callee);
  for (FunctionOpInterface callee : unused)
    callee.erase();
}
