//===- SliceBounds.h - Run-time checks of slices ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_SLICEBOUNDS_H
#define MESHWRIGHT_LIB_BUILDERS_SLICEBOUNDS_H

#include "mlir/Interfaces/ViewLikeInterface.h"

namespace mlir::mw {

/// Ends the run if `slice` leaves `extent` along `dim`. It is for rewrites
/// after which no op is left to fail on that. Builds nothing where the verifier
/// or constants show that the slice fits.
void assertSliceFits(OpBuilder &builder, OffsetSizeAndStrideOpInterface slice,
                     unsigned dim, OpFoldResult extent);

/// The same if the extent of an inserted tensor is not the slice's `size`.
void assertExtentIs(OpBuilder &builder, Location loc, OpFoldResult extent,
                    OpFoldResult size,
                    StringRef message = "shapes do not match");

/// That message for a dimension which is split because of `mw.covers`.
constexpr StringLiteral uncoveredMessage =
    "a dynamic dimension is split, since this op covers it at the sizes of "
    "'mw.size_hint', but here it covers only a part; hint such sizes instead";

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_SLICEBOUNDS_H
