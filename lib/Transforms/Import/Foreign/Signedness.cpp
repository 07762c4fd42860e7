//===- Signedness.cpp - Unsigned tensors as signless ones -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// StableHLO's lowering computes on signless integers, and casts around every op
// that it leaves behind and at each function's boundary.
//
//===----------------------------------------------------------------------===//

#include "Builders/Scalars.h"
#include "Dialect/Imported.h"
#include "Transforms/Import/Foreign/Importer.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::mw;

static Type getSignless(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return tensor.clone(getSignlessType(tensor.getElementType()));
  return getSignlessType(type);
}

/// Whether something outside the function's body fixes the types of `op`.
static bool keepsTypes(Operation *op) {
  return isa<CallOpInterface>(op) || op->hasTrait<OpTrait::ConstantLike>() ||
         (op->hasTrait<OpTrait::ReturnLike>() &&
          isa<FunctionOpInterface>(op->getParentOp()));
}

void Importer::dropSignedness(FunctionOpInterface function) {
  SmallVector<std::pair<OpOperand *, Type>> fixedUses;
  SmallVector<Value> fixedValues(function.getArguments()), freeValues;
  SmallVector<UnrealizedConversionCastOp> casts;
  function.getFunctionBody().walk([&](Operation *op) {
    bool isFixed = keepsTypes(op);
    for (OpOperand &use : op->getOpOperands()) {
      if (isFixed)
        fixedUses.emplace_back(&use, use.get().getType());
      else if (getElementTypeOrSelf(use.get()).isUnsignedInteger() &&
               isForeignName(op->getName().getStringRef()))
        unsignedUses.insert(&use);
    }
    llvm::append_range(isFixed ? fixedValues : freeValues, op->getResults());
    for (Region &region : op->getRegions())
      for (Block &block : region)
        llvm::append_range(freeValues, block.getArguments());
    if (auto cast = dyn_cast<UnrealizedConversionCastOp>(op))
      casts.push_back(cast);
  });

  for (Value value : freeValues)
    value.setType(getSignless(value.getType()));
  for (Value value : fixedValues) {
    rewriter.setInsertionPointAfterValue(value);
    Value cast = castSignedness(rewriter, value.getLoc(), value,
                                getSignless(value.getType()));
    if (cast != value)
      rewriter.replaceAllUsesExcept(value, cast, cast.getDefiningOp());
  }
  for (UnrealizedConversionCastOp cast : casts)
    if (llvm::equal(cast->getOperandTypes(), cast->getResultTypes()))
      rewriter.replaceOp(cast, cast.getInputs());
  for (auto [use, type] : fixedUses) {
    rewriter.setInsertionPoint(use->getOwner());
    use->set(
        castSignedness(rewriter, use->getOwner()->getLoc(), use->get(), type));
  }
}
