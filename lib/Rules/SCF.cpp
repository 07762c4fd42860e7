//===- SCF.cpp - How structured control flow forwards tensors -------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "Rules/Models.h"

using namespace mlir;
using namespace mlir::mw;

namespace {

struct ForModel : ControlFlowModel<ForModel, scf::ForOp> {
  SmallVector<DataFlowEdge> getDataFlowEdges(Operation *op) const {
    auto loop = cast<scf::ForOp>(op);
    SmallVector<DataFlowEdge> edges;
    for (auto [init, yielded, carried, result] :
         llvm::zip_equal(loop.getInitArgsMutable(),
                         loop.getBody()->getTerminator()->getOpOperands(),
                         loop.getRegionIterArgs(), loop.getResults()))
      edges.push_back({{&init, &yielded}, {result, carried}});
    return edges;
  }
};

struct WhileModel : ControlFlowModel<WhileModel, scf::WhileOp> {
  SmallVector<DataFlowEdge> getDataFlowEdges(Operation *op) const {
    auto loop = cast<scf::WhileOp>(op);
    SmallVector<DataFlowEdge> edges;
    for (auto [forwarded, carried, result] :
         llvm::zip_equal(loop.getConditionOp().getArgsMutable(),
                         loop.getAfterArguments(), loop.getResults()))
      edges.push_back({{&forwarded}, {result, carried}});
    for (auto [init, yielded, carried] : llvm::zip_equal(
             loop.getInitsMutable(), loop.getYieldOp()->getOpOperands(),
             loop.getBeforeArguments()))
      edges.push_back({{&init, &yielded}, {carried}});
    return edges;
  }
};

} // namespace

void mw::registerSCFRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, scf::SCFDialect *) {
    scf::ForOp::attachInterface<ForModel>(*context);
    scf::WhileOp::attachInterface<WhileModel>(*context);
    scf::IfOp::attachInterface<YieldModel<scf::IfOp>>(*context);
    scf::IndexSwitchOp::attachInterface<YieldModel<scf::IndexSwitchOp>>(
        *context);
    scf::ExecuteRegionOp::attachInterface<YieldModel<scf::ExecuteRegionOp>>(
        *context);
  });
}
