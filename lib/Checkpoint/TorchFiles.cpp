//===- TorchFiles.cpp - nanotron's optimizer and scheduler files ----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/TorchFiles.h"
#include "Checkpoint/Json.h"
#include "Checkpoint/Scanner.h"

#include <unistd.h>

using namespace meshwright;
using namespace meshwright::checkpoint;

static constexpr std::string_view configPath =
    "optimizer/optimizer_config.json";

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

  Result<nlohmann::json> config = readJsonObject(root / configPath);
  if (!config)
    return config.getError();
  Parallelism sizes;
  for (auto [key, size] :
       {std::pair("tp_size", &sizes.tp), std::pair("pp_size", &sizes.pp),
        std::pair("dp_size", &sizes.dp),
        std::pair("expert_parallel_size", &sizes.ep)}) {
    const nlohmann::json &value = lookUp(*config, {"parallelism", key});
    std::string text =
        value.is_string() ? value.get<std::string>() : value.dump();
    if (Scanner scanner{text};
        !scanner.consume(*size) || !scanner.rest.empty() || *size < 1)
      return Error{(root / configPath).string() + ": '" + key +
                   "' must be a positive number"};
  }
  bool isZero = lookUp(*config, {"type"}) == "ZeroDistributedOptimizer";

  // The first missing file ends this, however large the sizes are.
  Shape rank(4), limits = {sizes.pp, isZero ? sizes.dp : 1, sizes.tp, sizes.ep};
  while (rank[0] < limits[0]) {
    std::string suffix =
        "_pp-" + formatRank({rank[0], limits[0]}) +
        (isZero ? "_dp-" + formatRank({rank[1], limits[1]}) : "") + "_tp-" +
        formatRank({rank[2], limits[2]}) + "_exp-" +
        formatRank({rank[3], limits[3]}) + ".pt";
    std::vector<std::string> expected = {"optimizer/optimizer" + suffix};
    if (hasSchedulerPerRank)
      expected.push_back("lr_scheduler/lr_scheduler" + suffix);
    for (const std::string &path : expected)
      if (!std::ranges::binary_search(checkpoint.torchFiles, path))
        return Error{(root / path).string() + ": the file is missing"};
    for (size_t dim = 3; ++rank[dim] == limits[dim] && dim > 0; --dim)
      rank[dim] = 0;
  }
  return ok();
}
