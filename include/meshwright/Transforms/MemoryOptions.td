//===- MemoryOptions.td - Options of several passes --------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_MEMORYOPTIONS_TD
#define MESHWRIGHT_TRANSFORMS_MEMORYOPTIONS_TD

include "mlir/Pass/PassBase.td"

defvar memoryOptions = [
  Option<"memoryLimit", "memory-limit", "uint64_t", "noMemoryLimit",
         "The most bytes that a device may hold at once">,
  Option<"optimizerState", "optimizer-state", "double", "0",
         "The optimizer's state, as a multiple of the parameters' bytes, which "
         "counts towards the limit">];

#endif // MESHWRIGHT_TRANSFORMS_MEMORYOPTIONS_TD
