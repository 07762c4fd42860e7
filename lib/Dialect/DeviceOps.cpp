//===- DeviceOps.cpp - Builders and verifiers of the collectives ----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Verification.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace mlir::mw;

//===----------------------------------------------------------------------===//
// Builders
//===----------------------------------------------------------------------===//

void AxisIndexOp::build(OpBuilder &builder, OperationState &state, MeshOp mesh,
                        AxisSpan axes) {
  build(builder, state, mesh.getSymbolRef(), mesh.getAxisListAttr(axes));
}

void AllReduceOp::build(OpBuilder &builder, OperationState &state, Value input,
                        MeshOp mesh, AxisSpan axes, Combiner combiner) {
  build(builder, state, input, mesh.getSymName(), mesh.getAxisListAttr(axes),
        combiner, TransitionAttr());
}

void AllGatherOp::build(OpBuilder &builder, OperationState &state, Type type,
                        Value input, MeshOp mesh, ArrayRef<AxisList> axes) {
  build(builder, state, type, input, mesh.getSymName(),
        mesh.getAxesPerDimAttr(axes), TransitionAttr());
}

void LocalSliceOp::build(OpBuilder &builder, OperationState &state, Type type,
                         Value input, MeshOp mesh, ArrayRef<AxisList> axes) {
  build(builder, state, type, input, mesh.getSymName(),
        mesh.getAxesPerDimAttr(axes), TransitionAttr());
}

void ReduceScatterOp::build(OpBuilder &builder, OperationState &state,
                            Type type, Value input, MeshOp mesh,
                            ArrayRef<AxisList> axes, Combiner combiner) {
  build(builder, state, type, input, mesh.getSymName(),
        mesh.getAxesPerDimAttr(axes), combiner, TransitionAttr());
}

void AllToAllOp::build(OpBuilder &builder, OperationState &state, Type type,
                       Value input, MeshOp mesh, ArrayRef<AxisList> concatAxes,
                       ArrayRef<AxisList> splitAxes) {
  build(builder, state, type, input, mesh.getSymName(),
        mesh.getAxesPerDimAttr(concatAxes), mesh.getAxesPerDimAttr(splitAxes),
        TransitionAttr());
}

void PermuteOp::build(OpBuilder &builder, OperationState &state, Value input,
                      MeshOp mesh, AxisSpan axes, AxisSpan targetAxes,
                      int64_t shift, bool wrap) {
  build(builder, state, input, mesh.getSymName(), mesh.getAxisListAttr(axes),
        mesh.getAxisListAttr(targetAxes), shift, wrap, TransitionAttr());
}

void BroadcastOp::build(OpBuilder &builder, OperationState &state, Value input,
                        MeshOp mesh, AxisSpan axes, int64_t root) {
  build(builder, state, input, mesh.getSymName(), mesh.getAxisListAttr(axes),
        root, TransitionAttr());
}

void MakePendingOp::build(OpBuilder &builder, OperationState &state,
                          Value input, MeshOp mesh, AxisSpan axes,
                          Combiner combiner, int64_t root) {
  build(builder, state, input, mesh.getSymName(), mesh.getAxisListAttr(axes),
        combiner, root, TransitionAttr());
}

void CommActionOp::build(OpBuilder &builder, OperationState &state, Value input,
                         MeshOp mesh, AxisSpan axes, Placement placement) {
  build(builder, state, input, mesh.getSymName(), mesh.getAxisListAttr(axes),
        placement, TransitionAttr());
}

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

/// Checks what all collectives share, and returns the mesh.
static FailureOr<MeshOp> verifyCollective(CollectiveOpInterface op) {
  FailureOr<MeshOp> mesh =
      verifyGroup(op, op.getMeshAttr(), op.getGroupAxes().getAxes());
  TransitionAttr transition = op.getTransitionAttr();
  if (failed(mesh) || !transition)
    return mesh;

  auto emitError = [&] { return op.emitOpError("layout "); };
  AxisList untouched[2];
  AxisList group = mesh->resolve(op.getGroupAxes());
  for (auto [sharding, rest] : llvm::zip_equal(
           std::array{transition.getSource(), transition.getTarget()},
           untouched)) {
    if (sharding.getMesh() != op.getMeshAttr())
      return emitError() << "must be on the op's mesh, " << op.getMeshAttr();
    if (failed(verifySharding(op, sharding, transition.getShape(), emitError)))
      return failure();
    rest =
        sortAxes(subtractAxes(mesh->resolve(sharding).getVaryingAxes(), group));
    llvm::erase_if(rest, [](const AxisRef &axis) { return axis.size == 1; });
  }
  if (untouched[0] != untouched[1])
    return emitError() << "changes along axes that the op does not name";
  return mesh;
}

template <typename OpT>
static LogicalResult verifyCombinerOf(OpT op) {
  return verifyCombiner(op.getCombiner(), op.getType().getElementType(),
                        [&] { return op.emitOpError(); });
}

template <typename OpT>
static LogicalResult verifyRoot(OpT op, MeshOp mesh) {
  int64_t size = getGroupSize(mesh.resolve(op.getAxes()));
  if (op.getRoot() < static_cast<uint64_t>(size))
    return success();
  return op.emitOpError("has root ")
         << static_cast<int64_t>(op.getRoot()) << ", but the group has " << size
         << " devices";
}

