//===- PlanFile.h - A plan, as mw-plan saves it -----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SHARDING_PLANFILE_H
#define MESHWRIGHT_LIB_SHARDING_PLANFILE_H

#include "meshwright/Sharding/Mesh.h"

#include <map>

namespace meshwright {

/// What a compiler needs of the first plan in a file; see docs/plan.md.
struct PlanFile {
  /// An axis by its name, or with a `size` a part of it.
  struct Axis {
    std::string name;
    int64_t preSize = 1;
    std::optional<int64_t> size = std::nullopt;
  };
  /// The axes that split a dimension, unless it is open.
  using Dimension = std::optional<std::vector<Axis>>;
  struct Sharding {
    std::string pattern;
    /// The dimensions after these are whole.
    std::vector<Dimension> dims;
  };
  /// A dynamic extent is empty.
  using Extents = std::vector<std::optional<int64_t>>;

  std::string path;
  /// Empty if the file names none.
  std::string machine;
  /// Each under its own name: ranges such as `{0..31}` are written out.
  std::map<std::string, Extents> parameters;
  Mesh mesh;
  /// The names and values of options, as a pipeline's text has them.
  std::vector<std::pair<std::string, std::string>> options;
  /// The first that matches a name wins.
  std::vector<Sharding> shardings;
  /// The keys with choices that only the PyTorch front end can follow.
  std::vector<std::string> torchKeys;

  /// An error begins with `path`, and says where in the file the fault is.
  static Result<PlanFile> load(const std::string &path);
};

} // namespace meshwright

#endif // MESHWRIGHT_LIB_SHARDING_PLANFILE_H
