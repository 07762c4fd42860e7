//===- Metadata.h - The file that describes a checkpoint --------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_CHECKPOINT_METADATA_H
#define MESHWRIGHT_LIB_CHECKPOINT_METADATA_H

#include "Checkpoint/Checksums.h"
#include "meshwright/Checkpoint/Writer.h"

namespace meshwright::checkpoint {

/// It is written last, so a directory that has it is complete.
constexpr const char *metadataFileName = "checkpoint_metadata.json";

/// Reads that file into `checkpoint`, and returns the tensors that it lists.
/// nanotron's own files list none.
Result<std::vector<ShardName>> readMetadata(Checkpoint &checkpoint,
                                            bool withChecksums);

Result<std::string> formatMetadata(const CheckpointWriter::Contents &contents,
                                   const ChecksumList &checksums);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_LIB_CHECKPOINT_METADATA_H
