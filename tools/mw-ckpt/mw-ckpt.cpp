//===- mw-ckpt.cpp - The checkpoint tool ----------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Checkpoint/TorchFiles.h"
#include "Driver/Failures.h"
#include "Program.h"
#include "meshwright/Checkpoint/Operations.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/WithColor.h"

#include <chrono>
#include <csignal>
#include <iostream>

using namespace meshwright;
using namespace meshwright::checkpoint;
namespace cl = llvm::cl;

namespace {
struct Flags {
  cl::SubCommand inspect{"inspect", "List a checkpoint's tensors and shards"};
  cl::SubCommand verify{"verify",
                        "Check that a checkpoint is complete and undamaged"};
  cl::SubCommand merge{"merge", "Write a checkpoint as one safetensors file"};
  cl::SubCommand split{"split",
                       "Shard a model or a checkpoint as a program does"};
  cl::SubCommand reshard{"reshard",
                         "Write a checkpoint for other numbers of ranks"};
  cl::SubCommandGroup writing{&merge, &split, &reshard};
  cl::SubCommandGroup reading{&verify, &merge, &split, &reshard};
  cl::SubCommandGroup salvaging{&inspect, &merge, &split, &reshard};
  cl::SubCommandGroup onDirectory{&inspect, &verify, &merge, &reshard};

  cl::OptionCategory category{"mw-ckpt options"};
  cl::cat in{category};

  cl::opt<std::string> directory{cl::Positional, cl::Required,
                                 cl::desc("<checkpoint>"), cl::sub(onDirectory),
                                 in};
  cl::list<std::string> sources{cl::Positional, cl::OneOrMore,
                                cl::desc("<safetensors files, a Hugging Face "
                                         "folder or index, or a checkpoint>"),
                                cl::sub(split), in};
  cl::opt<std::string> output{"o",
                              cl::Required,
                              cl::value_desc("path"),
                              cl::desc("The output"),
                              cl::sub(writing),
                              in};
  cl::opt<bool> overwrite{"overwrite",
                          cl::desc("Replace the output if it exists"),
                          cl::sub(writing), in};
  cl::opt<bool> weightsOnly{"weights-only",
                            cl::desc("Leave out optimizer and scheduler state"),
                            cl::sub(reading), in};
  cl::opt<bool> salvage{
      "salvage", cl::desc("Ignore checksums, and a missing pipeline stage"),
      cl::sub(salvaging), in};
  cl::opt<double> progress{
      "progress",
      cl::init(2),
      cl::value_desc("seconds"),
      cl::desc("Time between reports of progress; negative for none"),
      cl::sub(reading),
      in};
  cl::opt<bool> json{"json", cl::desc("Print JSON, with every shard's slices"),
                     cl::sub(inspect), in};

  cl::opt<std::string> program{
      "program",
      cl::Required,
      cl::value_desc("file"),
      cl::desc("The MLIR program whose shardings are used"),
      cl::sub(split),
      in};
  cl::opt<std::string> pipeline{
      "pipeline", cl::value_desc("options"),
      cl::desc("Options of --mw-pipeline, which completes the shardings"),
      cl::sub(split), in};

  cl::opt<int64_t> tp{"tp", cl::desc("Tensor-parallel ranks"), cl::sub(reshard),
                      in};
  cl::opt<int64_t> pp{"pp", cl::desc("Pipeline stages"), cl::sub(reshard), in};
  cl::opt<int64_t> ep{"ep", cl::desc("Expert-parallel ranks"), cl::sub(reshard),
                      in};
  cl::opt<int64_t> dp{"dp", cl::desc("Data-parallel ranks"), cl::sub(reshard),
                      in};
  cl::list<int64_t> layersPerStage{
      "layers-per-stage",
      cl::CommaSeparated,
      cl::value_desc("count,..."),
      cl::desc("How many numbered layers each stage gets"),
      cl::sub(reshard),
      in};
  cl::list<std::string> stages{
      "stage", cl::value_desc("name=stage"),
      cl::desc("The stage of a module or tensor; may be repeated"),
      cl::sub(reshard), in};
  cl::opt<bool> awaitTorchFiles{
      "await-torch-files", cl::Hidden,
      cl::desc("For the Python package: print both checkpoints and their "
               "file names as JSON, and commit after the line 'done'"),
      cl::sub(reshard), in};
};

/// Shows how far long work is: in place on a terminal, and else line by line.
class ProgressMeter {
public:
  explicit ProgressMeter(double interval) : interval(interval) {}
  ~ProgressMeter() { clear(); }

  void update(uint64_t done, uint64_t total) {
    Clock::time_point now = Clock::now();
    bool isFinal = done == total && last != start;
    if (interval.count() < 0 || (now - last < interval && !isFinal))
      return;
    last = now;
    auto inMegabytes = [](uint64_t bytes) {
      return static_cast<double>(bytes) / 1e6;
    };
    llvm::errs() << llvm::formatv(
        "mw-ckpt: {0:F0} of {1:F0} MB ({2:P0}), {3:F0} MB/s", inMegabytes(done),
        inMegabytes(total), inMegabytes(done) / inMegabytes(total),
        inMegabytes(done) / Seconds(now - start).count());
    isShown = llvm::errs().is_displayed();
    llvm::errs() << (isShown ? "\033[K\r" : "\n");
  }

  void clear() {
    if (std::exchange(isShown, false))
      llvm::errs() << "\033[K";
  }

private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  Seconds interval;
  Clock::time_point start = Clock::now(), last = start;
  bool isShown = false;
};
} // namespace

