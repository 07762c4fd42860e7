//===- Exporter.cpp - A function's body as StableHLO ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Export/Exporter.h"
#include "Rules/StableHlo/Wrapping.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

Type Exporter::convert(Type type) {
  Type element = getElementTypeOrSelf(type);
  auto tensor = dyn_cast<RankedTensorType>(type);
  return RankedTensorType::get(tensor ? tensor.getShape() : ArrayRef<int64_t>(),
                               element.isIndex() ? builder.getPositionType()
                                                 : element);
}

Exporter::Values Exporter::runOnFirstDevice(TypeRange types,
                                            function_ref<Values()> build) {
  AxisList all = device.getAllAxes();
  Value index = builder.convert(device.buildIndex(all), builder.getI32Type());
  Operation *branch = builder.createOp("case", types, index, {}, 2);
  builder.fill(branch->getRegion(0), {}, [&](ValueRange) { return build(); });
  builder.fill(branch->getRegion(1), {}, [&](ValueRange) -> Values {
    return llvm::map_to_vector(branch->getResults(), [&](Value result) {
      return builder.broadcast(builder.zero(getElementTypeOrSelf(result)),
                               hlo::getShape(result));
    });
  });
  return llvm::map_to_vector(branch->getResults(), [&](Value result) {
    return device.buildBroadcast(result, all, /*root=*/0);
  });
}

Exporter::Values Exporter::exportOpaque(OpaqueOp op, ValueRange operands) {
  auto build = [&] {
    FailureOr<Values> results =
        hlo::unwrap(builder, op, operands,
                    [&](AxisSpan axes) { return device.buildIndex(axes); });
    isBroken |= failed(results);
    return results.value_or(Values());
  };
  auto payload = dyn_cast_or_null<DictionaryAttr>(op.getPayloadAttr());
  if (mesh && payload && payload.contains(hlo::onceKey))
    return runOnFirstDevice(op.getResultTypes(), build);
  return build();
}

std::optional<Exporter::Values> Exporter::exportOp(Operation *op,
                                                   ValueRange operands) {
  if (auto opaque = dyn_cast<OpaqueOp>(op))
    return exportOpaque(opaque, operands);
  if (isa<BarrierOp>(op))
    return Values(
        builder.createOp("optimization_barrier", operands.getTypes(), operands)
            ->getResults());
  if (isa<func::CallOp>(op))
    return Values(builder.clone(*op, mapping)->getResults());
  // StableHLO clamps the positions that these check.
  if (isa<cf::AssertOp>(op))
    return Values();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return exportFor(loop, operands);
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return exportWhile(loop, operands);
  if (auto branch = dyn_cast<scf::IndexSwitchOp>(op))
    return exportSwitch(branch, operands.front());
  if (op->getNumResults() != 1)
    return std::nullopt;

  Value result;
  if (auto index = dyn_cast<AxisIndexOp>(op); index && mesh)
    result = device.buildIndex(mesh.resolve(index.getAxes()));
  else if (auto collective = dyn_cast<CollectiveOpInterface>(op);
           collective && mesh)
    result = device.buildCollective(collective, operands.front());
  else if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    result = exportMap(structured, operands);
  else if (op->getName().getDialectNamespace() == "tensor")
    result = exportTensorOp(op, operands);
  else
    result = exportArithmetic(op, operands);
  return result ? std::optional(Values{result}) : std::nullopt;
}

SmallVector<Value> Exporter::exportBlock(Block &block, ValueRange arguments) {
  auto getOperands = [&](Operation &op) {
    return llvm::map_to_vector(op.getOperands(), [&](Value operand) {
      return mapping.lookup(operand);
    });
  };
  auto isStatic = [](Type type) {
    auto shaped = dyn_cast<ShapedType>(type);
    return !shaped || (isa<TensorType>(type) && shaped.hasStaticShape());
  };
  Location outer = builder.getLoc();
  mapping.map(block.getArguments(), arguments);
  for (Operation &op : block.without_terminator()) {
    if (isBroken)
      break;
    builder.setLoc(op.getLoc());
    std::optional<Values> results;
    if (llvm::all_of(op.getResultTypes(), isStatic) &&
        llvm::all_of(op.getOperandTypes(), isStatic))
      results = exportOp(&op, getOperands(op));
    if (results)
      mapping.map(op.getResults(), *results);
    else if (!std::exchange(isBroken, true))
      emitError(op.getLoc()) << "cannot export '" << op.getName()
                             << "': StableHLO has nothing that computes it";
  }
  builder.setLoc(outer);
  return isBroken ? Values() : getOperands(block.back());
}
