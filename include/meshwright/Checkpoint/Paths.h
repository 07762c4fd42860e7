//===- Paths.h - The names of a checkpoint's files --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_CHECKPOINT_PATHS_H
#define MESHWRIGHT_CHECKPOINT_PATHS_H

#include "meshwright/Sharding/Result.h"

#include <cstdint>
#include <optional>
#include <string_view>

namespace meshwright::checkpoint {

/// What a tensor belongs to. Each has a folder of its own in a checkpoint.
enum class ObjectType : uint8_t { Model, Optimizer, Scheduler };

/// `model`, `optimizer` or `lr_scheduler`.
std::string_view getName(ObjectType object);

struct Rank {
  int64_t index = 0;
  int64_t size = 1;

  auto operator<=>(const Rank &) const = default;
};

/// Whose shard a file holds.
struct Ranks {
  Rank pp, tp;
  /// Of size 1 unless the tensor is split among expert ranks.
  Rank expert;

  auto operator<=>(const Ranks &) const = default;
};

struct ShardName {
  ObjectType object = ObjectType::Model;
  std::string tensor;
  /// Absent for a tensor that is stored whole.
  std::optional<Ranks> ranks;

  bool operator==(const ShardName &) const = default;
};

/// The shard's path within its object's folder; the dots of the tensor's name
/// separate directories. Fails for a name that would lead elsewhere, or that
/// `parseShardPath` would not give back.
Result<std::string> getShardPath(const ShardName &name);

/// The inverse of `getShardPath`. Only the file's own name gives ranks.
Result<ShardName> parseShardPath(std::string_view path);

} // namespace meshwright::checkpoint

#endif // MESHWRIGHT_CHECKPOINT_PATHS_H
