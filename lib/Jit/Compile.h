//===- Compile.h - From a parsed module to runnable code --------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_JIT_COMPILE_H
#define MESHWRIGHT_LIB_JIT_COMPILE_H

#include "Jit/Jit.h"
#include "Launcher/Program.h"
#include "meshwright/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::mw {

/// Runs `mw-import`, after which the module declares its mesh as we do. Also
/// fuses chunks that an earlier stage left apart, so that `@main` has the
/// arguments of a run.
LogicalResult importForeignOps(ModuleOp module);

/// Code for the CPU, and what is needed to run it.
struct Executable {
  meshwright::execution::Signature signature;
  JitProgram code;
};

// Each of these reports its failures as diagnostics.

/// The function that a run starts in.
FailureOr<func::FuncOp> findMain(ModuleOp module);

/// Where to report a fault in each argument of `function`.
SmallVector<Location> getArgumentLocs(func::FuncOp function);

// Below, `isLocal` says that every device will run on this host, so a mesh or a
// tensor that is too large for it is an error.

/// Makes `@main` one device's program, unless it is one already.
LogicalResult shard(ModuleOp module, const PipelineOptions &options,
                    bool isLocal = true);

/// Makes `@main` a program for one device, with no sharding pass.
LogicalResult unshard(ModuleOp module, const PipelineOptions &options);

/// The arguments and results of `main`, and its mesh if it is partitioned.
FailureOr<meshwright::execution::Signature> getSignature(func::FuncOp main);

/// Compiles the output of `shard` or `unshard`, lowering it in place.
FailureOr<Executable> compileForCpu(ModuleOp module, bool isLocal = true);

/// The same ahead of time, into a shared library at `path`.
FailureOr<meshwright::execution::Signature>
compileToLibrary(ModuleOp module, meshwright::execution::Target target,
                 bool isLocal, StringRef path);

/// The relative error that another order of summation may cause in `module`,
/// whose narrowest float decides.
double getTolerance(ModuleOp module);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_JIT_COMPILE_H
