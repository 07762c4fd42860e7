//===- Inputs.h - Tensors for a program's arguments -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_EXECUTION_INPUTS_H
#define MESHWRIGHT_LIB_EXECUTION_INPUTS_H

#include "Execution/Program.h"
#include "meshwright/Runtime/Safetensors.h"

namespace meshwright::execution {

/// The extent of dynamic dimensions in random inputs.
constexpr int64_t defaultDynamicExtent = 3;

/// Returns the tensor for `argument` among those read from `path`. Fails if it
/// is missing, or has another type or shape.
Result<runtime::HostTensor> findInput(const Port &argument,
                                      const runtime::NamedTensors &tensors,
                                      const std::string &path);

/// Returns a random tensor for `argument`, the `index`th of its program.
Result<runtime::HostTensor> createRandomInput(const Port &argument,
                                              size_t index, uint64_t seed);

} // namespace meshwright::execution

#endif // MESHWRIGHT_LIB_EXECUTION_INPUTS_H
