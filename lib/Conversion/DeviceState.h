//===- DeviceState.h - What a device asks the runtime for -------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CONVERSION_DEVICESTATE_H
#define MESHWRIGHT_LIB_CONVERSION_DEVICESTATE_H

#include "Builders/RuntimeCalls.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::mw {

/// A mesh, and the axes that rank a communicator on it.
using Group = std::pair<MeshOp, AxisListAttr>;

/// The communicator that `op` needs. Equal ones have equal keys.
Group getGroup(NcclOpInterface op);

/// That of the ranks of the pipeline which `op` is in.
Group getStageGroup(Operation *op);

/// Calls an entry point of NCCL, and checks its status.
void callNccl(OpBuilder &builder, Location loc, RuntimeCalls &runtime,
              StringRef name, ValueRange arguments = {});

/// The runtime's descriptions of the meshes of a module, made on demand.
class MeshDescriptors {
public:
  explicit MeshDescriptors(RuntimeCalls &runtime) : runtime(runtime) {}

  /// A pointer to the `MwrtMesh` of `mesh`.
  Value get(OpBuilder &builder, Location loc, MeshOp mesh);

private:
  RuntimeCalls &runtime;
  DenseMap<MeshOp, StringAttr> symbols;
};

/// The position, stream and communicators of the running device, each fetched
/// once at the entry of a function.
class DeviceState {
public:
  /// Fetches the communicators of `groups` in that order.
  DeviceState(FunctionOpInterface function, ArrayRef<Group> groups,
              RuntimeCalls &runtime, MeshDescriptors &meshes);

  Value getCommunicator(Group group) const { return communicators.at(group); }
  Value getStream();
  /// An `index`.
  Value getPosition(MeshOp mesh);

private:
  /// A builder at the start of the function.
  OpBuilder getEntryBuilder() {
    return OpBuilder::atBlockBegin(&function.getFunctionBody().front());
  }

  FunctionOpInterface function;
  RuntimeCalls &runtime;
  MeshDescriptors &meshes;
  DenseMap<Group, Value> communicators;
  DenseMap<MeshOp, Value> positions;
  Value stream;
};

/// For each function of `module` that has a body, the groups that it or its
/// callees use, in one order for all functions. A callee may run on only some
/// devices, so its callers make its communicators first.
SmallVector<std::pair<FunctionOpInterface, SmallVector<Group>>>
findGroups(ModuleOp module);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_CONVERSION_DEVICESTATE_H
