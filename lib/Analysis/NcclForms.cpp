//===- NcclForms.cpp - What NCCL can do in one call -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/NcclForms.h"
#include "Builders/Tensors.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::mw;

bool mw::sendsData(Operation *op) {
  return isa<AllReduceOp, AllGatherOp, ReduceScatterOp, AllToAllOp, PermuteOp,
             BroadcastOp>(op);
}

std::optional<Combiner> mw::getReducingCombiner(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<Combiner>>(op)
      .Case<AllReduceOp, ReduceScatterOp, NcclAllReduceOp, NcclReduceScatterOp>(
          [](auto reduction) { return reduction.getCombiner(); })
      .Default(std::nullopt);
}

static std::optional<MwNcclDataType> getNativeType(Type type, bool isUnsigned) {
  if (type.isInteger(8))
    return isUnsigned ? MwNcclUint8 : MwNcclInt8;
  if (type.isInteger(32))
    return isUnsigned ? MwNcclUint32 : MwNcclInt32;
  if (type.isInteger(64))
    return isUnsigned ? MwNcclUint64 : MwNcclInt64;
  if (type.isF16())
    return MwNcclFloat16;
  if (type.isBF16())
    return MwNcclBfloat16;
  if (type.isF32())
    return MwNcclFloat32;
  if (type.isF64())
    return MwNcclFloat64;
  return std::nullopt;
}

static bool isNativeReduction(Type type, Combiner combiner) {
  switch (combiner) {
  case Combiner::Sum:
    return true;
  case Combiner::Product:
    return !isa<ComplexType>(type);
  // On floats NCCL's max and min drop NaN, and not on every path is that known.
  case Combiner::Max:
  case Combiner::Min:
  case Combiner::UnsignedMax:
  case Combiner::UnsignedMin:
    return type.isInteger();
  default:
    return false;
  }
}

std::optional<NcclElement>
mw::getNcclElement(Type type, std::optional<Combiner> combiner) {
  auto complexType = dyn_cast<ComplexType>(type);
  Type part = complexType ? complexType.getElementType() : type;
  if (!part.isIntOrFloat())
    return std::nullopt;
  unsigned width = part.getIntOrFloatBitWidth();
  if (width < 8 || !llvm::isPowerOf2_32(width))
    return std::nullopt;

  int64_t parts = complexType ? 2 : 1, bytes = parts * width / 8;
  std::optional<MwNcclDataType> native =
      getNativeType(part, combiner == Combiner::UnsignedMax ||
                              combiner == Combiner::UnsignedMin);
  if (combiner && !(native && isNativeReduction(type, *combiner)))
    return std::nullopt;
  if (native)
    return NcclElement{*native, parts, bytes};
  return NcclElement{MwNcclUint8, bytes, bytes};
}

MwNcclRedOp mw::getNcclReduction(Combiner combiner) {
  switch (combiner) {
  case Combiner::Sum:
    return MwNcclSum;
  case Combiner::Product:
    return MwNcclProd;
  case Combiner::Max:
  case Combiner::UnsignedMax:
    return MwNcclMax;
  case Combiner::Min:
  case Combiner::UnsignedMin:
    return MwNcclMin;
  default:
    llvm_unreachable("NCCL has no such reduction");
  }
}

std::optional<unsigned> mw::getConsecutiveDim(ArrayRef<AxisList> dims,
                                              ArrayRef<int64_t> shape) {
  auto hasAxes = [](const AxisList &axes) { return !axes.empty(); };
  if (llvm::count_if(dims, hasAxes) != 1)
    return std::nullopt;
  unsigned dim = llvm::find_if(dims, hasAxes) - dims.begin();
  // Packing checks that a dynamic extent divides, and is then only a view.
  if (ShapedType::isDynamic(shape[dim]) ||
      !llvm::all_of(shape.take_front(dim),
                    [](int64_t extent) { return extent == 1; }))
    return std::nullopt;
  return dim;
}

/// Whether `whole` is exactly the group's blocks, one after the other.
static bool holdsBlocksInOrder(MeshOp mesh, AxesPerDimAttr axes, Value whole,
                               Value part) {
  std::vector<AxisList> dims = mesh.resolve(axes);
  ArrayRef<int64_t> shape = getTensorType(whole).getShape();
  std::optional<unsigned> dim = getConsecutiveDim(dims, shape);
  return dim && shape[*dim] == getTensorType(part).getDimSize(*dim) *
                                   getGroupSize(dims[*dim]);
}

bool mw::hasNcclForm(CollectiveOpInterface op) {
  Value input = op->getOperand(0), result = op->getResult(0);
  if (!getNcclElement(getTensorType(input).getElementType(),
                      getReducingCombiner(op)))
    return false;
  MeshOp mesh = MeshOp::lookup(op, op.getMeshAttr());
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([&](AllGatherOp gather) {
        return holdsBlocksInOrder(mesh, gather.getAxes(), result, input);
      })
      .Case([&](ReduceScatterOp scatter) {
        return holdsBlocksInOrder(mesh, scatter.getAxes(), input, result);
      })
      .Case([&](AllToAllOp swap) {
        return flatten(swap.getConcatAxes()) == swap.getGroupAxes() &&
               holdsBlocksInOrder(mesh, swap.getSplitAxes(), input, result) &&
               holdsBlocksInOrder(mesh, swap.getConcatAxes(), result, input);
      })
      .Default(true);
}
