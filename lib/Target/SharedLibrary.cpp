//===- SharedLibrary.cpp - Compiling ahead of time ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The library reaches the runtime through a table that its loader fills. So it
// has no undefined symbols, and on the CPU it never binds to a real libnccl nor
// makes the launcher export names that would shadow one.
//
//===----------------------------------------------------------------------===//

#include "Target/SharedLibrary.h"
#include "Target/Objects.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <deque>

using namespace mlir;
using namespace mlir::mw;

static bool isImported(const llvm::Function &function, bool isForCuda) {
  StringRef name = function.getName();
  return function.isDeclaration() &&
         (name.starts_with("mwrt") || name.starts_with("mwcpu") ||
          name.starts_with("mwgpu") || name.starts_with("_mlir_memref_to_") ||
          name.starts_with("__trunc") ||
          (name.starts_with("nccl") && !isForCuda));
}

/// Gives each function of the runtime a body that calls through its slot.
static void addImportTable(llvm::Module &module,
                           const LibraryOptions &options) {
  llvm::IRBuilder<> builder(module.getContext());
  // Code generation adds the calls of these; see `getCpuSymbols`.
  module.getOrInsertFunction("__truncsfbf2", builder.getFloatTy(),
                             builder.getFloatTy());
  module.getOrInsertFunction("__truncdfbf2", builder.getFloatTy(),
                             builder.getDoubleTy());
  SmallVector<llvm::Function *> imports;
  for (llvm::Function &function : module)
    if (isImported(function, options.isForCuda))
      imports.push_back(&function);

  llvm::PointerType *pointer = builder.getPtrTy();
  auto *type = llvm::ArrayType::get(pointer, imports.size() + 1);
  auto addArray = [&](StringRef name, llvm::Constant *value) {
    return new llvm::GlobalVariable(module, type, /*isConstant=*/false,
                                    llvm::GlobalValue::ExternalLinkage, value,
                                    name);
  };
  llvm::Value *slots =
      addArray(options.importsSymbol, llvm::Constant::getNullValue(type));
  SmallVector<llvm::Constant *> names;
  for (llvm::Function *function : imports) {
    builder.SetInsertPoint(
        llvm::BasicBlock::Create(module.getContext(), "", function));
    llvm::Value *address = builder.CreateLoad(
        pointer, builder.CreateConstGEP1_64(pointer, slots, names.size()));
    SmallVector<llvm::Value *> arguments(
        llvm::make_pointer_range(function->args()));
    llvm::Value *result =
        builder.CreateCall(function->getFunctionType(), address, arguments);
    builder.CreateRet(result->getType()->isVoidTy() ? nullptr : result);
    function->setVisibility(llvm::GlobalValue::HiddenVisibility);
    names.push_back(builder.CreateGlobalString(function->getName()));
  }
  names.push_back(llvm::ConstantPointerNull::get(pointer));
  addArray(options.importNamesSymbol, llvm::ConstantArray::get(type, names));
}

static llvm::Error writeFile(StringRef path, StringRef contents) {
  return llvm::writeToOutput(path, [&](raw_ostream &stream) {
    stream << contents;
    return llvm::Error::success();
  });
}

static llvm::Error link(StringRef path, ArrayRef<std::string> inputs) {
  const char *chosen = std::getenv("MESHWRIGHT_LINKER");
  llvm::ErrorOr<std::string> linker = std::errc::no_such_file_or_directory;
  for (const char *name : {"cc", "gcc", "clang", "clang-22"})
    if (!linker)
      linker = llvm::sys::findProgramByName(chosen ? chosen : name);
  if (!linker)
    return llvm::createStringError(
        "linking a program needs a C compiler: install one as 'cc', or name it "
        "in MESHWRIGHT_LINKER");

  SmallVector<StringRef> command = {
      *linker, "-shared", "-s", "-o", path, "-Wl,-Bsymbolic,-z,noexecstack"};
  llvm::append_range(command, inputs);
  command.push_back("-lm");
  std::string reason;
  if (llvm::sys::ExecuteAndWait(*linker, command, /*Env=*/std::nullopt,
                                /*Redirects=*/{}, /*SecondsToWait=*/0,
                                /*MemoryLimit=*/0, &reason) != 0)
    return llvm::createStringError("cannot link the program with " + *linker +
                                   (reason.empty() ? "" : ": ") + reason);
  return llvm::Error::success();
}

llvm::Error mw::writeSharedLibrary(ModuleOp module, StringRef path,
                                   const LibraryOptions &options) {
  auto host = getHost(options.isNative);
  if (!host)
    return host.takeError();
  llvm::LLVMContext context;
  auto code = translateToLLVM(module, context);
  if (!code)
    return code.takeError();

  std::vector<std::string> libraries = {"-Wl,--no-undefined"};
  // CUDA-HOOK
  addImportTable(**code, options);
  auto objects = compileObjects(**code, *host);
  if (!objects)
    return objects.takeError();

  std::vector<std::string> inputs;
  std::deque<llvm::FileRemover> removers;
  for (auto [index, object] : llvm::enumerate(*objects)) {
    inputs.push_back((path + "." + Twine(index) + ".o").str());
    removers.emplace_back(inputs.back());
    if (llvm::Error error = writeFile(inputs.back(), object->getBuffer()))
      return error;
  }
  llvm::append_range(inputs, libraries);
  return link(path, inputs);
}
