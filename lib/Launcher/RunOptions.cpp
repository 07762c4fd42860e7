//===- RunOptions.cpp - The flags of a run --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launcher/RunOptions.h"

#include <charconv>

using namespace meshwright;
using namespace meshwright::execution;
using runtime::Backend;

template <typename T>
static std::optional<T> parseNumber(std::string_view text) {
  T value{};
  const char *end = text.data() + text.size();
  auto [rest, fault] = std::from_chars(text.data(), end, value);
  return fault == std::errc() && rest == end ? std::optional(value)
                                             : std::nullopt;
}

template <std::string RunOptions::*Field>
static Status parsePath(std::string_view value, RunOptions &options) {
  options.*Field = value;
  return value.empty() ? Error{"needs a path"} : ok();
}

template <bool RunOptions::*Field>
static Status parseSwitch(std::string_view value, RunOptions &options) {
  options.*Field = value.empty() || value == "true" || value == "1";
  if (options.*Field || value == "false" || value == "0")
    return ok();
  return Error{"must be 'true' or 'false'"};
}

template <int64_t RunOptions::*Field>
static Status parseCount(std::string_view value, RunOptions &options) {
  options.*Field = parseNumber<int64_t>(value).value_or(0);
  return options.*Field < 1 ? Error{"must be at least 1, and whole"} : ok();
}

template <auto Field>
static Status parseTolerance(std::string_view value, RunOptions &options) {
  double tolerance = parseNumber<double>(value).value_or(-1);
  options.*Field = tolerance;
  return tolerance >= 0 ? ok() : Error{"must be a number, 0 or more"};
}

static Status parseSeed(std::string_view value, RunOptions &options) {
  options.seed = parseNumber<uint64_t>(value);
  return options.seed ? ok() : Error{"must be a whole number, 0 or more"};
}

static Status parseFirstBatch(std::string_view value, RunOptions &options) {
  options.firstBatch = parseNumber<int64_t>(value).value_or(-1);
  return options.firstBatch >= 0 ? ok()
                                 : Error{"must be a whole number, 0 or more"};
}

static Status parseRepeat(std::string_view value, RunOptions &options) {
  options.time = true;
  return parseCount<&RunOptions::repeat>(value, options);
}

static Status parseBackend(std::string_view value, RunOptions &options) {
  if (value != "threads" && value != "mpi" && value != "nccl")
    return Error{"must be 'threads', 'mpi' or 'nccl'"};
  options.backend = value == "threads" ? Backend::Threads
                    : value == "mpi"   ? Backend::Mpi
                                       : Backend::Nccl;
  return ok();
}

static Status parseTimeout(std::string_view value, RunOptions &options) {
  double seconds = parseNumber<double>(value).value_or(0);
  if (!(seconds > 0 && seconds <= 1e9))
    return Error{"must be a positive number of seconds, at most 1e9"};
  options.timeout = std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(seconds));
  return ok();
}

std::span<const RunFlag> execution::getRunFlags() {
  static constexpr RunFlag flags[] = {
      {"inputs", "file",
       "Safetensors file of arguments; without it, they are random",
       parsePath<&RunOptions::inputsPath>},
      {"seed", "number", "Seed of the random arguments", parseSeed},
      {"data", "path",
       "Safetensors file, or a folder of them, with a batch for each step",
       parsePath<&RunOptions::dataPath>},
      {"first-batch", "index",
       "Where in --data to start, from 0; by default, where training stopped",
       parseFirstBatch},
      {"cycle", "", "Start --data again when it runs out",
       parseSwitch<&RunOptions::cycle>},
      {"output", "file", "Safetensors file for the results",
       parsePath<&RunOptions::outputPath>},
      {"load", "directory",
       "Checkpoint of the parameters and the optimizer's state",
       parsePath<&RunOptions::loadPath>},
      {"save", "directory", "Checkpoint for the final parameters and state",
       parsePath<&RunOptions::savePath>},
      {"overwrite", "", "Let --save replace a checkpoint",
       parseSwitch<&RunOptions::overwrite>},
      {"weights-only", "", "Let --load leave the optimizer's state behind",
       parseSwitch<&RunOptions::weightsOnly>},
      {"random-inputs", "",
       "Let arguments be random that --data lacks, or that were given to the "
       "run which is resumed",
       parseSwitch<&RunOptions::randomInputs>},
      {"print", "", "Print the results", parseSwitch<&RunOptions::print>},
      {"traffic", "file", "JSON file for the bytes sent and the calls made",
       parsePath<&RunOptions::trafficPath>},
      {"timeline", "file", "JSON file for a timeline in Chrome's trace format",
       parsePath<&RunOptions::timelinePath>},
      {"steps", "count", "Train: alternate the gradients of @main with @update",
       parseCount<&RunOptions::steps>},
      {"repeat", "count", "Run that often, and print the time of a run",
       parseRepeat},
      {"time", "", "Print the time of a step", parseSwitch<&RunOptions::time>},
      {"check", "",
       "Compare with the unsharded program, and replicas with each other",
       parseSwitch<&RunOptions::check>},
      {"rtol", "number",
       "Difference that --check allows, over a result's largest magnitude",
       parseTolerance<&RunOptions::relativeTolerance>},
      {"atol", "number", "Difference that --check allows at any magnitude",
       parseTolerance<&RunOptions::absoluteTolerance>},
      {"allow-nonfinite", "",
       "Let --check pass a result that is all NaN or infinite",
       parseSwitch<&RunOptions::allowNonFinite>},
      {"backend", "name", "What stands for the devices: threads, mpi or nccl",
       parseBackend},
      {"share-gpu", "", "Let NCCL ranks share GPUs, to check results only",
       parseSwitch<&RunOptions::shareGpu>},
      {"timeout", "seconds",
       "How long a device waits for the others at one place; 600 by default",
       parseTimeout}};
  return flags;
}

Status RunFlag::apply(std::string_view value, RunOptions &options) const {
  std::string flag = "--" + std::string(name);
  if (Status status = parse(value, options); !status)
    return Error{"for the " + flag + " option: " + status.getError().message};
  options.flags.push_back(flag + "=" + std::string(value));
  return ok();
}
