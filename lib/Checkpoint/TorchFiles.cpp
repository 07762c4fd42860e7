//===- TorchFiles.cpp - nanotron's optimizer and scheduler files ----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/TorchFiles.h"
#include "Checkpoint/Checksums.h"
#include "Checkpoint/Json.h"

#include <algorithm>
#include <array>
#include <unistd.h>

using namespace meshwright;
using namespace meshwright::checkpoint;

static constexpr std::string_view configPath =
    "optimizer/optimizer_config.json";

/// The keys of the configuration's "parallelism".
static constexpr std::pair<const char *, int64_t Parallelism::*> sizeKeys[] = {
    {"tp_size", &Parallelism::tp},
    {"pp_size", &Parallelism::pp},
    {"dp_size", &Parallelism::dp},
    {"expert_parallel_size", &Parallelism::ep}};

namespace {
/// The ranks that write files. Only under ZeRO-1 does each dp rank have its
/// own.
struct Grid {
  /// `rank` has the pp, dp, tp and ep index, or placeholders for them.
  std::string getPath(const std::string &kind,
                      const std::array<std::string, 4> &rank) const {
    auto of = [](int64_t size) { return "-of-" + std::to_string(size); };
    bool hasDp = isZero && (kind == "optimizer" || hasSchedulerPerDpRank);
    return kind + "/" + kind + "_pp-" + rank[0] + of(sizes.pp) +
           (hasDp ? "_dp-" + rank[1] + of(sizes.dp) : "") + "_tp-" + rank[2] +
           of(sizes.tp) + "_exp-" + rank[3] + of(sizes.ep) + ".pt";
  }

  Parallelism sizes;
  bool isZero = false;
  /// nanotron's library can write those, but the dp ranks of its trainer share
  /// one file, and look for no other.
  bool hasSchedulerPerDpRank = false;
  nlohmann::json config = nullptr;
};
} // namespace

static Result<Grid> readGrid(const Checkpoint &checkpoint) {
  fs::path root = checkpoint.path;
  Result<nlohmann::json> config = readJsonObject(root / configPath);
  if (!config)
    return config.getError();
  Grid grid{{}, lookUp(*config, {"type"}) == "ZeroDistributedOptimizer"};
  for (auto [key, member] : sizeKeys) {
    grid.sizes.*member =
        getInteger(lookUp(*config, {"parallelism", key})).value_or(0);
    if (grid.sizes.*member < 1)
      return Error{(root / configPath).string() + ": '" + key +
                   "' must be a positive number"};
  }
  grid.hasSchedulerPerDpRank =
      std::ranges::any_of(checkpoint.torchFiles, [](const std::string &path) {
        return path.starts_with("lr_scheduler/") &&
               path.find("_dp-") != path.npos;
      });
  grid.config = std::move(*config);
  return grid;
}

bool checkpoint::isTorchFile(std::string_view path) {
  return path == configPath || isTorchArchive(path);
}

bool checkpoint::isTorchArchive(std::string_view path) {
  return path.ends_with(".pt") &&
         (path.starts_with("optimizer/") || path.starts_with("lr_scheduler/"));
}

/// `torch.save` writes a zip archive, whose last record has a fixed size.
static Status checkArchive(const std::string &path) {
  Result<File> file = File::openRegular(path);
  if (!file)
    return file.getError();
  constexpr int64_t recordSize = 22;
  std::string signature(4, '\0');
  if (pread(file->get(), signature.data(), signature.size(),
            file->getIdentity().size - recordSize) < 0 ||
      signature != "PK\5\6")
    return Error{path +
                 ": the file is truncated, or torch.save did not write it"};
  return ok();
}

/// State may be added to weights that were saved without any.
static Status checkChecksums(const Checkpoint &checkpoint) {
  fs::path root = checkpoint.path;
  bool wasSavedWithState = false;
  for (const auto &[path, checksums] : checkpoint.checksums) {
    if (!isTorchArchive(path))
      continue;
    wasSavedWithState = true;
    if (!std::ranges::binary_search(checkpoint.torchFiles, path))
      return Error{(root / path).string() + ": the file is missing"};
    if (Status status = checksums->checkAll(root / path); !status)
      return status;
  }
  for (const std::string &path : checkpoint.torchFiles)
    if (wasSavedWithState && isTorchArchive(path) &&
        !checkpoint.checksums.contains(path))
      return getForeignFileError(root / path);
  return ok();
}

Status checkpoint::checkTorchFiles(const Checkpoint &checkpoint) {
  fs::path root = checkpoint.path;
  bool hasOptimizer = false, hasSchedulerPerRank = false;
  for (const std::string &path : checkpoint.torchFiles) {
    hasOptimizer |= path.starts_with("optimizer/");
    hasSchedulerPerRank |= path.starts_with("lr_scheduler/lr_scheduler_pp-");
    if (path != configPath)
      if (Status status = checkArchive(root / path); !status)
        return status;
  }
  if (Status status = checkChecksums(checkpoint); !status || !hasOptimizer)
    return status;

  Result<Grid> grid = readGrid(checkpoint);
  if (!grid)
    return grid.getError();

  // The first missing file ends this, however large the sizes are.
  auto [tp, pp, ep, dp] = grid->sizes;
  Shape rank(4), limits = {pp, grid->isZero ? dp : 1, tp, ep};
  while (rank[0] < limits[0]) {
    std::array indices = {std::to_string(rank[0]), std::to_string(rank[1]),
                          std::to_string(rank[2]), std::to_string(rank[3])};
    std::vector<std::string> expected = {grid->getPath("optimizer", indices)};
    if (hasSchedulerPerRank)
      expected.push_back(grid->getPath("lr_scheduler", indices));
    for (const std::string &path : expected)
      if (!std::ranges::binary_search(checkpoint.torchFiles, path))
        return Error{(root / path).string() + ": the file is missing"};
    for (size_t dim = 3; ++rank[dim] == limits[dim] && dim > 0; --dim)
      rank[dim] = 0;
  }
  return ok();
}

static std::string formatGrid(const Grid &grid) {
  std::array<std::string, 4> rank = {"{pp}", "{dp}", "{tp}", "{ep}"};
  auto [tp, pp, ep, dp] = grid.sizes;
  nlohmann::json root = {{"sizes", {pp, tp, ep, dp}},
                         {"is_zero", grid.isZero},
                         {"config", configPath},
                         {"config_content", grid.config},
                         {"optimizer", grid.getPath("optimizer", rank)},
                         {"scheduler", grid.getPath("lr_scheduler", rank)},
                         {"shared_scheduler", "lr_scheduler/lr_scheduler.pt"}};
  // nanotron spells every number in the configuration as a string.
  for (auto [key, member] : sizeKeys)
    root["config_content"]["parallelism"][key] =
        std::to_string(grid.sizes.*member);
  return root.dump() + "\n";
}

Result<std::string> checkpoint::formatTorchGrids(const Checkpoint &source,
                                                 const Parallelism &target) {
  Result<Grid> grid = std::ranges::binary_search(source.torchFiles, configPath)
                          ? readGrid(source)
                          : Grid{source.sizes};
  if (!grid)
    return grid.getError();
  return formatGrid(*grid) +
         formatGrid({target, grid->isZero, /*hasSchedulerPerDpRank=*/false,
                     grid->config});
}
