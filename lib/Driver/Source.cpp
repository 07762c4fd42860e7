//===- Source.cpp - Reading IR files --------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver/Source.h"
#include "Analysis/Limits.h"
#include "Driver/Failures.h"
#include "Support/Text.h"
#include "meshwright/Driver/Registration.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::mw;

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
mw::readSource(StringRef path) {
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> buffer = openInputFile(path, &error);
  if (!buffer)
    return llvm::createStringError(error);
  if (meshwright::hasByteOrderMark(buffer->getBuffer())) {
    StringRef name = buffer->getBufferIdentifier();
    meshwright::Result<std::string> text =
        meshwright::decodeText(buffer->getBuffer());
    if (!text)
      return llvm::createStringError(name + ": " + text.getError().message);
    buffer = llvm::MemoryBuffer::getMemBufferCopy(*text, name);
  }
  if (llvm::Error fault = limits::checkText(*buffer))
    return fault;
  return buffer;
}

/// Upstream's verifier indexes an array with this dimension.
static WalkResult checkConcatDim(tensor::ConcatOp op) {
  if (IntegerAttr dim = op.getDimAttr(); dim && dim.getValue().isNegative())
    return emitError(op.getLoc(),
                     "'tensor.concat' op dimension must not be negative");
  return WalkResult::advance();
}

/// Upstream accepts such a loop, and then drops it without a word.
static WalkResult checkLoopStep(scf::ForOp op) {
  std::optional<APInt> step = op.getConstantStep();
  if (step && (op.getUnsignedCmp() ? step->isZero() : step->isNonPositive()))
    return emitError(op.getLoc(), "the step of a loop is not positive");
  return WalkResult::advance();
}

LogicalResult mw::verifyInput(Operation *root) {
  return failure(failed(limits::checkStructure(root)) ||
                 root->walk(checkConcatDim).wasInterrupted() ||
                 failed(verify(root)) ||
                 root->walk(checkLoopStep).wasInterrupted() ||
                 failed(limits::checkInlined(root)));
}

static OwningOpRef<ModuleOp>
parseProgram(const std::shared_ptr<llvm::SourceMgr> &sources,
             MLIRContext &context) {
  const llvm::MemoryBuffer &source =
      *sources->getMemoryBuffer(sources->getMainFileID());
  CrashGuard guard(source.getBufferIdentifier(), getBytecodeSize(source));
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(
      sources, ParserConfig(&context, /*verifyAfterParse=*/false));
  if (!module || failed(verifyInput(*module)))
    return nullptr;
  return module;
}

OwningOpRef<ModuleOp>
mw::parseModule(std::unique_ptr<llvm::MemoryBuffer> source,
                MLIRContext &context) {
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(source), SMLoc());
  return parseProgram(sources, context);
}

void mw::withModule(std::unique_ptr<llvm::MemoryBuffer> source,
                    function_ref<void(ModuleOp)> use) {
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(std::move(source), SMLoc());

  DialectRegistry registry;
  registerWithUpstream(registry);
  // A program is mostly one function, which leaves nothing to do in parallel.
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  SourceMgrDiagnosticHandler handler(*sources, &context);
  OwningOpRef<ModuleOp> module = parseProgram(sources, context);
  if (module)
    use(*module);
}
