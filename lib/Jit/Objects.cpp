//===- Objects.cpp - From the LLVM dialect to machine code ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Most of a program runs for less time than optimising it would take. So the
// hot kernels go into a module of their own, and only that one is optimised.
//
//===----------------------------------------------------------------------===//

#include "Jit/Objects.h"
#include "mlir/ExecutionEngine/OptUtils.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Analysis/InstructionSimplify.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace mlir;
using namespace mlir::mw;
namespace orc = llvm::orc;

static bool isHot(const llvm::Function &function) {
  return function.hasFnAttribute(llvm::Attribute::Hot);
}

/// Moves the hot functions out of `module`. Returns null if there are none.
static std::unique_ptr<llvm::Module> extractHot(llvm::Module &module) {
  if (llvm::none_of(module, isHot))
    return nullptr;
  // What the kernels use beside them is constant, so both modules can have it.
  llvm::ValueToValueMapTy mapping;
  std::unique_ptr<llvm::Module> hot =
      llvm::CloneModule(module, mapping, [](const llvm::GlobalValue *value) {
        const auto *function = dyn_cast<llvm::Function>(value);
        return value->isDiscardableIfUnused() || (function && isHot(*function));
      });
  for (llvm::Function &function : llvm::make_filter_range(module, isHot))
    function.deleteBody();
  return hot;
}

/// Folds away the memref descriptors. LLVM's fast instruction selector cannot
/// handle aggregates, and would leave their blocks to the slow one.
static void foldDescriptors(llvm::Module &module) {
  llvm::SimplifyQuery query(module.getDataLayout());
  for (llvm::Function &function : module) {
    SmallVector<llvm::WeakTrackingVH> dead;
    for (llvm::Instruction &instruction : llvm::instructions(function)) {
      llvm::Value *folded = llvm::simplifyInstruction(&instruction, query);
      if (folded && folded != &instruction)
        instruction.replaceAllUsesWith(folded);
      if (llvm::isInstructionTriviallyDead(&instruction))
        dead.emplace_back(&instruction);
    }
    llvm::RecursivelyDeleteTriviallyDeadInstructionsPermissive(dead);
  }
}

static llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
compileObject(orc::JITTargetMachineBuilder host, llvm::Module &module,
              bool optimize) {
  host.setCodeGenOptLevel(optimize ? llvm::CodeGenOptLevel::Default
                                   : llvm::CodeGenOptLevel::None);
  // With this model, symbols are reached through tables that the loader fills.
  host.setRelocationModel(llvm::Reloc::PIC_);
  host.setCodeModel(llvm::CodeModel::Small);
  auto machine = host.createTargetMachine();
  if (!machine)
    return machine.takeError();
  module.setDataLayout((*machine)->createDataLayout());
  module.setTargetTriple(host.getTargetTriple());
  if (!optimize)
    foldDescriptors(module);
  else if (llvm::Error error = makeOptimizingTransformer(
               /*optLevel=*/2, /*sizeLevel=*/0, machine->get())(&module))
    return error;
  return orc::SimpleCompiler(**machine)(module);
}

llvm::Expected<orc::JITTargetMachineBuilder> mw::getHost(bool isNative) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  auto host = orc::JITTargetMachineBuilder::detectHost();
  if (!host || isNative)
    return host;
  return orc::JITTargetMachineBuilder(host->getTargetTriple());
}

llvm::Expected<std::unique_ptr<llvm::Module>>
mw::translateToLLVM(ModuleOp module, llvm::LLVMContext &context) {
  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  if (std::unique_ptr<llvm::Module> code =
          translateModuleToLLVMIR(module, context))
    return code;
  return llvm::createStringError("cannot translate the program to LLVM IR");
}

llvm::Expected<std::vector<std::unique_ptr<llvm::MemoryBuffer>>>
mw::compileObjects(llvm::Module &module, orc::JITTargetMachineBuilder host) {
  std::unique_ptr<llvm::Module> hot = extractHot(module);
  std::vector<std::unique_ptr<llvm::MemoryBuffer>> objects;
  for (llvm::Module *part : {hot.get(), &module}) {
    if (!part)
      continue;
    auto object = compileObject(host, *part, /*optimize=*/part != &module);
    if (!object)
      return object.takeError();
    objects.push_back(std::move(*object));
  }
  return objects;
}
