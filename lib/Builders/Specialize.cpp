//===- Specialize.cpp - A function at its hinted sizes --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Specialize.h"
#include "Dialect/SizeHints.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/ScatterOps.h"
#include "meshwright/Dialect/ShardingInterfaces.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Traits.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::mw;

using Extents = SmallVector<int64_t, 4>;

static bool isDynamic(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.hasStaticShape();
}

static ArrayRef<int64_t> getShape(Value value) {
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  return tensor ? tensor.getShape() : ArrayRef<int64_t>();
}

/// Fills in the dynamic extents of `value` from `shape`, if that has its rank.
static void refine(Value value, ArrayRef<int64_t> shape) {
  Extents refined(getShape(value));
  if (!isDynamic(value.getType()) || shape.size() != refined.size())
    return;
  for (auto [own, known] : llvm::zip_equal(refined, shape))
    if (ShapedType::isDynamic(own))
      own = known;
  value.setType(cast<RankedTensorType>(value.getType()).clone(refined));
}

static int64_t multiply(int64_t lhs, int64_t rhs) {
  if (ShapedType::isDynamicShape({lhs, rhs}))
    return ShapedType::kDynamic;
  return llvm::checkedMul(lhs, rhs).value_or(ShapedType::kDynamic);
}

/// Moves the constants among `operands` into the dynamic entries of `list`.
static Extents absorbConstants(ArrayRef<int64_t> list,
                               MutableOperandRange operands) {
  Extents absorbed(list);
  unsigned next = 0;
  for (int64_t &entry : absorbed) {
    if (ShapedType::isStatic(entry))
      continue;
    std::optional<int64_t> constant = getConstantIntValue(operands[next].get());
    if (constant >= 0) {
      entry = *constant;
      operands.erase(next);
    } else {
      ++next;
    }
  }
  return absorbed;
}

/// For each dimension, the extent of an operand that is not broadcast along it.
static Extents getBroadcastShape(Operation *op, size_t rank) {
  Extents shape(rank, 1);
  for (Value operand : op->getOperands())
    for (auto [extent, own] :
         llvm::zip(llvm::reverse(shape), llvm::reverse(getShape(operand))))
      if (extent == 1 || (ShapedType::isDynamic(extent) && own != 1))
        extent = own;
  return shape;
}

static Extents getCollectiveShape(CollectiveOpInterface op) {
  AxesPerDimAttr joined, cut;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](AllGatherOp gather) { joined = gather.getAxes(); })
      .Case<LocalSliceOp, ReduceScatterOp>(
          [&](auto slice) { cut = slice.getAxes(); })
      .Case([&](AllToAllOp swap) {
        joined = swap.getConcatAxes();
        cut = swap.getSplitAxes();
      });
  MeshOp mesh = MeshOp::lookup(op, op.getMeshAttr());
  auto count = [&](AxesPerDimAttr axes, size_t dim) {
    return axes ? getGroupSize(mesh.resolve(axes.getDims()[dim])) : 1;
  };
  Extents shape(getShape(op->getOperand(0)));
  for (auto [dim, extent] : llvm::enumerate(shape))
    extent = meshwright::getBlockExtent(multiply(extent, count(joined, dim)),
                                        count(cut, dim));
  return shape;
}

static Extents getSliceShape(tensor::ExtractSliceOp slice) {
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  slice.setStaticSizes(
      absorbConstants(slice.getStaticSizes(), slice.getSizesMutable()));
  Extents shape;
  for (auto [dim, size] : llvm::enumerate(slice.getStaticSizes()))
    if (!dropped[dim])
      shape.push_back(size);
  return shape;
}

