//===- CustomGradient.h - Building mw.custom_gradient -----------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_CUSTOMGRADIENT_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_CUSTOMGRADIENT_H

#include "mlir/IR/Builders.h"

namespace mlir::mw {

/// The results of a `mw.custom_gradient` whose regions the callbacks fill,
/// through `builder`.
ValueRange buildCustomGradient(
    ImplicitLocOpBuilder &builder, ValueRange inputs,
    function_ref<SmallVector<Value>(ValueRange inputs)> forward,
    function_ref<SmallVector<Value>(ValueRange results, ValueRange cotangents)>
        backward);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_CUSTOMGRADIENT_H
