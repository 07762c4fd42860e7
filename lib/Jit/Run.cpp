//===- Run.cpp - What mw-run does -----------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Jit/Run.h"
#include "Driver/Source.h"
#include "Jit/Bundles.h"
#include "Launcher/Manifest.h"
#include "Launcher/Outputs.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"

#include <array>
#include <filesystem>

using namespace mlir;
using namespace mlir::mw;
using namespace meshwright::execution;
using meshwright::Error;
using meshwright::Result;
using meshwright::Status;
namespace fs = std::filesystem;

namespace {
class Tool {
public:
  Tool(ModuleOp module, ModuleOp reference, const ToolOptions &options,
       const PipelineOptions &pipeline)
      : module(module), options(options),
        bundleOptions{pipeline, options.target, options.run.steps,
                      options.run.check} {
    bundleOptions.reference = reference;
  }
  ~Tool() { removeScratch(); }

  Status emit(const fs::path &folder);
  Status run(const Role &role, const std::string &planPath);

private:
  /// Compiles into a new folder, whose name begins with `prefix`.
  Status compileToScratch(const fs::path &prefix);
  void removeScratch() {
    std::error_code ignored;
    if (!scratch.empty())
      fs::remove_all(std::exchange(scratch, {}), ignored);
  }

  ModuleOp module;
  const ToolOptions &options;
  BundleOptions bundleOptions;
  fs::path scratch;
};
} // namespace

Status Tool::compileToScratch(const fs::path &prefix) {
  SmallString<128> path;
  if (std::error_code error =
          llvm::sys::fs::createUniqueDirectory(prefix.c_str(), path))
    return Error{prefix.parent_path().string() +
                 ": cannot write: " + error.message()};
  scratch = path.c_str();
  bundleOptions.folder = scratch;
  FailureOr<CompiledBundle> compiled = compileBundle(module, bundleOptions);
  if (failed(compiled))
    return Error{};
  return writeManifest(scratch, compiled->bundle);
}

/// Leaves any other files in the folder alone. The manifest moves last, so
/// until all is there, its checksums refuse the folder.
Status Tool::emit(const fs::path &folder) {
  for (const std::string &flag : options.run.flags)
    if (!flag.starts_with("--steps=") && !flag.starts_with("--check=") &&
        !flag.starts_with("--backend="))
      return Error{"--emit does not run the program; give " +
                   flag.substr(0, flag.find('=')) + " to mw-launch"};
  std::error_code error;
  auto cannotWrite = [&] {
    return Error{folder.string() + ": cannot write: " + error.message()};
  };
  bool isNew = fs::create_directory(folder, error);
  if (error)
    return cannotWrite();
  llvm::scope_exit removeIfEmpty([&] {
    removeScratch();
    if (isNew)
      fs::remove(folder, error);
  });
  bool replaces = hasManifest(folder);
  for (const std::string &name : getBundleFileNames())
    if (fs::file_status status = fs::symlink_status(folder / name, error);
        replaces ? fs::is_directory(status) : fs::exists(status))
      return Error{(folder / name).string() +
                   " is in the way: it is not a compiled program's"};

  bundleOptions.isLocal = false;
  if (Status status = compileToScratch(fs::absolute(folder) / ".meshwright");
      !status)
    return status;
  for (const std::string &name : getBundleFileNames()) {
    if (fs::exists(scratch / name, error))
      fs::rename(scratch / name, folder / name, error);
    else
      fs::remove(folder / name, error);
    if (error)
      return cannotWrite();
  }
  return meshwright::ok();
}

Status Tool::run(const Role &role, const std::string &planPath) {
  // Ranks check once they have met, so that a fault ends them all.
  if (!role.placement) {
    std::array sources = {options.programPath,
                          options.referencePath.value_or(""), planPath};
    if (Status status = checkOutputs(options.run, sources); !status)
      return status;
  }
  bundleOptions.isLocal = role.isLocal();
  if (options.target == Target::Cpu && !role.startsRanks()) {
    FailureOr<CompiledBundle> compiled = compileBundle(module, bundleOptions);
    return failed(compiled) ? Error{}
                            : runBundle(compiled->bundle, role, options.run);
  }

  // The ranks then need not each compile the program.
  std::error_code error;
  fs::path launcher =
      fs::read_symlink("/proc/self/exe", error).replace_filename("mw-launch");
  if (role.startsRanks() && !fs::exists(launcher, error))
    return Error{"cannot start the ranks: " + launcher.string() +
                 " is missing"};
  if (Status status = compileToScratch("meshwright"); !status)
    return status;
  return runFolder(scratch.string(), launcher, options.run,
                   [&] { removeScratch(); });
}

static Result<OwningOpRef<ModuleOp>> readReference(const ToolOptions &options,
                                                   MLIRContext &context) {
  if (!options.referencePath)
    return OwningOpRef<ModuleOp>();
  if (!options.run.check)
    return Error{"--reference needs --check"};
  auto source = readSource(*options.referencePath);
  if (!source)
    return Error{toString(source.takeError())};
  OwningOpRef<ModuleOp> module = parseModule(std::move(*source), context);
  if (!module)
    return Error{};
  return module;
}

Status mw::runProgram(const ToolOptions &options,
                      const OptionsWithPlan &pipeline) {
  Result<Role> role =
      options.emitFolder ? Role() : findRole(options.target, options.run);
  if (!role)
    return role.getError();
  auto source = readSource(options.programPath);
  if (!source)
    return Error{toString(source.takeError())};
  Status status = Error{};
  withModule(std::move(*source), [&](ModuleOp module) {
    Result<OwningOpRef<ModuleOp>> reference =
        readReference(options, *module.getContext());
    if (!reference) {
      status = reference.getError();
      return;
    }
    // First of all, since @update and the reference need its mesh and options.
    std::unique_ptr<PipelineOptions> merged = applyPlan(module, pipeline);
    if (!merged)
      return;
    Tool tool(module, reference->get(), options, *merged);
    status = options.emitFolder ? tool.emit(*options.emitFolder)
                                : tool.run(*role, pipeline.plan);
  });
  return status;
}
