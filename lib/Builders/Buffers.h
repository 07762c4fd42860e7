//===- Buffers.h - Buffers amid tensors -------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_BUFFERS_H
#define MESHWRIGHT_LIB_BUILDERS_BUFFERS_H

#include "mlir/IR/Builders.h"

namespace mlir::mw {

/// A row-major buffer with the elements of `tensor`. Unless it `isReadOnly`, it
/// may be overwritten. Bufferization copies the tensor only where it must.
Value buildBufferOf(OpBuilder &builder, Location loc, Value tensor,
                    bool isReadOnly);

/// A tensor that takes over `buffer`, which nothing may use afterwards.
Value buildTensorOf(OpBuilder &builder, Location loc, Value buffer);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_BUFFERS_H
