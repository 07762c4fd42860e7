//===- Chunks.h - Fused dimensions in a signature ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_DIALECT_CHUNKS_H
#define MESHWRIGHT_LIB_DIALECT_CHUNKS_H

#include "meshwright/Dialect/Dialect.h"
#include "meshwright/Sharding/Slices.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace mlir::mw {

using meshwright::Chunks;

/// On an argument or result, `{dim = 1, sizes = [64, 64, 64]}` says that the
/// dimension is fused from parts which are split separately.
///
/// Between `mw-prepare` and `mw-fuse-chunks` each chunk is an argument or
/// result of its own. They are consecutive, and the attribute also has their
/// `index`.
constexpr StringLiteral chunksAttrName = "mw.chunks";

/// What that attribute says.
struct ChunksInfo {
  Chunks chunks;
  std::optional<size_t> index = std::nullopt;

  /// Reads it from the attributes of an argument or result, which may be null.
  static std::optional<ChunksInfo> find(DictionaryAttr attrs);
  DictionaryAttr getAttr(MLIRContext *context) const;

  bool operator==(const ChunksInfo &) const = default;
};

/// The chunks of a value with the attributes `attrs`. A value that is a single
/// chunk has none.
Chunks getChunks(DictionaryAttr attrs);
Chunks getArgumentChunks(FunctionOpInterface function, unsigned index);
Chunks getResultChunks(FunctionOpInterface function, unsigned index);

RankedTensorType withExtent(RankedTensorType type, size_t dim, int64_t extent);

/// The type of a shard of `type`. Anything but a ranked tensor is unchanged.
Type getLocalType(Type type, const Layout &layout, const Chunks &chunks);

/// Checks the attribute of entry `index` among the arguments or the results of
/// `function`, which have `attrs` and `types`.
LogicalResult verifyChunks(FunctionOpInterface function, ArrayAttr attrs,
                           ArrayRef<Type> types, unsigned index,
                           function_ref<InFlightDiagnostic()> emitError);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_DIALECT_CHUNKS_H
