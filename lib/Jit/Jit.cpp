//===- Jit.cpp - Machine code in this process -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
#include "Jit/Jit.h"
#include "Jit/Objects.h"
#include "meshwright/Target/Passes.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace mlir;
using namespace mlir::mw;
namespace orc = llvm::orc;

static llvm::Error define(orc::LLJIT &jit,
                          ArrayRef<meshwright::runtime::Symbol> symbols) {
  orc::SymbolMap definitions;
  for (const auto &[name, address] : symbols)
    definitions[jit.mangleAndIntern(name)] = {
        orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
  return jit.getMainJITDylib().define(
      orc::absoluteSymbols(std::move(definitions)));
}

JitProgram::JitProgram(std::unique_ptr<orc::LLJIT> jit, void *entryPoint)
    : jit(std::move(jit)), entryPoint(entryPoint) {}
JitProgram::JitProgram(JitProgram &&) noexcept = default;
JitProgram::~JitProgram() = default;

llvm::Expected<JitProgram>
JitProgram::compile(ModuleOp module,
                    ArrayRef<meshwright::runtime::Symbol> symbols) {
  auto host = getHost(/*isNative=*/true);
  if (!host)
    return host.takeError();
  auto jit = orc::LLJITBuilder().setJITTargetMachineBuilder(*host).create();
  if (!jit)
    return jit.takeError();

  llvm::LLVMContext context;
  auto code = translateToLLVM(module, context);
  if (!code)
    return code.takeError();
  auto objects = compileObjects(**code, *host);
  if (!objects)
    return objects.takeError();

  if (llvm::Error error = define(**jit, symbols))
    return error;
  for (std::unique_ptr<llvm::MemoryBuffer> &object : *objects)
    if (llvm::Error error = (*jit)->addObjectFile(std::move(object)))
      return error;
  auto entry = (*jit)->lookup(entryPointName);
  if (!entry)
    return entry.takeError();
  return JitProgram(std::move(*jit), entry->toPtr<void *>());
}
