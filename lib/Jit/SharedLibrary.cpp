//===- SharedLibrary.cpp - Compiling ahead of time ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The library reaches the runtime through a table that its loader fills. So it
// has no undefined symbols, and on the CPU it never binds to a real libnccl nor
// makes the launcher export names that would shadow one. For CUDA it links to
// libnccl, and shows each call to the runtime before it makes it.
//
//===----------------------------------------------------------------------===//

#include "Jit/SharedLibrary.h"
#include "Jit/Objects.h"
#include "Jit/Ptx.h"
#include "Target/Kernels.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <deque>

using namespace mlir;
using namespace mlir::mw;

static bool isImported(const llvm::Function &function) {
  StringRef name = function.getName();
  return function.isDeclaration() &&
         (name.starts_with("mwrt") || name.starts_with("mwcpu") ||
          name.starts_with("mwgpu") || name.starts_with("_mlir_memref_to_") ||
          name.starts_with("__trunc") || name.starts_with("__extend") ||
          name.starts_with("nccl"));
}

/// Gives each function of the runtime a body that calls through its slot.
static void addImportTable(llvm::Module &module,
                           const LibraryOptions &options) {
  llvm::IRBuilder<> builder(module.getContext());
  // Code generation adds the calls of these; see `getCpuSymbols`.
  for (StringRef name : {"__truncsfbf2", "__truncsfhf2", "__extendhfsf2"})
    module.getOrInsertFunction(name, builder.getFloatTy(),
                               builder.getFloatTy());
  for (StringRef name : {"__truncdfbf2", "__truncdfhf2"})
    module.getOrInsertFunction(name, builder.getFloatTy(),
                               builder.getDoubleTy());
  SmallVector<llvm::Function *> imports;
  for (llvm::Function &function : module)
    if (isImported(function))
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
    std::string name = function->getName().str();
    if (options.isForCuda && name.starts_with("nccl")) {
      function->setName(name + ".announced");
      result = builder.CreateCall(
          module.getOrInsertFunction(name, function->getFunctionType()),
          arguments);
    }
    builder.CreateRet(result->getType()->isVoidTy() ? nullptr : result);
    function->setVisibility(llvm::GlobalValue::HiddenVisibility);
    names.push_back(builder.CreateGlobalString(name));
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

/// Takes the kernels out of `module`, and writes them beside `path`.
static llvm::Expected<std::string> extractPtx(ModuleOp module, StringRef path) {
  OwningOpRef<ModuleOp> device =
      module.lookupSymbol<ModuleOp>(deviceModuleName);
  device.get()->remove();
  llvm::Expected<std::string> ptx = compileToPtx(*device);
  if (!ptx)
    return ptx;
  SmallString<128> ptxPath = path;
  llvm::sys::path::replace_extension(ptxPath, "ptx");
  if (llvm::Error error = writeFile(ptxPath, *ptx))
    return error;
  return ptx;
}

static void embedPtx(llvm::Module &module, StringRef ptx) {
  llvm::GlobalVariable *declaration = module.getNamedGlobal(ptxSymbol);
  declaration->replaceAllUsesWith(
      llvm::IRBuilder<>(module.getContext())
          .CreateGlobalString(ptx, "ptx", /*AddressSpace=*/0, &module));
  declaration->eraseFromParent();
}

/// The file of NCCL, in the places where the runtime looks for it.
static llvm::Expected<std::string> findNccl() {
  constexpr StringLiteral name = "libnccl.so.2";
  SmallVector<std::string> paths;
  if (const char *chosen = std::getenv("MESHWRIGHT_LIBNCCL")) {
    paths.push_back(chosen);
  } else {
    for (const std::string &folder : getToolkitFolders())
      paths.append(
          {folder + "/lib64/" + name.str(), folder + "/lib/" + name.str()});
    // Where distributions and NVIDIA's packages put it.
    for (StringRef folder : {"lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu",
                             "lib64", "local/lib"})
      paths.push_back(("/usr/" + folder + "/" + name).str());
  }
  for (const std::string &path : paths)
    if (llvm::sys::fs::exists(path))
      return path;
  return llvm::createStringError("NCCL is missing: there is no " +
                                 paths.front() +
                                 "; name the library in MESHWRIGHT_LIBNCCL");
}

llvm::Error mw::writeSharedLibrary(ModuleOp module, StringRef path,
                                   const LibraryOptions &options) {
  auto host = getHost(options.isNative);
  if (!host)
    return host.takeError();
  std::vector<std::string> libraries = {"-Wl,--no-undefined"};
  std::string ptx, nccl;
  if (options.isForCuda) {
    if (llvm::Error error = findNccl().moveInto(nccl))
      return error;
    if (llvm::Error error = extractPtx(module, path).moveInto(ptx))
      return error;
    libraries.push_back(nccl);
  }

  llvm::LLVMContext context;
  auto code = translateToLLVM(module, context);
  if (!code)
    return code.takeError();

  if (options.isForCuda)
    embedPtx(**code, ptx);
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
