//===- Hardware.cpp - The machine that a module is for --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Hardware.h"
#include "meshwright/Dialect/Provenance.h"

using namespace mlir;
using meshwright::Machine;

FailureOr<Machine> mw::loadMachine(Operation *op) {
  auto module =
      isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  meshwright::Result<Machine> machine = Machine::load(std::string(
      module ? getMachineName(module) : StringRef(Machine::defaultPreset)));
  if (!machine)
    return emitError(op->getLoc(), machine.getError().message);
  return *machine;
}
