//===- TorchFiles.cpp - nanotron's optimizer and scheduler files ----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/TorchFiles.h"
#include "Checkpoint/Json.h"
#include "Checkpoint/Scanner.h"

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
    return kind + "/" + kind + "_pp-" + rank[0] + of(sizes.pp) +
           (isZero ? "_dp-" + rank[1] + of(sizes.dp) : "") + "_tp-" + rank[2] +
           of(sizes.tp) + "_exp-" + rank[3] + of(sizes.ep) + ".pt";
  }

  Parallelism sizes;
  bool isZero = false;
};
} // namespace

static Result<Grid> readGrid(const fs::path &root) {
  Result<nlohmann::json> config = readJsonObject(root / configPath);
  if (!config)
    return config.getError();
  Grid grid{{}, lookUp(*config, {"type"}) == "ZeroDistributedOptimizer"};
  for (auto [key, member] : sizeKeys) {
    int64_t &size = grid.sizes.*member;
    const nlohmann::json &value = lookUp(*config, {"parallelism", key});
    std::string text =
        value.is_string() ? value.get<std::string>() : value.dump();
    if (Scanner scanner{text};
        !scanner.consume(size) || !scanner.rest.empty() || size < 1)
      return Error{(root / configPath).string() + ": '" + key +
                   "' must be a positive number"};
  }
  return grid;
}

bool checkpoint::isTorchFile(std::string_view path) {
  return path == configPath ||
         (path.ends_with(".pt") && (path.starts_with("optimizer/") ||
                                    path.starts_with("lr_scheduler/")));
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
  if (!hasOptimizer)
    return ok();

  Result<Grid> grid = readGrid(root);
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
                         {"optimizer", grid.getPath("optimizer", rank)},
                         {"scheduler", grid.getPath("lr_scheduler", rank)},
                         {"shared_scheduler", "lr_scheduler/lr_scheduler.pt"}};
  for (auto [key, member] : sizeKeys)
    root["parallelism"][key] = std::to_string(grid.sizes.*member);
  return root.dump() + "\n";
}

Result<std::string> checkpoint::formatTorchGrids(const Checkpoint &source,
                                                 const Parallelism &target) {
  Result<Grid> grid = std::ranges::binary_search(source.torchFiles, configPath)
                          ? readGrid(source.path)
                          : Grid{source.sizes};
  if (!grid)
    return grid.getError();
  return formatGrid(*grid) + formatGrid({target, grid->isZero});
}
