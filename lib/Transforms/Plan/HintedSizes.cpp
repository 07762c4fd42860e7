//===- HintedSizes.cpp - Planning for dynamic shapes ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/HintedSizes.h"
#include "Builders/Specialize.h"
#include "Builders/Tensors.h"
#include "Dialect/SizeHints.h"
#include "Transforms/Common/Functions.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/AttentionOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Traits.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::mw;

/// The number of the op that one was specialized from. The search replaces ops
/// by copies, so no address would do.
constexpr StringLiteral originAttrName = "meshwright_origin";

static bool isTensor(Value value) {
  return isa<RankedTensorType>(value.getType());
}

static bool isAnnotation(Operation *op) {
  return isa<ShardingConstraintOp, ReshardOp>(op);
}

/// Whether `op`, which is static, covers all of `dim` of the tensor that it
/// reads or writes a part of.
static bool covers(Operation *op, unsigned dim, int64_t extent) {
  if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op))
    return slice.getStaticOffsets()[dim] == 0 &&
           slice.getStaticSizes()[dim] == extent &&
           slice.getStaticStrides()[dim] == 1;
  auto loop = cast<tensor::ExtractOp>(op)
                  .getIndices()[dim]
                  .getDefiningOp<linalg::IndexOp>();
  return loop && loop->getParentOfType<linalg::LinalgOp>()
                         .getStaticLoopRanges()[loop.getDim()] == extent;
}

/// Whether each operand of an op that broadcasts implicitly has `dim` of the
/// result with a static extent of one, or a dynamic one that is not broadcast.
static bool isUnbroadcast(Operation *dynamic, Operation *fixed, unsigned dim) {
  RankedTensorType result = getTensorType(fixed->getResult(0));
  int64_t fromEnd = result.getRank() - dim;
  auto getExtent = [&](Value operand) {
    auto type = dyn_cast<RankedTensorType>(operand.getType());
    return type && type.getRank() >= fromEnd
               ? type.getDimSize(type.getRank() - fromEnd)
               : 1;
  };
  return llvm::all_of_zip(dynamic->getOperands(), fixed->getOperands(),
                          [&](Value own, Value hinted) {
                            return getExtent(own) == 1 ||
                                   (ShapedType::isDynamic(getExtent(own)) &&
                                    getExtent(hinted) ==
                                        result.getDimSize(dim));
                          });
}

/// The tensor whose dimensions `mw.covers` would list on `op`, or null.
static Value getCoverable(Operation *op) {
  if (isa<tensor::ExtractOp, tensor::ExtractSliceOp>(op))
    return op->getOperand(0);
  if (isa<tensor::InsertSliceOp>(op) ||
      op->hasTrait<OpTrait::ResultsBroadcastableShape>())
    return op->getResult(0);
  return nullptr;
}

static void markCoveredDims(Operation *dynamic, Operation *fixed) {
  Value whole = getCoverable(dynamic);
  if (!whole || !isTensor(whole))
    return;
  bool broadcasts = dynamic->hasTrait<OpTrait::ResultsBroadcastableShape>();
  SmallVector<int64_t> dims;
  for (auto [dim, own, hinted] :
       llvm::enumerate(getTensorType(whole).getShape(),
                       getTensorType(getCoverable(fixed)).getShape()))
    if (ShapedType::isDynamic(own) && ShapedType::isStatic(hinted) &&
        (broadcasts ? isUnbroadcast(dynamic, fixed, dim)
                    : covers(fixed, dim, hinted)))
      dims.push_back(static_cast<int64_t>(dim));
  if (!dims.empty())
    dynamic->setDiscardableAttr(
        coversAttrName, DenseI64ArrayAttr::get(dynamic->getContext(), dims));
}

/// `sharding` without the axes that would pad a dimension which is dynamic in
/// `type`, and has the extent in `hinted`.
static ShardingAttr keepEvenAxes(ShardingAttr sharding, Operation *user,
                                 Type type, ArrayRef<int64_t> hinted) {
  MeshOp mesh =
      MeshOp::lookup(user, cast<FlatSymbolRefAttr>(sharding.getMesh()));
  Layout layout = mesh.resolve(sharding);
  bool hasChanged = false;
  for (auto [axes, own, extent] :
       llvm::zip_equal(layout.dims, cast<ShapedType>(type).getShape(), hinted))
    for (; ShapedType::isDynamic(own) && extent % getGroupSize(axes) != 0;
         hasChanged = true)
      axes.pop_back();
  return hasChanged ? mesh.getShardingAttr(layout) : sharding;
}

