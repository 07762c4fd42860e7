//===- Functions.cpp - Which functions are sharded, and on what -----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Functions.h"
#include "mlir/Interfaces/CallInterfaces.h"

using namespace mlir;
using namespace mlir::mw;

void mw::updateShardings(
    FunctionOpInterface function,
    function_ref<ShardingAttr(ShardingAttr, Location)> update) {
  auto name =
      StringAttr::get(function.getContext(), MWDialect::shardingAttrName);
  // Stores only changes, as each rebuilds a dictionary.
  auto visit = [&](Attribute old, Location loc,
                   function_ref<void(ShardingAttr)> store) {
    if (auto sharding = dyn_cast_or_null<ShardingAttr>(old))
      if (ShardingAttr updated = update(sharding, loc); updated != sharding)
        store(updated);
  };
  for (BlockArgument argument : function.getArguments()) {
    unsigned index = argument.getArgNumber();
    visit(function.getArgAttr(index, name), argument.getLoc(),
          [&](ShardingAttr updated) {
            function.setArgAttr(index, name, updated);
          });
  }
  for (unsigned index = 0; index < function.getNumResults(); ++index)
    visit(function.getResultAttr(index, name), function.getLoc(),
          [&](ShardingAttr updated) {
            function.setResultAttr(index, name, updated);
          });

  function.getFunctionBody().walk([&](Operation *op) {
    if (auto constraint = dyn_cast<ShardingConstraintOp>(op))
      return constraint.setShardingAttr(
          update(constraint.getSharding(), op->getLoc()));
    if (auto reshard = dyn_cast<ReshardOp>(op))
      return reshard.setShardingAttr(
          update(reshard.getSharding(), op->getLoc()));
    Attribute attr = op->getDiscardableAttr(name);
    auto array = dyn_cast_or_null<ArrayAttr>(attr);
    if (!array)
      return visit(attr, op->getLoc(), [&](ShardingAttr updated) {
        op->setDiscardableAttr(name, updated);
      });
    SmallVector<Attribute> entries(array.getValue());
    for (Attribute &entry : entries)
      visit(entry, op->getLoc(),
            [&](ShardingAttr updated) { entry = updated; });
    op->setDiscardableAttr(name, ArrayAttr::get(op->getContext(), entries));
  });
}

namespace {
/// The meshes that a function uses, each with the place of its first use.
using MeshUses = llvm::SmallMapVector<SymbolRefAttr, Location, 1>;

struct Candidate {
  FunctionOpInterface function;
  MeshUses meshes;
  /// One call to the function, or null.
  Operation *call;
};
} // namespace

static SmallVector<Candidate, 1> findCandidates(ModuleOp module) {
  DenseMap<StringAttr, Operation *> calls;
  module.walk([&](CallOpInterface call) {
    if (auto callee = dyn_cast<SymbolRefAttr>(call.getCallableForCallee()))
      calls.try_emplace(callee.getRootReference(), call);
  });

  SmallVector<Candidate, 1> candidates;
  for (auto function : module.getOps<FunctionOpInterface>()) {
    if (function.isExternal() ||
        function->hasAttr(MWDialect::partitionedAttrName))
      continue;
    Candidate candidate{function, {}, calls.lookup(function.getNameAttr())};
    updateShardings(function, [&](ShardingAttr sharding, Location loc) {
      candidate.meshes.insert({sharding.getMesh(), loc});
      return sharding;
    });
    if (!candidate.meshes.empty() || (function.isPublic() && !candidate.call))
      candidates.push_back(std::move(candidate));
  }
  return candidates;
}

SmallVector<FunctionOpInterface> mw::getFunctionsToShard(ModuleOp module) {
  return llvm::map_to_vector(
      findCandidates(module),
      [](const Candidate &candidate) { return candidate.function; });
}

static FailureOr<MeshOp> findMesh(ModuleOp module, Candidate &candidate) {
  FunctionOpInterface function = candidate.function;
  if (candidate.meshes.size() > 1) {
    auto [first, second] =
        std::pair(candidate.meshes.begin(), candidate.meshes.begin() + 1);
    return emitError(second->second)
           << "@" << function.getName() << " uses both mesh " << first->first
           << " and mesh " << second->first << "; run mw-prepare first";
  }
  if (!candidate.meshes.empty())
    return MeshOp::lookup(
        function, cast<FlatSymbolRefAttr>(candidate.meshes.front().first));
  auto meshes = module.getOps<MeshOp>();
  if (!meshes.empty())
    return *meshes.begin();
  return emitError(function.getLoc())
         << "there is no mesh to shard @" << function.getName()
         << " on; declare one, as in 'mw.mesh @mesh = <[\"x\"=2]>'";
}

static LogicalResult checkIsGlobal(const Candidate &candidate, MeshOp mesh) {
  FunctionOpInterface function = candidate.function;
  if (candidate.call) {
    InFlightDiagnostic error = emitError(candidate.call->getLoc())
                               << "@" << function.getName()
                               << " has shardings, so calls to it must be "
                                  "inlined; mw-prepare does that "
                                  "unless they are recursive";
    error.attachNote(function.getLoc()) << "it is defined here";
    return error;
  }
  auto check = [&](Operation *op) -> WalkResult {
    auto action = dyn_cast<CommActionOp>(op);
    if (action && action.getMeshAttr() != mesh.getSymbolRef())
      return emitError(op->getLoc())
             << "a comm action must be on its function's mesh, "
             << mesh.getSymbolRef();
    if (action || !isa<CollectiveOpInterface, AxisIndexOp>(op))
      return WalkResult::advance();
    return emitError(op->getLoc())
           << "'" << op->getName() << "' belongs in one device's program, but @"
           << function.getName() << " is not marked '"
           << MWDialect::partitionedAttrName << "'";
  };
  return failure(function->walk(check).wasInterrupted());
}

LogicalResult mw::forEachFunctionToShard(
    ModuleOp module,
    function_ref<LogicalResult(FunctionOpInterface, MeshOp)> transform) {
  for (Candidate &candidate : findCandidates(module)) {
    FailureOr<MeshOp> mesh = findMesh(module, candidate);
    if (failed(mesh) || failed(checkIsGlobal(candidate, *mesh)) ||
        failed(transform(candidate.function, *mesh)))
      return failure();
  }
  return success();
}
