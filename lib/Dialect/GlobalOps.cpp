//===- GlobalOps.cpp - Meshes, constraints and reshards -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Verification.h"

using namespace mlir;
using namespace mlir::mw;

//===----------------------------------------------------------------------===//
// MeshOp
//===----------------------------------------------------------------------===//

MeshOp MeshOp::lookup(Operation *user, FlatSymbolRefAttr name) {
  // Every sharding asks, and a lowered module has thousands of other symbols,
  // whose names take much longer to read than their kinds.
  Operation *table = SymbolTable::getNearestSymbolTable(user);
  if (!table)
    return nullptr;
  for (MeshOp mesh : table->getRegion(0).getOps<MeshOp>())
    if (mesh.getSymNameAttr() == name.getAttr())
      return mesh;
  return nullptr;
}

AxisList MeshOp::resolve(ArrayRef<AxisRefAttr> axes) {
  const Mesh &mesh = getMesh();
  AxisList resolved;
  resolved.reserve(axes.size());
  for (AxisRefAttr axis : axes) {
    if (std::optional<AxisRef> whole = mesh.findAxis(axis.getName())) {
      resolved.push_back({whole->axis, axis.getPreSize(),
                          axis.getSize().value_or(whole->size)});
      continue;
    }
    std::optional<AxisList> group = mesh.findAxes(axis.getName());
    assert(group && "the verifier rejects unknown axes");
    llvm::append_range(resolved, *group);
  }
  return resolved;
}

std::vector<AxisList> MeshOp::resolve(AxesPerDimAttr dims) {
  std::vector<AxisList> resolved;
  for (AxisListAttr axes : dims.getDims())
    resolved.push_back(resolve(axes));
  return resolved;
}

Layout MeshOp::resolve(ShardingAttr sharding) {
  assert(sharding.getMesh().getAttr() == getSymNameAttr() && "another mesh");
  Layout layout;
  layout.dims.reserve(sharding.getDims().size());
  for (DimShardingAttr dim : sharding.getDims())
    layout.dims.push_back(mergeSubAxes(resolve(dim.getAxes())));
  layout.setUnreduced(resolve(sharding.getUnreduced()), sharding.getCombiner());
  return layout;
}

SmallVector<AxisRefAttr> MeshOp::getAxisAttrs(AxisSpan axes) {
  const Mesh &mesh = getMesh();
  return llvm::map_to_vector(axes, [&](const AxisRef &axis) {
    std::optional<int64_t> size;
    if (!mesh.isWholeAxis(axis))
      size = axis.size;
    return AxisRefAttr::get(getContext(), mesh.getAxes()[axis.axis].name,
                            axis.preSize, size);
  });
}

AxisListAttr MeshOp::getAxisListAttr(AxisSpan axes) {
  return AxisListAttr::get(getContext(), getAxisAttrs(axes));
}

AxesPerDimAttr MeshOp::getAxesPerDimAttr(ArrayRef<AxisList> dims) {
  return AxesPerDimAttr::get(
      getContext(), llvm::map_to_vector(dims, [&](const AxisList &axes) {
        return getAxisListAttr(axes);
      }));
}

ShardingAttr MeshOp::getShardingAttr(const Layout &layout) {
  auto dims = llvm::map_to_vector(layout.dims, [&](const AxisList &axes) {
    return DimShardingAttr::get(getContext(), getAxisAttrs(axes),
                                /*open=*/false, /*priority=*/std::nullopt);
  });
  return ShardingAttr::get(getContext(), getSymbolRef(), dims,
                           /*replicated=*/{}, getAxisAttrs(layout.unreduced),
                           layout.combiner);
}

//===----------------------------------------------------------------------===//
// ShardingConstraintOp and ReshardOp
//===----------------------------------------------------------------------===//

template <typename OpT>
static LogicalResult verifyShardingOp(OpT op) {
  return verifySharding(op, op.getSharding(), op.getType(),
                        [&] { return op.emitOpError("sharding "); });
}

LogicalResult ShardingConstraintOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyShardingOp(*this);
}

LogicalResult ReshardOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyShardingOp(*this);
}