/// The shape of the only result of `op`, whose operands are refined already.
/// Sizes among those become attributes.
static Extents inferShape(Operation *op) {
  ArrayRef<int64_t> old = getShape(op->getResult(0));
  return llvm::TypeSwitch<Operation *, Extents>(op)
      .Case<tensor::EmptyOp, tensor::SplatOp>([&](auto maker) {
        return absorbConstants(old, maker.getDynamicSizesMutable());
      })
      .Case([&](tensor::GenerateOp generate) {
        return absorbConstants(old, generate.getDynamicExtentsMutable());
      })
      .Case([](tensor::ExpandShapeOp expand) {
        expand.setStaticOutputShape(absorbConstants(
            expand.getStaticOutputShape(), expand.getOutputShapeMutable()));
        return Extents(expand.getStaticOutputShape());
      })
      .Case([](tensor::CollapseShapeOp collapse) {
        Extents shape;
        for (ArrayRef<int64_t> group : collapse.getReassociationIndices()) {
          int64_t &extent = shape.emplace_back(1);
          for (int64_t dim : group)
            extent = multiply(extent, getShape(collapse.getSrc())[dim]);
        }
        return shape;
      })
      .Case([](tensor::ExtractSliceOp slice) { return getSliceShape(slice); })
      .Case([](tensor::PadOp pad) {
        pad.setStaticLow(
            absorbConstants(pad.getStaticLow(), pad.getLowMutable()));
        pad.setStaticHigh(
            absorbConstants(pad.getStaticHigh(), pad.getHighMutable()));
        return Extents(tensor::PadOp::inferResultType(pad.getSourceType(),
                                                      pad.getStaticLow(),
                                                      pad.getStaticHigh())
                           .getShape());
      })
      .Case([](tensor::ConcatOp concat) {
        return Extents(
            tensor::ConcatOp::inferResultType(
                static_cast<int64_t>(concat.getDim()), concat.getOperandTypes())
                .getShape());
      })
      .Case([](ScatterOp scatter) {
        return Extents(getShape(scatter.getDest()));
      })
      .Case([](CollectiveOpInterface collective) {
        return getCollectiveShape(collective);
      })
      .Default([&](Operation *) {
        bool isElementwise =
            op->hasTrait<OpTrait::Elementwise>() ||
            op->hasTrait<OpTrait::SameOperandsAndResultShape>() ||
            op->hasTrait<OpTrait::ResultsBroadcastableShape>();
        if (isElementwise)
          return getBroadcastShape(op, old.size());
        bool keepsShape = isa<ReshardOp, ShardingConstraintOp, StopGradientOp,
                              tensor::BitcastOp, tensor::CastOp>(op);
        return keepsShape ? Extents(getShape(op->getOperand(0))) : Extents();
      });
}

namespace {
class Specializer {
public:
  explicit Specializer(MLIRContext *context) : rewriter(context) {}

  void visit(Region &region);
  void setArguments(FunctionOpInterface function);

private:
  void visit(Operation *op);
  void visitControlFlow(ShardedControlFlowOpInterface op);
  void foldInteger(Operation *op);

  IRRewriter rewriter;
};
} // namespace

void Specializer::foldInteger(Operation *op) {
  SmallVector<Value, 1> folded;
  rewriter.setInsertionPoint(op);
  // The only position along a loop of extent one still says which loop it is.
  if (!isa<linalg::IndexOp, tensor::ExtractOp>(op) &&
      succeeded(rewriter.tryFold(op, folded)) && !folded.empty())
    rewriter.replaceOp(op, folded);
}

void Specializer::visitControlFlow(ShardedControlFlowOpInterface op) {
  // A loop is taken to keep the shapes that it starts with.
  auto forward = [&] {
    for (const DataFlowEdge &edge : op.getDataFlowEdges())
      for (Value target : edge.targets)
        if (!edge.sources.empty())
          refine(target, getShape(edge.sources.front()->get()));
  };
  for (Region &region : op->getRegions()) {
    forward();
    visit(region);
  }
  forward();
}

