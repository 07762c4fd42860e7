//===- Annotations.h - Shardings stored in the IR ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_ANNOTATIONS_H
#define MESHWRIGHT_DIALECT_ANNOTATIONS_H

#include "meshwright/Dialect/Ops.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

/// The sharding that the IR records for `value`, or null. A comm action's
/// result has that of its input.
ShardingAttr getSharding(Value value);

/// Records the sharding of a result, a function's argument or a value that
/// control flow carries. Null removes it, except from a constraint or reshard.
void setSharding(Value value, ShardingAttr sharding);

/// The layout that the IR records for the tensor `value`; replicated if none.
Layout getLayout(Value value, MeshOp mesh);

/// The type of a shard of `type`. Anything but a ranked tensor is unchanged.
Type getLocalType(Type type, const Layout &layout);

/// The mesh of which `function` is one device's program, or null if it is not.
MeshOp getPartitionMesh(FunctionOpInterface function);

/// An argument or result of one device's program, as the caller sees it.
struct GlobalValue {
  Type type;
  Layout layout;
};

GlobalValue getGlobalArgument(FunctionOpInterface function, unsigned index);
GlobalValue getGlobalResult(FunctionOpInterface function, unsigned index);

} // namespace mlir::mw

#endif // MESHWRIGHT_DIALECT_ANNOTATIONS_H
