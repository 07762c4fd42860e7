//===- ScatterOps.cpp - Writing at computed positions ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/ScatterOps.h"
#include "Dialect/Verification.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace mlir::mw;

static ParseResult parseOptionalCombiner(OpAsmParser &parser,
                                         CombinerAttr &combiner) {
  if (succeeded(parser.parseOptionalKeyword("replace")))
    return success();
  combiner = cast_or_null<CombinerAttr>(CombinerAttr::parse(parser, Type()));
  return success(combiner != nullptr);
}

static void printOptionalCombiner(OpAsmPrinter &printer, Operation *,
                                  CombinerAttr combiner) {
  if (combiner)
    printer << getName(combiner.getValue());
  else
    printer << "replace";
}

#define GET_OP_CLASSES
#include "meshwright/Dialect/ScatterOps.cpp.inc"

LogicalResult ScatterOp::verify() {
  ArrayRef<int64_t> shape = getUpdates().getType().getShape();
  ArrayRef<int64_t> destShape = getDest().getType().getShape();
  auto claim = [&](llvm::SmallBitVector &seen, int64_t dim) -> LogicalResult {
    if (dim < 0 || dim >= std::ssize(shape) || seen.test(dim))
      return emitOpError("must list distinct dimensions of its updates, but ")
             << dim << " is repeated or out of range";
    seen.set(dim);
    return success();
  };

  if (getDestDims().size() != destShape.size())
    return emitOpError("needs one of 'dest_dims' for each of the ")
           << destShape.size() << " dimensions of its destination";
  llvm::SmallBitVector followed(shape.size()), indexing(shape.size());
  for (auto [dim, extent] : llvm::zip_equal(getDestDims(), destShape)) {
    if (dim == indexed)
      continue;
    if (failed(claim(followed, dim)))
      return failure();
    if (shape[dim] != extent)
      return emitOpError("has updates of extent ")
             << shape[dim] << " for a dimension of extent " << extent;
  }
  if (followed.count() + getIndices().size() != destShape.size())
    return emitOpError("needs an index tensor for each -1 in 'dest_dims'");

  SmallVector<int64_t> indexShape;
  for (int64_t dim : getIndexDims()) {
    if (failed(claim(indexing, dim)))
      return failure();
    indexShape.push_back(shape[dim]);
  }
  for (Type type : getIndices().getTypes())
    if (cast<ShapedType>(type).getShape() != ArrayRef(indexShape))
      return emitOpError("needs indices with the extents of the 'index_dims' "
                         "of its updates, not ")
             << type;

  if (!getCombiner())
    return success();
  return verifyCombiner(*getCombiner(), getElementTypeOrSelf(getType()),
                        [&] { return emitOpError(); });
}
