//===- Ptx.cpp - Kernels as PTX -------------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Jit/Ptx.h"

#include "Jit/Objects.h"

#include "mlir/ExecutionEngine/OptUtils.h"
#include "llvm/Config/Targets.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace mlir;
using namespace mlir::mw;

/// The runtime as kernels see it. A failed check ends its thread, and leaves
/// its message for the host to find at the next wait.
constexpr StringLiteral faultSymbol = "mw_fault";
constexpr StringLiteral deviceRuntime = R"(
@mw_fault = addrspace(1) externally_initialized global i64 0

define void @mwrtFail(ptr %message) noinline {
  %address = ptrtoint ptr %message to i64
  cmpxchg ptr addrspace(1) @mw_fault, i64 0, i64 %address monotonic monotonic
  call void @llvm.nvvm.exit()
  unreachable
}

define i32 @mwcpuHasStack() {
  ret i32 1
}

; libdevice's is approximate by default.
define float @__nv_sqrtf(float %x) {
  %root = call float @llvm.sqrt.f32(float %x)
  ret float %root
}

define i64 @mwgpuThreadIndex() {
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %start = mul i32 %block, %size
  %index = add i32 %start, %thread
  %wide = zext i32 %index to i64
  ret i64 %wide
}

define i64 @mwgpuThreadCount() {
  %blocks = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
  %size = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %count = mul i32 %blocks, %size
  %wide = zext i32 %count to i64
  ret i64 %wide
}
)";

SmallVector<std::string> mw::getToolkitFolders() {
  for (const char *variable : {"CUDA_HOME", "CUDA_PATH"})
    if (const char *folder = std::getenv(variable))
      return {folder};
  // The second is Debian's.
  return {"/usr/local/cuda", "/usr/lib/cuda"};
}

static llvm::Expected<std::unique_ptr<llvm::TargetMachine>> createMachine() {
#if LLVM_HAS_NVPTX_TARGET
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
#endif
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string reason;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(triple, reason);
  if (!target)
    return llvm::createStringError("this LLVM cannot compile for CUDA: " +
                                   reason);
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, "sm_80", "+ptx80", llvm::TargetOptions(), std::nullopt));
}

static llvm::Error linkInto(llvm::Module &module,
                            std::unique_ptr<llvm::Module> library,
                            const llvm::SMDiagnostic &fault, unsigned flags) {
  if (!library)
    return llvm::createStringError("cannot read " + fault.getFilename() + ": " +
                                   fault.getMessage());
  std::string name = library->getModuleIdentifier();
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(library), flags))
    return llvm::createStringError("cannot link the kernels with " + name);
  return llvm::Error::success();
}

/// Links NVIDIA's mathematical functions, if `module` uses any.
static llvm::Error linkLibdevice(llvm::Module &module) {
  if (llvm::none_of(module, [](const llvm::Function &function) {
        return function.isDeclaration() &&
               function.getName().starts_with("__nv_");
      }))
    return llvm::Error::success();
  SmallVector<std::string> folders = getToolkitFolders();
  for (const std::string &folder : folders) {
    std::string path = folder + "/nvvm/libdevice/libdevice.10.bc";
    if (!llvm::sys::fs::exists(path))
      continue;
    llvm::SMDiagnostic fault;
    return linkInto(module,
                    llvm::getLazyIRFileModule(path, fault, module.getContext()),
                    fault, llvm::Linker::LinkOnlyNeeded);
  }
  return llvm::createStringError(
      "the CUDA toolkit is missing: " + folders.front() +
      " has no nvvm/libdevice; set CUDA_HOME to the toolkit's folder");
}

llvm::Expected<std::string> mw::compileToPtx(ModuleOp device) {
  auto machine = createMachine();
  if (!machine)
    return machine.takeError();
  llvm::LLVMContext context;
  auto code = translateToLLVM(device, context);
  if (!code)
    return code.takeError();
  llvm::Module &module = **code;
  module.setTargetTriple((*machine)->getTargetTriple());
  module.setDataLayout((*machine)->createDataLayout());
  // Only kernels take an array by value.
  for (llvm::Function &function : module)
    if (!function.arg_empty() && function.getArg(0)->hasByValAttr())
      function.setCallingConv(llvm::CallingConv::PTX_Kernel);

  llvm::SMDiagnostic fault;
  if (llvm::Error error = linkInto(
          module, llvm::parseIR({deviceRuntime, "the runtime"}, fault, context),
          fault, llvm::Linker::None))
    return error;
  if (llvm::Error error = linkLibdevice(module))
    return error;
  llvm::internalizeModule(module, [](const llvm::GlobalValue &value) {
    const auto *function = dyn_cast<llvm::Function>(&value);
    return function ? function->hasKernelCallingConv()
                    : value.getName() == faultSymbol;
  });
  if (llvm::Error error = makeOptimizingTransformer(
          /*optLevel=*/2, /*sizeLevel=*/0, machine->get())(&module))
    return error;
  for (const llvm::Function &function : module)
    if (function.isDeclaration() && !function.isIntrinsic() &&
        !function.use_empty())
      return llvm::createStringError("a kernel calls " + function.getName() +
                                     ", which cannot run on a GPU");

  SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  llvm::legacy::PassManager passes;
  if ((*machine)->addPassesToEmitFile(passes, stream, /*DwoOut=*/nullptr,
                                      llvm::CodeGenFileType::AssemblyFile))
    return llvm::createStringError("this LLVM cannot write PTX");
  passes.run(module);
  return std::string(ptx);
}