/// The extents that the axes of each dimension of `fixed` must divide. Where
/// dimensions are merged, no axis gets past the first dynamic one.
static SmallVector<int64_t> getDivisibleShape(Value dynamic, Value fixed) {
  SmallVector<int64_t> shape(getTensorType(fixed).getShape());
  auto collapse = dynamic.getDefiningOp<tensor::CollapseShapeOp>();
  if (!collapse)
    return shape;
  RankedTensorType parts = getTensorType(fixed.getDefiningOp()->getOperand(0));
  for (auto [extent, group] :
       llvm::zip_equal(shape, collapse.getReassociationIndices())) {
    if (ShapedType::isDynamic(extent))
      continue;
    extent = 1;
    for (int64_t dim : group) {
      extent *= parts.getDimSize(dim);
      if (collapse.getSrcType().isDynamicDim(dim))
        break;
    }
  }
  return shape;
}

namespace {
/// A function with hints, while its specialized form is planned.
class DynamicFunction {
public:
  /// Keeps a copy of `function`, and specializes that.
  explicit DynamicFunction(FunctionOpInterface function);

  StringAttr getName() const { return SymbolTable::getSymbolName(*copy); }
  /// Fails if an annotation splits a hinted extent unevenly.
  LogicalResult checkAnnotations(FunctionOpInterface fixed);
  /// Makes `planned` dynamic again.
  void restore(FunctionOpInterface planned);

private:
  FunctionOpInterface get() const { return cast<FunctionOpInterface>(*copy); }
  Operation *getOrigin(Operation *fixed) const {
    auto number = fixed->getAttrOfType<IntegerAttr>(originAttrName);
    return number ? ops[number.getInt()] : nullptr;
  }
  void adoptOp(Operation *fixed, Operation *own);
  void adoptRegion(Region &fixed, Region &own);
  void adoptSharding(Value fixed, Value own, Operation *user);

  OwningOpRef<Operation *> copy;
  SmallVector<Operation *> ops;
  /// From the planned function's values to those of `copy`.
  IRMapping values;
};
} // namespace

DynamicFunction::DynamicFunction(FunctionOpInterface function) {
  IRMapping copies;
  copy = function->clone(copies);
  Builder builder(function.getContext());
  function.getFunctionBody().walk([&](Operation *op) {
    if (op->getNumRegions() == 0 &&
        llvm::none_of(op->getOperands(), isTensor) &&
        llvm::none_of(op->getResults(), isTensor))
      return;
    op->setDiscardableAttr(originAttrName,
                           builder.getI64IntegerAttr(std::ssize(ops)));
    ops.push_back(copies.lookup(op));
  });
  specialize(function);
}

LogicalResult DynamicFunction::checkAnnotations(FunctionOpInterface fixed) {
  auto check = [&](Value value, ShardingAttr sharding, Type own) {
    if (!sharding || keepEvenAxes(sharding, fixed, own,
                                  getTensorType(value).getShape()) == sharding)
      return true;
    emitError(value.getLoc())
        << "at the hinted sizes this is a " << value.getType()
        << ", which its sharding does not split evenly, as it must along the "
           "dynamic dimensions of "
        << own;
    return false;
  };
  for (auto [argument, type] :
       llvm::zip_equal(fixed.getArguments(), get().getArgumentTypes()))
    if (!check(argument, getSharding(argument), type))
      return failure();
  WalkResult walked = fixed.getFunctionBody().walk([&](Operation *op) {
    Operation *own = getOrigin(op);
    bool isEven = true;
    for (OpResult result : op->getResults())
      isEven =
          isEven &&
          (!own || check(result, getSharding(result),
                         own->getResult(result.getResultNumber()).getType()));
    if (op->getParentOp() == fixed && op->hasTrait<OpTrait::ReturnLike>())
      for (auto [index, value] : llvm::enumerate(op->getOperands()))
        isEven = isEven && check(value,
                                 fixed.getResultAttrOfType<ShardingAttr>(
                                     index, MWDialect::shardingAttrName),
                                 get().getResultTypes()[index]);
    return isEven ? WalkResult::advance() : WalkResult::interrupt();
  });
  return failure(walked.wasInterrupted());
}

