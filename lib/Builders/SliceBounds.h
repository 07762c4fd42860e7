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
                    OpFoldResult size);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_SLICEBOUNDS_H