/// Checks that `lhs` and `rhs` order the same axes. `rhs` is known to be valid.
static LogicalResult verifySameAxes(Operation *op, AxisListAttr lhs,
                                    AxisListAttr rhs) {
  if (std::ranges::is_permutation(lhs.getAxes(), rhs.getAxes()))
    return success();
  return op->emitOpError("must name the same axes in both of its lists");
}

/// Checks the shapes of an op that joins blocks over `concatAxes` and cuts
/// them over `splitAxes`. Either may be null.
static LogicalResult verifyResize(Operation *op, MeshOp mesh,
                                  AxesPerDimAttr concatAxes,
                                  AxesPerDimAttr splitAxes) {
  auto input = cast<RankedTensorType>(op->getOperand(0).getType());
  auto result = cast<RankedTensorType>(op->getResult(0).getType());
  for (AxesPerDimAttr axes : {concatAxes, splitAxes})
    if (axes && std::ssize(axes.getDims()) != input.getRank())
      return op->emitOpError("lists axes for ")
             << axes.getDims().size() << " dimensions, but the tensor has rank "
             << input.getRank();

  for (int64_t dim = 0; dim < input.getRank(); ++dim) {
    auto getAxes = [&](AxesPerDimAttr axes) {
      return axes ? mesh.resolve(axes.getDims()[dim]) : AxisList();
    };
    AxisList concat = getAxes(concatAxes), split = getAxes(splitAxes);
    int64_t from = input.getDimSize(dim), to = result.getDimSize(dim);
    if (concat.empty() && split.empty()) {
      if (from != to)
        return op->emitOpError("changes the extent of dimension ")
               << dim << ", which has no axes";
      continue;
    }
    if (!concat.empty() && !split.empty())
      return op->emitOpError("both concatenates and splits dimension ") << dim;
    if (ShapedType::isDynamic(from) != ShapedType::isDynamic(to))
      return op->emitOpError("has axes on dimension ")
             << dim << ", which is dynamic on one side only";
    if (ShapedType::isDynamic(from))
      continue;
    auto [block, whole] =
        split.empty() ? std::pair(from, to) : std::pair(to, from);
    int64_t count = getGroupSize(concat) * getGroupSize(split);
    if (block < meshwright::getBlockExtent(whole, count))
      return op->emitOpError("has ")
             << count << " blocks of " << block << " in dimension " << dim
             << ", which do not cover its extent of " << whole;
  }
  return success();
}

LogicalResult AxisIndexOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyGroup(*this, getMeshAttr(), getAxes().getAxes());
}

LogicalResult AllReduceOp::verifySymbolUses(SymbolTableCollection &) {
  return failure(failed(verifyCollective(*this)) ||
                 failed(verifyCombinerOf(*this)));
}

LogicalResult AllGatherOp::verifySymbolUses(SymbolTableCollection &) {
  FailureOr<MeshOp> mesh = verifyCollective(*this);
  return failure(failed(mesh) ||
                 failed(verifyResize(*this, *mesh, getAxes(), nullptr)));
}

LogicalResult LocalSliceOp::verifySymbolUses(SymbolTableCollection &) {
  FailureOr<MeshOp> mesh = verifyCollective(*this);
  return failure(failed(mesh) ||
                 failed(verifyResize(*this, *mesh, nullptr, getAxes())));
}

LogicalResult ReduceScatterOp::verifySymbolUses(SymbolTableCollection &) {
  FailureOr<MeshOp> mesh = verifyCollective(*this);
  return failure(failed(mesh) || failed(verifyCombinerOf(*this)) ||
                 failed(verifyResize(*this, *mesh, nullptr, getAxes())));
}

LogicalResult AllToAllOp::verifySymbolUses(SymbolTableCollection &) {
  FailureOr<MeshOp> mesh = verifyCollective(*this);
  return failure(
      failed(mesh) ||
      failed(verifySameAxes(*this, flatten(getConcatAxes()), getGroupAxes())) ||
      failed(verifyResize(*this, *mesh, getConcatAxes(), getSplitAxes())));
}

LogicalResult PermuteOp::verifySymbolUses(SymbolTableCollection &) {
  return failure(failed(verifyCollective(*this)) ||
                 failed(verifySameAxes(*this, getTargetAxes(), getAxes())));
}

LogicalResult BroadcastOp::verifySymbolUses(SymbolTableCollection &) {
  FailureOr<MeshOp> mesh = verifyCollective(*this);
  return failure(failed(mesh) || failed(verifyRoot(*this, *mesh)));
}

LogicalResult MakePendingOp::verifySymbolUses(SymbolTableCollection &) {
  FailureOr<MeshOp> mesh = verifyCollective(*this);
  return failure(failed(mesh) || failed(verifyCombinerOf(*this)) ||
                 failed(verifyRoot(*this, *mesh)));
}

LogicalResult CommActionOp::verifySymbolUses(SymbolTableCollection &) {
  return verifyCollective(*this);
}
