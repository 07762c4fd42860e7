//===- Signature.h - One argument or result for each chunk ------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_SIGNATURE_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_SIGNATURE_H

#include "Dialect/Chunks.h"
#include "meshwright/Dialect/Ops.h"

namespace mlir::mw {

/// Gives all chunks of an argument or result one sharding, if propagation has
/// not: that of the chunk which is split most.
void alignChunkShardings(FunctionOpInterface function, MeshOp mesh);

/// The arguments or the results of a function, while they are being replaced.
struct Boundary {
  static Boundary getArguments(FunctionOpInterface function);
  static Boundary getResults(FunctionOpInterface function);

  void append(Type type, DictionaryAttr entryAttrs) {
    types.push_back(type);
    attrs.push_back(entryAttrs);
  }

  /// The number of entries from `index` on that are the chunks of one value.
  size_t getNumChunks(size_t index) const;

  SmallVector<Type> types;
  SmallVector<DictionaryAttr> attrs;
};

/// Changes the type and the attributes of `function`, but not its body.
void setSignature(FunctionOpInterface function, const Boundary &arguments,
                  const Boundary &results);

SmallVector<Operation *> getReturns(FunctionOpInterface function);

/// What `splitChunks` appends to the name of an argument, as in `qkv[1]`.
std::string getChunkSuffix(size_t index);

/// Whether `value` is a function's argument that is marked `mw.param`.
bool isParameter(Value value);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_SIGNATURE_H
