//===- Placement.cpp - A process's place in a job -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Process/Placement.h"

#include <charconv>
#include <climits>

using namespace meshwright;
using namespace meshwright::runtime;

std::string runtime::getFirstHost(std::string_view list) {
  std::string host;
  for (size_t i = 0; i < list.size() && list[i] != ','; ++i) {
    if (list[i] != '[') {
      host += list[i];
      continue;
    }
    size_t end = std::min(list.find(']', i), list.size());
    std::string_view range = list.substr(i + 1, end - i - 1);
    host += range.substr(0, range.find_first_of(",-"));
    i = end;
  }
  return host;
}

namespace {
/// Reads variables, and keeps the first fault.
struct Reader {
  bool has(const char *name) const { return !getText(name).empty(); }
  std::string getText(const char *name) const {
    const char *value = environment(name);
    return value ? value : "";
  }

  int getNumber(const char *name, int lowest, int highest,
                std::optional<int> fallback = std::nullopt) {
    std::string text = getText(name);
    if (text.empty() && fallback)
      return *fallback;
    int value = 0;
    const char *end = text.data() + text.size();
    auto [rest, fault] = std::from_chars(text.data(), end, value);
    if (fault == std::errc() && rest == end && value >= lowest &&
        value <= highest)
      return value;
    if (!error)
      error = Error{"the variable " + std::string(name) +
                    (text.empty() ? " is not set" : " is '" + text + "'") +
                    ", but must be a number from " + std::to_string(lowest) +
                    " to " + std::to_string(highest)};
    return lowest;
  }

  Placement readRanks(Launcher launcher, const char *rank, const char *size,
                      const char *localRank) {
    Placement placement;
    placement.launcher = launcher;
    placement.size = getNumber(size, 1, INT_MAX);
    placement.rank = getNumber(rank, 0, placement.size - 1);
    placement.localRank =
        getNumber(localRank, 0, placement.size - 1, placement.rank);
    return placement;
  }

  const Environment &environment;
  std::optional<Error> error;
};
} // namespace

Result<std::optional<Placement>>
runtime::findPlacement(const Environment &environment) {
  Reader reader{environment, std::nullopt};
  Placement placement;
  // The default of torch.distributed.
  int port = 29500;
  if (reader.has("OMPI_COMM_WORLD_RANK")) {
    placement =
        reader.readRanks(Launcher::OpenMpi, "OMPI_COMM_WORLD_RANK",
                         "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK");
    placement.isLocal = reader.getNumber("OMPI_COMM_WORLD_LOCAL_SIZE", 1,
                                         INT_MAX, 1) == placement.size;
    placement.sharesOutput = true;
    placement.job = reader.getText("PMIX_NAMESPACE") +
                    reader.getText("OMPI_MCA_orte_precondition_transports");
  } else if (reader.has("RANK") && reader.has("WORLD_SIZE")) {
    placement = reader.readRanks(Launcher::Torchrun, "RANK", "WORLD_SIZE",
                                 "LOCAL_RANK");
    placement.isLocal =
        reader.getNumber("LOCAL_WORLD_SIZE", 1, INT_MAX, 1) == placement.size;
    placement.sharesOutput = reader.has("MESHWRIGHT_JOB");
    placement.job = reader.getText("MESHWRIGHT_JOB") +
                    reader.getText("TORCHELASTIC_RUN_ID") +
                    reader.getText("MASTER_PORT");
  } else if (reader.getNumber("SLURM_STEP_NUM_TASKS", 1, INT_MAX, 1) > 1) {
    // A batch script or an interactive shell is a single task, and no rank.
    placement = reader.readRanks(Launcher::Slurm, "SLURM_PROCID",
                                 "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID");
    placement.isLocal = reader.getText("SLURM_STEP_NUM_NODES") == "1";
    placement.job =
        reader.getText("SLURM_JOB_ID") + "." + reader.getText("SLURM_STEP_ID");
    placement.host = getFirstHost(reader.getText("SLURM_STEP_NODELIST"));
    // Jobs may share the host. These ports lie below the ephemeral ones.
    port = 20000 +
           static_cast<int>(std::hash<std::string>()(placement.job) % 10000);
  } else if (!reader.error) {
    return std::optional<Placement>();
  }

  if (reader.has("MASTER_ADDR"))
    placement.host = reader.getText("MASTER_ADDR");
  constexpr int maxPort = 65535;
  port = reader.getNumber("MASTER_PORT", 1, maxPort, port);
  // torchrun's own store listens on MASTER_PORT.
  if (reader.has("TORCHELASTIC_RUN_ID"))
    port = port == maxPort ? port - 1 : port + 1;
  placement.port = reader.getNumber("MESHWRIGHT_PORT", 1, maxPort, port);
  if (reader.error)
    return *reader.error;
  return std::optional(placement);
}
