//===- HuggingFace.h - A model as Hugging Face stores it --------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_HUGGINGFACE_H
#define MESHWRIGHT_LIB_CHECKPOINT_HUGGINGFACE_H

#include "meshwright/Checkpoint/Checkpoint.h"

namespace meshwright::checkpoint {

/// The index, or the one safetensors file, of the model in `folder`.
Result<std::string> findWeights(const std::string &folder);

/// Opens the files that the index at `path` names.
Result<Checkpoint> openIndex(const std::string &path);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_HUGGINGFACE_H
