//===- DeviceState.cpp - What a device asks the runtime for ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/DeviceState.h"
#include "Dialect/StageSettings.h"
#include "meshwright/Dialect/Annotations.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::mw;

void mw::callNccl(OpBuilder &builder, Location loc, RuntimeCalls &runtime,
                  StringRef name, ValueRange arguments) {
  Value status =
      runtime.call(builder, loc, name, builder.getI32Type(), arguments);
  runtime.call(builder, loc, "mwrtCheck", Type(), status);
}

Group mw::getStageGroup(Operation *op) {
  MeshOp mesh = getPartitionMesh(op->getParentOfType<FunctionOpInterface>());
  return {mesh, mesh.getAxisListAttr(AxisList{*findStageAxis(mesh)})};
}

Group mw::getGroup(NcclOpInterface op) {
  MeshOp mesh = MeshOp::lookup(op, op.getMeshAttr());
  AxisList axes = mesh.resolve(op.getAxes());
  // The order of ranks means nothing to an all-reduce.
  axes = isa<NcclAllReduceOp>(op) ? sortAxes(axes) : mergeSubAxes(axes);
  return {mesh, mesh.getAxisListAttr(axes)};
}

SmallVector<std::pair<FunctionOpInterface, SmallVector<Group>>>
mw::findGroups(ModuleOp module) {
  struct Uses {
    DenseSet<Group> groups;
    SmallVector<Operation *> callees;
  };
  SetVector<Group> order;
  DenseMap<Operation *, Uses> usesOf;
  SymbolTableCollection symbols;
  for (auto function : module.getOps<FunctionOpInterface>()) {
    Uses &uses = usesOf[function];
    auto add = [&](Group group) {
      order.insert(group);
      uses.groups.insert(group);
    };
    function.walk([&](Operation *op) {
      if (auto collective = dyn_cast<NcclOpInterface>(op))
        add(getGroup(collective));
      else if (isa<NcclReceiveOp, NcclSendOp, PipelineOp>(op))
        add(getStageGroup(op));
      else if (auto call = dyn_cast<CallOpInterface>(op))
        uses.callees.push_back(call.resolveCallableInTable(&symbols));
      else if (auto pass = dyn_cast<PassOp>(op))
        uses.callees.push_back(pass.getFunction());
      else if (auto dispatch = dyn_cast<DispatchOp>(op))
        for (int64_t rank : llvm::seq(std::ssize(dispatch.getCallees())))
          uses.callees.push_back(dispatch.getCallee(rank));
    });
  }

  SmallVector<std::pair<FunctionOpInterface, SmallVector<Group>>> result;
  for (auto function : module.getOps<FunctionOpInterface>()) {
    if (function.isExternal())
      continue;
    DenseSet<Group> needed;
    SetVector<Operation *> reached;
    reached.insert(function);
    for (size_t i = 0; i < reached.size(); ++i) {
      const Uses &uses = usesOf[reached[i]];
      needed.insert_range(uses.groups);
      reached.insert_range(uses.callees);
    }
    result.emplace_back(function,
                        llvm::filter_to_vector(order, [&](Group group) {
                          return needed.contains(group);
                        }));
  }
  return result;
}

Value MeshDescriptors::get(OpBuilder &builder, Location loc, MeshOp mesh) {
  Type pointer = builder.getType<LLVM::LLVMPointerType>();
  if (StringAttr symbol = symbols.lookup(mesh))
    return LLVM::AddressOfOp::create(builder, loc, pointer, symbol.getValue());

  OpBuilder init(builder.getContext());
  Location meshLoc = mesh.getLoc();
  Type type = LLVM::LLVMStructType::getLiteral(init.getContext(),
                                               {init.getI64Type(), pointer});
  auto global =
      LLVM::GlobalOp::create(init, meshLoc, type, /*isConstant=*/true,
                             LLVM::Linkage::Private, "mw_mesh", Attribute());
  runtime.insert(global);
  symbols[mesh] = global.getSymNameAttr();

  init.createBlock(&global.getInitializerRegion());
  const Mesh &grid = mesh.getMesh();
  Value fields = LLVM::ZeroOp::create(init, meshLoc, type);
  Value count = LLVM::ConstantOp::create(init, meshLoc, init.getI64Type(),
                                         grid.getNumDevices());
  fields = LLVM::InsertValueOp::create(init, meshLoc, fields, count,
                                       ArrayRef<int64_t>{0});
  if (!grid.getDeviceIds().empty())
    fields = LLVM::InsertValueOp::create(
        init, meshLoc, fields,
        runtime.getArray(init, meshLoc, "mw_device_ids", grid.getDeviceIds()),
        ArrayRef<int64_t>{1});
  LLVM::ReturnOp::create(init, meshLoc, fields);
  return LLVM::AddressOfOp::create(builder, loc, global);
}

DeviceState::DeviceState(FunctionOpInterface function, ArrayRef<Group> groups,
                         RuntimeCalls &runtime, MeshDescriptors &meshes)
    : function(function), runtime(runtime), meshes(meshes) {
  OpBuilder builder = getEntryBuilder();
  Location loc = function.getLoc();
  for (Group group : groups) {
    MeshOp mesh = group.first;
    AxisList axes = mesh.resolve(group.second);
    // An array of `MwrtAxis`.
    SmallVector<int64_t> fields;
    for (const AxisRef &axis : axes)
      fields.append({mesh.getMesh().getStride(axis), axis.size});
    communicators[group] =
        runtime.call(builder, loc, "mwrtCommunicator",
                     builder.getType<LLVM::LLVMPointerType>(),
                     {meshes.get(builder, loc, mesh),
                      runtime.getArray(builder, loc, "mw_axes", fields),
                      buildI64(builder, loc, std::ssize(axes))});
  }
}

Value DeviceState::getStream() {
  if (!stream) {
    OpBuilder builder = getEntryBuilder();
    stream = runtime.call(builder, function.getLoc(), "mwrtStream",
                          builder.getType<LLVM::LLVMPointerType>(), {});
  }
  return stream;
}

Value DeviceState::getPosition(MeshOp mesh) {
  Value &position = positions[mesh];
  if (!position) {
    OpBuilder builder = getEntryBuilder();
    Location loc = function.getLoc();
    position = arith::IndexCastOp::create(
        builder, loc, builder.getIndexType(),
        runtime.call(builder, loc, "mwrtPosition", builder.getI64Type(),
                     meshes.get(builder, loc, mesh)));
  }
  return position;
}
