//===- OpCosts.cpp - What one op computes or sends ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/OpCosts.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::mw;
using meshwright::CollectiveKind;

/// Whether every device of the permute keeps its data or has no receiver.
static bool isIdle(PermuteOp op, MeshOp mesh) {
  auto normalize = [&](AxisListAttr attr) {
    AxisList axes = mesh.resolve(attr);
    llvm::erase_if(axes, [](const AxisRef &axis) { return axis.size == 1; });
    return mergeSubAxes(axes);
  };
  AxisList axes = normalize(op.getAxes());
  int64_t size = getGroupSize(axes), shift = op.getShift();
  if (!op.getWrap() && (shift >= size || shift <= -size))
    return true;
  return shift % size == 0 && axes == normalize(op.getTargetAxes());
}

static std::optional<CollectiveKind> getSendingKind(Operation *op,
                                                    MeshOp mesh) {
  using Kind = std::optional<CollectiveKind>;
  return llvm::TypeSwitch<Operation *, Kind>(op)
      .Case([](AllReduceOp) { return CollectiveKind::AllReduce; })
      .Case([](AllGatherOp) { return CollectiveKind::AllGather; })
      .Case([](ReduceScatterOp) { return CollectiveKind::ReduceScatter; })
      .Case<AllToAllOp, RaggedAllToAllOp>(
          [](auto) { return CollectiveKind::AllToAll; })
      .Case([](BroadcastOp) { return CollectiveKind::Broadcast; })
      .Case([&](PermuteOp permute) {
        return isIdle(permute, mesh) ? Kind() : CollectiveKind::Permute;
      })
      .Default(std::nullopt);
}

/// What goes from one device to another, if `op` splits or joins dimensions.
static double getBlockBytes(Operation *op) {
  if (!isa<AllGatherOp, AllToAllOp, ReduceScatterOp>(op))
    return 0;
  auto operand = cast<ShapedType>(op->getOperand(0).getType());
  auto result = cast<ShapedType>(op->getResult(0).getType());
  SmallVector<int64_t> block;
  for (auto [from, to] : llvm::zip_equal(operand.getShape(), result.getShape()))
    block.push_back(std::min(from, to));
  return getTensorBytes(operand.clone(block));
}

std::optional<Traffic> mw::getTraffic(Operation *op, MeshOp mesh) {
  std::optional<CollectiveKind> kind = getSendingKind(op, mesh);
  if (!kind)
    return std::nullopt;
  AxisList axes = mesh.resolve(cast<CollectiveOpInterface>(op).getGroupAxes());
  // An uneven split's padding travels too.
  double buffer =
      std::max({getTensorBytes(op->getOperand(0).getType()),
                getTensorBytes(op->getResult(0).getType()),
                getBlockBytes(op) * static_cast<double>(getGroupSize(axes))});
  double sent = getAmountSent(*kind, getGroupSize(axes), buffer);
  if (sent == 0)
    return std::nullopt;
  return Traffic{*kind, std::move(axes), buffer, sent};
}

bool mw::sendsFrom(PermuteOp op, MeshOp mesh, int64_t position) {
  AxisList axes = mesh.resolve(op.getAxes());
  int64_t size = getGroupSize(axes);
  int64_t index = mesh.getMesh().getIndexInGroup(position, axes);
  int64_t receiver = op.getWrap()
                         ? llvm::mod(index + op.getShift() % size, size)
                         : index + std::clamp(op.getShift(), -size, size);
  return receiver >= 0 && receiver < size &&
         receiver != mesh.getMesh().getIndexInGroup(
                         position, mesh.resolve(op.getTargetAxes()));
}
