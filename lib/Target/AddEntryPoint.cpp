//===- AddEntryPoint.cpp - One entry point of a fixed type ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/WordCursor.h"
#include "meshwright/Dialect/Ops.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::mw {
#define GEN_PASS_DEF_ADDENTRYPOINT
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {
struct AddEntryPointPass : mw::impl::AddEntryPointBase<AddEntryPointPass> {
  void runOnOperation() override;
};
} // namespace

static bool fitsInWords(Type type) {
  if (auto buffer = dyn_cast<MemRefType>(type))
    return buffer.getLayout().isIdentity();
  return type.isIndex() ||
         (type.isIntOrFloat() && type.getIntOrFloatBitWidth() <= 64);
}

/// The entry point is a copy of `main`. A call would pass thousands of words
/// for a model's parameters and gradients.
static void buildEntryPoint(func::FuncOp main) {
  OpBuilder builder(main);
  Location loc = main.getLoc();
  Type pointer = builder.getType<LLVM::LLVMPointerType>();
  auto entry = func::FuncOp::create(
      builder, loc, entryPointName,
      builder.getFunctionType({pointer, pointer}, /*results=*/{}));
  IRMapping mapping;
  main.getBody().cloneInto(&entry.getBody(), mapping);
  Block &start = entry.front();
  Value argumentWords = start.addArgument(pointer, loc);
  Value resultWords = start.addArgument(pointer, loc);

  builder.setInsertionPointToStart(&start);
  WordCursor input(builder, argumentWords);
  for (Value argument : start.getArguments().drop_back(2))
    argument.replaceAllUsesWith(input.read(argument.getType()));
  start.eraseArguments(0, main.getNumArguments());

  for (auto exit : entry.getOps<func::ReturnOp>()) {
    builder.setInsertionPoint(exit);
    WordCursor output(builder, resultWords);
    for (Value result : exit.getOperands())
      output.write(result);
    exit.getOperandsMutable().clear();
  }
}

static LogicalResult makeInternal(func::FuncOp function,
                                  const SymbolUserMap &users) {
  if (function.isExternal()) {
    for (Operation *user : users.getUsers(function))
      user->emitError("cannot run a call to @")
              .append(function.getName(), ", which has no body")
              .attachNote(function.getLoc())
          << "declared here";
    return success(users.useEmpty(function));
  }
  function.setPrivate();
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  MLIRContext *context = function.getContext();
  function->setDiscardableAttrs(
      {NamedAttribute("llvm.linkage", LLVM::LinkageAttr::get(
                                          context, LLVM::Linkage::Internal))});
  return success();
}

void AddEntryPointPass::runOnOperation() {
  ModuleOp module = getOperation();
  auto main = module.lookupSymbol<func::FuncOp>(mainFunctionName);
  if (!main || main.isExternal()) {
    module.emitError("needs a function @")
        << mainFunctionName << " with a body";
    return signalPassFailure();
  }
  for (Type type : llvm::concat<const Type>(main.getArgumentTypes(),
                                            main.getResultTypes())) {
    if (!fitsInWords(type)) {
      main.emitError("cannot pass ") << type << " through the entry point";
      return signalPassFailure();
    }
  }

  SymbolTableCollection symbols;
  SymbolUserMap users(symbols, module);
  bool isCalled = !users.useEmpty(main);
  for (auto function : module.getOps<func::FuncOp>())
    if (failed(makeInternal(function, users)))
      return signalPassFailure();
  for (auto function : module.getOps<func::FuncOp>()) {
    // No C name has a dot.
    auto name = StringAttr::get(&getContext(), function.getName() + ".mw");
    users.replaceAllUsesWith(function, name);
    function.setName(name);
  }
  for (auto mesh : llvm::make_early_inc_range(module.getOps<MeshOp>()))
    mesh.erase();
  buildEntryPoint(main);
  if (!isCalled)
    main.erase();
}
