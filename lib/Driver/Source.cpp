//===- Source.cpp - Reading IR files --------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Driver/Source.h"
#include "meshwright/Driver/Registration.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Support/FileUtilities.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
mw::readSource(StringRef path) {
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> buffer = openInputFile(path, &error);
  if (!buffer)
    return llvm::createStringError(error);

  StringRef name = buffer->getBufferIdentifier();
  StringRef text = buffer->getBuffer();
  if (text.consume_front("\xEF\xBB\xBF"))
    return llvm::MemoryBuffer::getMemBufferCopy(text, name);

  ArrayRef<char> bytes(text.data(), text.size());
  if (!llvm::hasUTF16ByteOrderMark(bytes))
    return buffer;
  std::string converted;
  if (!llvm::convertUTF16ToUTF8String(bytes, converted))
    return llvm::createStringError("'" + name + "' is not valid UTF-16");
  return llvm::MemoryBuffer::getMemBufferCopy(converted, name);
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
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (module)
    use(*module);
}
