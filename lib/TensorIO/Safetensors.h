//===- Safetensors.h - Tensor files -----------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TENSORIO_SAFETENSORS_H
#define MESHWRIGHT_LIB_TENSORIO_SAFETENSORS_H

#include "meshwright/Runtime/HostTensor.h"

#include <map>

namespace meshwright::runtime {

using NamedTensors = std::map<std::string, HostTensor, std::less<>>;

/// Writes a safetensors file in the manner of `writeFile`.
Status writeSafetensors(const std::string &path, const NamedTensors &tensors,
                        std::map<std::string, std::string> metadata = {});

} // namespace meshwright::runtime

#endif // MESHWRIGHT_LIB_TENSORIO_SAFETENSORS_H
