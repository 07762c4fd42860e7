//===- Functions.cpp - Which functions are sharded, and on what -----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Functions.h"
#include "meshwright/Dialect/ManualOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Interfaces/CallInterfaces.h"

using namespace mlir;
using namespace mlir::mw;

void mw::walkTensorOps(Operation *root, function_ref<void(Operation *)> visit) {
  for (Region &region : root->getRegions()) {
    for (Operation &op : region.getOps()) {
      visit(&op);
      if (op.getNumRegions() > 0 && !isa<linalg::LinalgOp>(op))
        walkTensorOps(&op, visit);
    }
  }
}

void mw::updateShardings(
    FunctionOpInterface function,
    function_ref<ShardingAttr(ShardingAttr, Location)> update,
    function_ref<void(Operation *)> visitOp) {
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

  walkTensorOps(function, [&](Operation *op) {
    if (visitOp)
      visitOp(op);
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
  MeshUses meshes = {};
  /// Comm actions, and ops that have no place in a global function.
  SmallVector<Operation *> deviceOps = {};
  /// One call to the function, or null.
  Operation *call = nullptr;
};
} // namespace

static SmallVector<Candidate, 1> findCandidates(ModuleOp module) {
  DenseMap<StringAttr, Operation *> calls;
  SmallVector<Candidate, 1> candidates;
  for (auto function : module.getOps<FunctionOpInterface>()) {
    Candidate candidate{function};
    auto addMesh = [&](ShardingAttr sharding, Location loc) {
      candidate.meshes.insert({sharding.getMesh(), loc});
      return sharding;
    };
    updateShardings(function, addMesh, [&](Operation *op) {
      if (auto manual = dyn_cast<ManualOp>(op)) {
        candidate.meshes.insert({manual.getMeshAttr(), op->getLoc()});
        if (!manual.isPrepared())
          candidate.deviceOps.push_back(op);
      } else if (isa<CollectiveOpInterface, AxisIndexOp>(op) &&
                 !op->getParentOfType<ManualOp>())
        candidate.deviceOps.push_back(op);
      else if (auto address = dyn_cast<func::ConstantOp>(op))
        calls.try_emplace(address.getValueAttr().getAttr(), op);
      else if (auto call = dyn_cast<CallOpInterface>(op))
        if (auto callee = dyn_cast<SymbolRefAttr>(call.getCallableForCallee()))
          calls.try_emplace(callee.getRootReference(), call);
    });
    if (!function.isExternal() &&
        !function->hasAttr(MWDialect::partitionedAttrName))
      candidates.push_back(std::move(candidate));
  }
  for (Candidate &candidate : candidates)
    candidate.call = calls.lookup(candidate.function.getNameAttr());
  llvm::erase_if(candidates, [](Candidate &candidate) {
    return candidate.meshes.empty() &&
           (candidate.call || !candidate.function.isPublic());
  });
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
    InFlightDiagnostic error =
        emitError(candidate.call->getLoc())
        << "@" << function.getName()
        << " has shardings, so calls to it must be "
           "inlined; mw-prepare does that "
           "unless they are recursive, indirect or not legal there";
    error.attachNote(function.getLoc()) << "it is defined here";
    return error;
  }
  auto check = [&](Operation *op) -> WalkResult {
    if (isa<ManualOp>(op))
      return emitError(op->getLoc(),
                       "this manual region still splits its inputs and results "
                       "itself; run mw-prepare first");
    auto action = dyn_cast<CommActionOp>(op);
    if (action && action.getMeshAttr() != mesh.getSymbolRef())
      return emitError(op->getLoc())
             << "a comm action must be on its function's mesh, "
             << mesh.getSymbolRef();
    if (action)
      return WalkResult::advance();
    return emitError(op->getLoc())
           << "'" << op->getName() << "' belongs in one device's program, but @"
           << function.getName() << " is not marked '"
           << MWDialect::partitionedAttrName << "'";
  };
  return failure(llvm::any_of(candidate.deviceOps, [&](Operation *op) {
    return check(op).wasInterrupted();
  }));
}

LogicalResult mw::forEachFunctionToShard(
    ModuleOp module,
    function_ref<LogicalResult(FunctionOpInterface, MeshOp)> transform) {
  for (ModuleOp nested : module.getOps<ModuleOp>())
    if (!nested.getOps<MeshOp>().empty())
      return emitError(
          nested.getLoc(),
          "this nested module has a mesh; run the passes on it, as in "
          "--pass-pipeline='builtin.module(builtin.module(mw-pipeline))'");
  for (Candidate &candidate : findCandidates(module)) {
    FailureOr<MeshOp> mesh = findMesh(module, candidate);
    if (failed(mesh) || failed(checkIsGlobal(candidate, *mesh)) ||
        failed(transform(candidate.function, *mesh)))
      return failure();
  }
  return success();
}
