//===- Placement.cpp - A process's place in a job -------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Process/Placement.h"

#include <charconv>
#include <climits>
#include <random>

using namespace meshwright;
using namespace meshwright::runtime;

std::string runtime::makeSecret() {
  std::random_device source;
  std::string secret;
  for (int i = 0; i < 4; ++i)
    secret += std::to_string(source()) + "-";
  return secret;
}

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

  Placement readRanks(const char *rank, const char *size,
                      const char *localRank) {
    Placement placement;
    placement.size = getNumber(size, 1, INT_MAX);
    placement.rank = getNumber(rank, 0, placement.size - 1);
    placement.localRank =
        getNumber(localRank, 0, placement.size - 1, placement.rank);
    return placement;
  }

  /// The first of `names` that is set, or else the first.
  const char *choose(std::initializer_list<const char *> names) const {
    for (const char *name : names)
      if (has(name))
        return name;
    return *names.begin();
  }

  const Environment &environment;
  std::optional<Error> error;
};
} // namespace

/// Launchers nest, and a process inherits the variables of all: a scheduler
/// starts MPI's daemons, and either may start a torchrun on each host.
static std::optional<Launcher> findLauncher(Reader &reader) {
  bool hasRank = reader.has("RANK") && reader.has("WORLD_SIZE");
  bool hasLocalRank = hasRank && reader.has("LOCAL_RANK");
  if (hasRank && reader.has("TORCHELASTIC_RUN_ID"))
    return Launcher::Torchrun;
  // A script may have copied Open MPI's variables to torchrun's names.
  if (reader.has("OMPI_COMM_WORLD_RANK") &&
      (!hasLocalRank ||
       reader.getText("WORLD_SIZE") == reader.getText("OMPI_COMM_WORLD_SIZE")))
    return Launcher::OpenMpi;
  if (hasLocalRank)
    return Launcher::Torchrun;

  // srun speaks PMI too. A batch script or an interactive shell is a single
  // task, and no rank.
  bool isPmi =
      reader.has("PMI_RANK") && reader.getText("PMI_SIZE") != "1" &&
      (reader.has("MPI_LOCALNRANKS") || !reader.has("SLURM_STEP_NUM_TASKS") ||
       reader.getText("PMI_SIZE") != reader.getText("SLURM_STEP_NUM_TASKS"));
  if (isPmi)
    return Launcher::Pmi;
  if (hasRank)
    return Launcher::Unknown;
  if (reader.getNumber("SLURM_STEP_NUM_TASKS", 1, INT_MAX, 1) > 1)
    return Launcher::Slurm;
  return std::nullopt;
}

/// The job is empty if the launcher does not name it.
static Placement readPlacement(Reader &reader, Launcher launcher) {
  Placement placement;
  auto readLocalSize = [&](const char *name) {
    placement.isLocal = reader.getNumber(name, 1, INT_MAX, 1) == placement.size;
  };
  switch (launcher) {
  case Launcher::OpenMpi:
    placement = reader.readRanks("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                                 "OMPI_COMM_WORLD_LOCAL_RANK");
    readLocalSize("OMPI_COMM_WORLD_LOCAL_SIZE");
    placement.sharesOutput = true;
    placement.job = reader.getText("PMIX_NAMESPACE") +
                    reader.getText("OMPI_MCA_orte_precondition_transports");
    break;
  case Launcher::Torchrun:
  case Launcher::Unknown:
    placement = reader.readRanks("RANK", "WORLD_SIZE", "LOCAL_RANK");
    readLocalSize("LOCAL_WORLD_SIZE");
    placement.sharesOutput = reader.has("MESHWRIGHT_SHARES_OUTPUT");
    // That is torchrun's default.
    if (std::string id = reader.getText("TORCHELASTIC_RUN_ID"); id != "none")
      placement.job = id;
    break;
  case Launcher::Pmi:
    placement =
        reader.readRanks("PMI_RANK", "PMI_SIZE",
                         reader.choose({"MPI_LOCALRANKID", "PMI_LOCAL_RANK"}));
    readLocalSize(reader.choose({"MPI_LOCALNRANKS", "PMI_LOCAL_SIZE"}));
    placement.job = reader.getText("PALS_APID");
    break;
  case Launcher::Slurm:
    placement = reader.readRanks("SLURM_PROCID", "SLURM_STEP_NUM_TASKS",
                                 "SLURM_LOCALID");
    placement.isLocal = reader.getText("SLURM_STEP_NUM_NODES") == "1";
    placement.job =
        reader.getText("SLURM_JOB_ID") + "." + reader.getText("SLURM_STEP_ID");
    placement.host = getFirstHost(reader.getText("SLURM_STEP_NODELIST"));
    break;
  }
  placement.launcher = launcher;
  return placement;
}

static int readPort(Reader &reader, const Placement &placement) {
  constexpr int maxPort = 65535;
  // The default of torch.distributed.
  int port = 29500;
  // Jobs may share the host. These ports lie below the ephemeral ones.
  if (placement.launcher == Launcher::Slurm)
    port = 20000 +
           static_cast<int>(std::hash<std::string>()(placement.job) % 10000);
  port = reader.getNumber("MASTER_PORT", 1, maxPort, port);
  // torchrun's own store listens on MASTER_PORT.
  if (reader.has("TORCHELASTIC_RUN_ID"))
    port = port == maxPort ? port - 1 : port + 1;
  return reader.getNumber("MESHWRIGHT_PORT", 1, maxPort, port);
}

Result<std::optional<Placement>>
runtime::findPlacement(const Environment &environment) {
  Reader reader{environment, std::nullopt};
  std::optional<Placement> placement;
  if (std::optional<Launcher> launcher = findLauncher(reader)) {
    placement = readPlacement(reader, *launcher);
    if (reader.has("MASTER_ADDR"))
      placement->host = reader.getText("MASTER_ADDR");
    placement->port = readPort(reader, *placement);
    placement->isNamed =
        !placement->job.empty() || reader.has("MESHWRIGHT_JOB");
    placement->job += " " + reader.getText("MESHWRIGHT_JOB") + " " +
                      std::to_string(placement->port);
  }
  if (reader.error)
    return *reader.error;
  return placement;
}