static volatile std::sig_atomic_t isInterrupted = 0;

/// The first signal lets the work stop and remove its files; a second kills.
static void handleSignals() {
  struct sigaction action{};
  action.sa_handler = [](int) { isInterrupted = 1; };
  action.sa_flags = SA_RESETHAND;
  for (int number : {SIGINT, SIGTERM, SIGHUP})
    if (struct sigaction old;
        sigaction(number, nullptr, &old) == 0 && old.sa_handler != SIG_IGN)
      sigaction(number, &action, nullptr);
  // The write then fails, and is reported like any other.
  for (int number : {SIGPIPE, SIGXFSZ})
    std::signal(number, SIG_IGN);
}

static Status print(const std::string &text) {
  llvm::outs() << text;
  llvm::outs().flush();
  std::error_code error = llvm::outs().error();
  llvm::outs().clear_error();
  if (error)
    return Error{"cannot write to standard output: " + error.message()};
  return ok();
}

static Status awaitTorchFiles(const Checkpoint &source,
                              const Checkpoint &unfinished) {
  Result<std::string> grids = formatTorchGrids(source, unfinished.sizes);
  if (!grids)
    return grids.getError();
  if (Status status =
          print(formatJson(source) + formatJson(unfinished) + *grids);
      !status)
    return status;
  if (std::string line; !std::getline(std::cin, line) || line != "done")
    return Error{"the optimizer and scheduler state was not written"};
  return ok();
}

static Status runReshard(const Flags &flags, const Checkpoint &source,
                         const OperationOptions &common) {
  ReshardOptions options;
  static_cast<OperationOptions &>(options) = common;
  auto getIfSet = [](const cl::opt<int64_t> &flag) {
    return flag.getNumOccurrences() > 0 ? std::optional(flag.getValue())
                                        : std::nullopt;
  };
  options.tp = getIfSet(flags.tp);
  options.pp = getIfSet(flags.pp);
  options.ep = getIfSet(flags.ep);
  options.dp = getIfSet(flags.dp);
  options.layersPerStage.assign(flags.layersPerStage.begin(),
                                flags.layersPerStage.end());
  for (llvm::StringRef text : flags.stages) {
    auto [name, stage] = text.rsplit('=');
    if (stage.getAsInteger(10, options.stages[name.str()]))
      return Error{"--stage takes NAME=NUMBER, not '" + text.str() + "'"};
  }
  if (flags.awaitTorchFiles)
    options.writeTorchFiles =
        std::bind_front(awaitTorchFiles, std::cref(source));
  return reshard(source, flags.output, options);
}

static Result<Checkpoint> openSource(const Flags &flags) {
  if (!flags.split)
    return Checkpoint::open(flags.directory, flags.salvage);
  if (flags.sources.size() == 1)
    return Checkpoint::openAny(flags.sources[0], flags.salvage);
  return Checkpoint::openFiles(
      std::vector<std::string>(flags.sources.begin(), flags.sources.end()));
}

static Status run(const Flags &flags) {
  Result<Checkpoint> source = openSource(flags);
  if (!source)
    return source.getError();
  OperationOptions options{flags.overwrite, flags.weightsOnly, nullptr,
                           nullptr};
  llvm::FailureOr<mlir::mw::ProgramShardings> program;
  if (flags.split) {
    // Completing the shardings may take a long search.
    if (Status status = checkOutput(*source, flags.output, options); !status)
      return status;
    program = mlir::mw::readShardings(flags.program, flags.pipeline, *source);
    if (llvm::failed(program))
      return Error{};
  }

  handleSignals();
  ProgressMeter meter(flags.progress);
  options.onProgress = [&](uint64_t done, uint64_t total) {
    meter.update(done, total);
    return isInterrupted ? Error{"interrupted"} : ok();
  };
  options.onWarning = [&](const std::string &message) {
    meter.clear();
    llvm::WithColor::warning(llvm::errs(), "mw-ckpt") << message << "\n";
  };

  if (flags.inspect)
    return print(flags.json ? formatJson(*source) : formatSummary(*source));
  if (flags.merge)
    return merge(*source, flags.output, options);
  if (flags.split)
    return split(*source, flags.output, program->mesh, program->tensors,
                 options);
  if (flags.reshard)
    return runReshard(flags, *source, options);
  Status status = verify(*source, options);
  meter.clear();
  if (!status)
    return status;
  return print(llvm::formatv(
      "{0}: ok, {1} tensor(s); {2}\n", source->path, source->tensors.size(),
      source->saveId.empty()
          ? "it has no checksums, so the values were not checked"
          : "the checksums of save " + source->saveId + " match"));
}

int main(int argc, char **argv) {
  mlir::mw::installFailureHandlers();
  Flags flags;
  cl::SetVersionPrinter(
      [](llvm::raw_ostream &os) { os << MESHWRIGHT_VERSION "\n"; });
  cl::HideUnrelatedOptions(flags.category);
  cl::ParseCommandLineOptions(
      argc, argv, "Inspects, merges, splits and reshards checkpoints\n");
  Status status = cl::SubCommand::getTopLevel()
                      ? Error{"expected one of inspect, verify, merge, split "
                              "and reshard; see --help"}
                      : run(flags);
  // A failure without words has been reported at its place in the program.
  if (!status && !status.getError().message.empty())
    llvm::WithColor::error(llvm::errs(), "mw-ckpt")
        << status.getError().message << "\n";
  return status ? EXIT_SUCCESS : EXIT_FAILURE;
}