void Specializer::visit(Operation *op) {
  if (auto controlFlow = dyn_cast<ShardedControlFlowOpInterface>(op))
    return visitControlFlow(controlFlow);
  for (Region &region : op->getRegions())
    visit(region);
  if (op->getNumResults() == 1 && op->getNumRegions() == 0 &&
      op->getResult(0).getType().isIntOrIndex())
    return foldInteger(op);

  llvm::TypeSwitch<Operation *>(op)
      .Case<tensor::ExtractSliceOp, tensor::InsertSliceOp>([](auto slice) {
        slice.setStaticOffsets(absorbConstants(slice.getStaticOffsets(),
                                               slice.getOffsetsMutable()));
      });
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
    insert.setStaticSizes(
        absorbConstants(insert.getStaticSizes(), insert.getSizesMutable()));

  for (OpResult result : op->getResults()) {
    if (!isDynamic(result.getType()))
      continue;
    if (auto filling = dyn_cast<DestinationStyleOpInterface>(op))
      refine(result, getShape(filling.getTiedOpOperand(result)->get()));
    else if (op->getNumResults() == 1)
      refine(result, inferShape(op));
  }
}

void Specializer::visit(Region &region) {
  for (Operation &op : llvm::make_early_inc_range(region.getOps()))
    visit(&op);
}

/// The whole type of a value that is `local` on each device.
static TypeAttr getRefinedGlobalType(const GlobalValue &global, Type local) {
  auto type = cast<RankedTensorType>(global.type);
  Extents shape(type.getShape());
  for (auto [extent, block, axes] : llvm::zip_equal(
           shape, cast<ShapedType>(local).getShape(), global.layout.dims))
    if (ShapedType::isDynamic(extent))
      extent = multiply(block, getGroupSize(axes));
  return TypeAttr::get(type.clone(shape));
}

void Specializer::setArguments(FunctionOpInterface function) {
  bool isPartitioned = getPartitionMesh(function) != nullptr;
  for (BlockArgument argument : function.getArguments()) {
    unsigned index = argument.getArgNumber();
    ArrayRef<int64_t> hint = getSizeHint(function, index);
    if (!isDynamic(argument.getType()) || hint.empty())
      continue;
    Extents shape(getShape(argument));
    for (int64_t &extent : shape)
      if (ShapedType::isDynamic(extent))
        extent = hint.consume_front();
    function.removeArgAttr(index, sizeHintAttrName);
    if (!isPartitioned) {
      refine(argument, shape);
      continue;
    }
    GlobalValue global = getGlobalArgument(function, index);
    refine(argument, global.layout.getLocalShape(shape));
    function.setArgAttr(index, MWDialect::globalTypeAttrName,
                        getRefinedGlobalType(global, argument.getType()));
  }
}

void mw::specialize(FunctionOpInterface function) {
  Specializer specializer(function.getContext());
  specializer.setArguments(function);
  Region &body = function.getFunctionBody();
  specializer.visit(body);

  SmallVector<Type> results(function.getResultTypes());
  for (Block &block : body)
    if (block.back().hasTrait<OpTrait::ReturnLike>())
      results = llvm::to_vector(block.back().getOperandTypes());
  for (auto [index, type] : llvm::enumerate(results))
    if (isDynamic(function.getResultTypes()[index]) &&
        function.getResultAttr(index, MWDialect::globalTypeAttrName))
      function.setResultAttr(
          index, MWDialect::globalTypeAttrName,
          getRefinedGlobalType(getGlobalResult(function, index), type));
  function.setType(function.cloneTypeWith(body.getArgumentTypes(), results));
}

OwningOpRef<ModuleOp> mw::copyAtHintedSizes(ModuleOp module) {
  auto isHinted = [](FunctionOpInterface function) {
    return !function.isExternal() && hasSizeHints(function);
  };
  if (llvm::none_of(module.getOps<FunctionOpInterface>(), isHinted))
    return nullptr;
  OwningOpRef<ModuleOp> copy = module.clone();
  for (auto function : copy->getOps<FunctionOpInterface>())
    if (isHinted(function))
      specialize(function);
  return copy;
}
