//===- SizeHints.cpp - Dynamic dimensions that can be split ---------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/SizeHints.h"
#include "mlir/IR/BuiltinTypes.h"

using namespace mlir;

ArrayRef<int64_t> mw::getSizeHint(FunctionOpInterface function,
                                  unsigned argument) {
  auto hint =
      function.getArgAttrOfType<DenseI64ArrayAttr>(argument, sizeHintAttrName);
  return hint ? hint.asArrayRef() : ArrayRef<int64_t>();
}

bool mw::hasSizeHints(Operation *op) {
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function)
    function = op->getParentOfType<FunctionOpInterface>();
  if (!function)
    return false;
  // The first dynamic argument speaks for all.
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes()))
    if (auto shaped = dyn_cast<ShapedType>(type);
        shaped && shaped.hasRank() && !shaped.hasStaticShape())
      return !getSizeHint(function, index).empty();
  return false;
}

bool mw::coversDim(Operation *op, unsigned dim) {
  auto dims = op->getAttrOfType<DenseI64ArrayAttr>(coversAttrName);
  return dims && llvm::is_contained(dims.asArrayRef(), dim);
}

LogicalResult mw::verifySizeHint(FunctionOpInterface function,
                                 unsigned argument,
                                 function_ref<InFlightDiagnostic()> emitError) {
  ArrayRef<Type> types = function.getArgumentTypes();
  auto countDynamicDims = [](Type type) -> size_t {
    auto shaped = dyn_cast<ShapedType>(type);
    return shaped && shaped.hasRank() ? shaped.getNumDynamicDims() : 0;
  };
  ArrayRef<int64_t> hint = getSizeHint(function, argument);
  if (hint.empty() || *llvm::min_element(hint) < 1)
    return emitError() << "'" << sizeHintAttrName
                       << "' must list positive extents, as in "
                          "'array<i64: 64, 2048>'";
  // Lowering to LLVM takes a buffer apart.
  if (types[argument].getDialect().getNamespace() != "builtin")
    return success();
  if (hint.size() != countDynamicDims(types[argument]))
    return emitError() << "'" << sizeHintAttrName << "' has " << hint.size()
                       << " extent(s), but " << types[argument] << " has "
                       << countDynamicDims(types[argument])
                       << " dynamic dimension(s)";
  for (auto [other, type] : llvm::enumerate(types))
    if (countDynamicDims(type) > 0 &&
        !function.getArgAttr(other, sizeHintAttrName))
      return emitError() << "has a size hint, so argument " << other
                         << " needs one too";
  return success();
}
