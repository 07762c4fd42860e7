//===- ForeignAttrs.cpp - Reading other dialects' attributes --------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/ForeignAttrs.h"
#include "Builders/Tensors.h"

using namespace mlir;
using namespace mlir::mw;

InFlightDiagnostic mw::refuse(Operation *op) {
  return emitError(op->getLoc()) << "cannot import '" << op->getName() << "': ";
}

LogicalResult mw::refuseMalformed(Operation *op) {
  return refuse(op) << "its operands, results, regions and attributes do not "
                       "fit one another";
}

std::string mw::getText(Attribute attr) {
  std::string text;
  if (attr)
    llvm::raw_string_ostream(text) << attr;
  return text;
}

SmallVector<int64_t> mw::getIntegers(Operation *op, StringRef name) {
  Attribute attr = op->getAttr(name);
  if (auto integer = dyn_cast_or_null<IntegerAttr>(attr))
    return {integer.getValue().trySExtValue().value_or(-1)};
  if (auto array = dyn_cast_or_null<DenseI64ArrayAttr>(attr))
    return llvm::to_vector(array.asArrayRef());
  if (auto flags = dyn_cast_or_null<DenseBoolArrayAttr>(attr))
    return llvm::to_vector_of<int64_t>(flags.asArrayRef());
  if (auto dense = dyn_cast_or_null<DenseIntElementsAttr>(attr))
    return llvm::map_to_vector(dense, [](const APInt &value) {
      return value.trySExtValue().value_or(-1);
    });
  return {};
}

SmallVector<int64_t> mw::getIntegers(Operation *op, StringRef name,
                                     StringRef field) {
  std::string text = getText(op->getAttr(name));
  StringRef rest = StringRef(text).split(field).second.ltrim(" =");
  bool isList = rest.consume_front("[");
  SmallVector<int64_t> values;
  for (int64_t value = 0; !rest.consumeInteger(10, value);
       rest = rest.ltrim(", ")) {
    values.push_back(value);
    if (!isList)
      break;
  }
  return values;
}

std::optional<unsigned> mw::getDimension(Operation *op, StringRef name,
                                         Value tensor) {
  SmallVector<int64_t> dims = getIntegers(op, name);
  if (dims.size() != 1 || !areDimensions(dims, getTensorType(tensor).getRank()))
    return std::nullopt;
  return dims.front();
}

bool mw::areDimensions(ArrayRef<int64_t> dims, int64_t rank) {
  return std::ssize(getOtherDims(dims, rank)) + std::ssize(dims) == rank;
}

SmallVector<int64_t> mw::getOtherDims(ArrayRef<int64_t> dims, int64_t rank) {
  return llvm::filter_to_vector(llvm::seq(rank), [&](int64_t dim) {
    return !llvm::is_contained(dims, dim);
  });
}
