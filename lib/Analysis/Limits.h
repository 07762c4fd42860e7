//===- Limits.h - The largest programs that are accepted --------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_LIMITS_H
#define MESHWRIGHT_LIB_ANALYSIS_LIMITS_H

#include "mlir/IR/Operation.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

/// docs/limits.md lists these.
namespace mlir::mw::limits {

/// Of brackets in text, and of attributes, types and locations in each other.
/// MLIR parses and prints them by recursion.
constexpr unsigned maxNesting = 1000;

/// Of regions in each other, counting an inlined call as one.
constexpr unsigned maxRegionDepth = 200;

/// Of loops that carry tensors. Upstream's bufferization takes time exponential
/// in it.
constexpr unsigned maxLoopDepth = 16;

/// As in `%value#1`. MLIR's parser makes a table of that length.
constexpr uint64_t maxResultNumber = 1'000'000;

/// The parts of one attribute or type, written out without aliases.
constexpr uint64_t maxAttributeParts = 10'000'000;

/// The ops that inlining may add to a module.
constexpr uint64_t maxInlinedOps = 2'000'000;

/// A type has at most 2 to this power elements, which leaves room in 64 bits
/// for its bytes and for padding.
constexpr unsigned maxElementsLog2 = 56;

/// Of a shaped type. NumPy and PyTorch allow 64.
constexpr int64_t maxRank = 128;

/// Of an integer type. LLVM's code generator crashes on the widest that MLIR
/// allows.
constexpr unsigned maxIntegerWidth = 1024;

/// Checks the limits that keep the parser from exhausting the stack or memory.
llvm::Error checkText(llvm::MemoryBufferRef source);

/// Checks regions, attributes and types. `root` need not be verified.
LogicalResult checkStructure(Operation *root);

/// Checks the program as if all but its recursive calls were inlined, which the
/// passes do or else follow. A few lines can call a function exponentially
/// often, so this only counts. `root` must be verified.
LogicalResult checkInlined(Operation *root);

} // namespace mlir::mw::limits

#endif // MESHWRIGHT_LIB_ANALYSIS_LIMITS_H