/// `user` tells where the mesh is, as `copy` lies in no module.
void DynamicFunction::adoptSharding(Value fixed, Value own, Operation *user) {
  values.map(fixed, own);
  own.setLoc(fixed.getLoc());
  if (!isTensor(own))
    return;
  if (ShardingAttr sharding = getSharding(fixed))
    setSharding(own, keepEvenAxes(sharding, user, own.getType(),
                                  getDivisibleShape(own, fixed)));
}

void DynamicFunction::adoptOp(Operation *fixed, Operation *own) {
  own->setLoc(fixed->getLoc());
  own->removeDiscardableAttr(MWDialect::shardingAttrName);
  if (auto attention = dyn_cast<AttentionOpInterface>(own))
    attention.setRing(cast<AttentionOpInterface>(fixed).getRing());
  markCoveredDims(own, fixed);
  for (OpOperand &use : fixed->getOpOperands())
    if (Value source = values.lookupOrNull(use.get());
        source && isTensor(source))
      own->setOperand(use.getOperandNumber(), source);
  for (auto [inFixed, inOwn] :
       llvm::zip_equal(fixed->getRegions(), own->getRegions()))
    adoptRegion(inFixed, inOwn);
  for (auto [result, ownResult] :
       llvm::zip_equal(fixed->getResults(), own->getResults()))
    adoptSharding(result, ownResult, fixed);
}

void DynamicFunction::adoptRegion(Region &fixed, Region &own) {
  for (auto [block, ownBlock] : llvm::zip_equal(fixed, own)) {
    for (auto [argument, ownArgument] :
         llvm::zip_equal(block.getArguments(), ownBlock.getArguments()))
      adoptSharding(argument, ownArgument, fixed.getParentOp());
    auto builder = OpBuilder::atBlockBegin(&ownBlock);
    for (Operation &op : block) {
      Operation *origin = getOrigin(&op);
      if (!origin && isAnnotation(&op)) {
        origin = builder.clone(op, values);
        origin->getResult(0).setType(origin->getOperand(0).getType());
      }
      if (!origin)
        continue;
      adoptOp(&op, origin);
      builder.setInsertionPointAfter(origin);
    }
  }
}

void DynamicFunction::restore(FunctionOpInterface planned) {
  FunctionOpInterface own = get();
  adoptRegion(planned.getFunctionBody(), own.getFunctionBody());
  own->setDiscardableAttrs(planned->getDiscardableAttrDictionary());
  for (auto [index, type, hinted] :
       llvm::enumerate(own.getResultTypes(), planned.getResultTypes())) {
    own.setResultAttrs(index, planned.getResultAttrs(index));
    if (auto sharding = planned.getResultAttrOfType<ShardingAttr>(
            index, MWDialect::shardingAttrName))
      own.setResultAttr(index, MWDialect::shardingAttrName,
                        keepEvenAxes(sharding, planned, type,
                                     cast<ShapedType>(hinted).getShape()));
  }
  OpBuilder(planned).insert(copy.release());
  planned.erase();
}

/// Says which program the verifier's errors are about.
static LogicalResult verifySpecialized(FunctionOpInterface function) {
  MLIRContext *context = function.getContext();
  std::optional<Diagnostic> fault;
  {
    ScopedDiagnosticHandler keep(context, [&](Diagnostic &diagnostic) {
      if (!fault)
        fault.emplace(std::move(diagnostic));
    });
    if (succeeded(verify(function->getParentOp())))
      return success();
  }
  return emitError(fault ? fault->getLocation() : function.getLoc())
         << "at the sizes that '" << sizeHintAttrName << "' gives, "
         << (fault ? fault->str() : "the function is not valid");
}

LogicalResult mw::planAtHintedSizes(ModuleOp module,
                                    function_ref<LogicalResult()> plan) {
  if (llvm::none_of(module.getOps<FunctionOpInterface>(), hasSizeHints))
    return plan();
  std::vector<DynamicFunction> hinted;
  for (FunctionOpInterface function : getFunctionsToShard(module)) {
    if (!hasSizeHints(function))
      continue;
    DynamicFunction &dynamic = hinted.emplace_back(function);
    if (failed(verifySpecialized(function)) ||
        failed(dynamic.checkAnnotations(function)))
      return failure();
  }
  if (failed(plan()))
    return failure();
  for (DynamicFunction &dynamic : hinted)
    dynamic.restore(
        module.lookupSymbol<FunctionOpInterface>(dynamic.getName()));
  return success();
}
