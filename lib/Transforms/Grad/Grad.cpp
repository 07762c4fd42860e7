//===- Grad.cpp - mw-grad -------------------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/Grad.h"
#include "Analysis/Activity.h"
#include "Builders/Tensors.h"
#include "Dialect/Chunks.h"
#include "Dialect/Combiners.h"
#include "Dialect/Imported.h"
#include "Gradients/Cotangents.h"
#include "Transforms/Common/Causes.h"
#include "Transforms/Common/Recompute.h"
#include "Transforms/Common/Rewrites.h"
#include "Transforms/Common/Signature.h"
#include "Transforms/Grad/AccumulatingLoops.h"
#include "Transforms/Grad/Normalize.h"
#include "meshwright/Dialect/Annotations.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::mw {
#define GEN_PASS_DEF_GRAD
#include "meshwright/Transforms/Grad/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

static SmallVector<Value> getParameters(FunctionOpInterface function) {
  return llvm::filter_to_vector(ValueRange(function.getArguments()),
                                isParameter);
}

static bool isFloats(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return (tensor ? tensor.getElementType() : type).isFloat();
}

/// A framework's IR has lost what would make its gradient differ from the plain
/// derivative, so nothing could tell a wrong result from a right one.
static LogicalResult verifyNotImported(ModuleOp module,
                                       FunctionOpInterface function) {
  std::optional<StringRef> mark = findFrameworkMark(module);
  if (!mark)
    return success();
  InFlightDiagnostic error = emitError(function.getLoc());
  error << "cannot differentiate @" << function.getName()
        << ": a framework has lowered it";
  if (*mark != importedAttrName)
    error << ", as '" << *mark << "' shows";
  error << ", and its stopped gradients and custom derivatives left no trace "
           "in the IR; ";
  if (auto frontEnd = function->getAttrOfType<StringAttr>(importedAttrName))
    error << "pass grad=True to " << frontEnd.getValue() << ", which imports";
  else
    error << "import";
  return error << " the framework's own backward pass, or if the source has "
                  "none of those, give the option 'differentiate-imported'";
}

/// Checks that `function` maps floating-point parameters to one loss.
static LogicalResult verifyDifferentiable(FunctionOpInterface function) {
  auto fail = [&](Location loc) {
    return emitError(loc) << "cannot differentiate @" << function.getName()
                          << ": ";
  };
  Location loc = function.getLoc();
  if (!function.getFunctionBody().hasOneBlock())
    return fail(loc) << "its body must be one block";
  if (function.getNumResults() != 1)
    return fail(loc) << "it has " << function.getNumResults()
                     << " results, but must return only the loss";

  GlobalValue loss = getGlobalResult(function, 0);
  auto shaped = dyn_cast<ShapedType>(loss.type);
  if (!isFloats(loss.type) ||
      (shaped && (!shaped.hasStaticShape() || shaped.getNumElements() != 1)))
    return fail(loc) << "the loss must be one float, not " << loss.type;
  if (loss.layout.combiner != Combiner::Sum)
    return fail(loc) << "the loss may be left unreduced only under a sum";

  SmallVector<Value> parameters = getParameters(function);
  if (parameters.empty())
    return fail(loc) << "no argument is marked '" << MWDialect::paramAttrName
                     << "'";
  for (Value parameter : parameters) {
    unsigned index = cast<BlockArgument>(parameter).getArgNumber();
    if (!isFloats(parameter.getType()))
      return fail(parameter.getLoc())
             << "parameter " << index << " must hold floats, not "
             << parameter.getType();
    if (getGlobalArgument(function, index).layout.combiner != Combiner::Sum)
      return fail(parameter.getLoc())
             << "parameter " << index << " may be unreduced only under a sum";
  }

  auto uses = SymbolTable::getSymbolUses(function, function->getParentOp());
  if (uses && !uses->empty())
    return fail(uses->begin()->getUser()->getLoc())
           << "this use expects it to return only the loss";
  return success();
}

/// The cotangent of the loss: one.
static Value buildSeed(ReverseSweep &sweep, Value loss) {
  OpBuilder &builder = sweep.getBuilder();
  Value one = buildNeutralElement(builder, loss.getLoc(), Combiner::Product,
                                  getElementTypeOrSelf(loss));
  if (!isa<TensorType>(loss.getType()))
    return one;
  return buildFilled(builder, loss.getLoc(), getPrimalSizes(sweep, loss), one);
}

/// A gradient lies as its parameter does, but is never a pending sum.
static DictionaryAttr getGradientAttrs(FunctionOpInterface function,
                                       BlockArgument parameter) {
  NamedAttrList attrs;
  if (ShardingAttr sharding = getSharding(parameter))
    attrs.set(MWDialect::shardingAttrName,
              ShardingAttr::get(function.getContext(), sharding.getMesh(),
                                sharding.getDims(), sharding.getReplicated(),
                                /*unreduced=*/{}, Combiner::Sum));
  for (StringRef name : {MWDialect::globalTypeAttrName, chunksAttrName})
    if (Attribute value = function.getArgAttr(parameter.getArgNumber(), name))
      attrs.set(name, value);
  return attrs.getDictionary(function.getContext());
}

static LogicalResult returnGradients(FunctionOpInterface function,
                                     ValueRange parameters,
                                     ValueRange gradients) {
  Operation *terminator = function.front().getTerminator();
  terminator->insertOperands(terminator->getNumOperands(), gradients);
  SmallVector<unsigned> positions(parameters.size(), function.getNumResults());
  auto attrs = llvm::map_to_vector(parameters, [&](Value parameter) {
    return getGradientAttrs(function, cast<BlockArgument>(parameter));
  });
  return function.insertResults(positions, parameters.getTypes(), attrs);
}

static LogicalResult differentiate(FunctionOpInterface function,
                                   bool regather) {
  normalizeForGradients(function);
  Block &body = function.front();
  SmallVector<Value> parameters = getParameters(function);
  auto getLoss = [&] { return body.getTerminator()->getOperand(0); };
  DenseSet<Value> active = Dependencies(body).findActive(parameters, getLoss());
  if (peelSequentialLoops(function, active))
    active = Dependencies(body).findActive(parameters, getLoss());

  BackwardMarker marker(function);
  std::unique_ptr<ReverseSweep> sweep =
      createFunctionSweep(body, OpBuilder::atBlockTerminator(&body), active,
                          getAccumulatingLoopRule(active));
  sweep->accumulate(getLoss(), buildSeed(*sweep, getLoss()));
  if (failed(sweep->run()))
    return failure();
  auto gradients = llvm::map_to_vector(parameters, [&](Value parameter) {
    return takeCotangentOrZeros(*sweep, parameter);
  });
  sweep.reset();
  marker.markNewCollectives();

  if (failed(returnGradients(function, parameters, gradients)))
    return failure();
  eraseDeadOps(function.getFunctionBody());
  if (regather)
    regatherWeights(function);
  return success();
}

namespace {
struct GradPass : mw::impl::GradBase<GradPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto function = module.lookupSymbol<FunctionOpInterface>(functionName);
    if (!function) {
      emitError(module.getLoc())
          << "there is no function @" << functionName.getValue()
          << " to differentiate";
      return signalPassFailure();
    }
    if ((!differentiateImported &&
         failed(verifyNotImported(module, function))) ||
        failed(verifyDifferentiable(function)))
      return signalPassFailure();
    inlineCalls(module);
    if (failed(differentiate(function, regather)))
      signalPassFailure();
  }
};
} // namespace
