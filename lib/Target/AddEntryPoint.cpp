//===- AddEntryPoint.cpp - One entry point of a fixed type ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Utils/RuntimeCalls.h"
#include "meshwright/Dialect/Ops.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::mw {
#define GEN_PASS_DEF_ADDENTRYPOINT
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {
/// Reads or writes values one after the other in an array of words.
class WordCursor {
public:
  WordCursor(OpBuilder &builder, Value words)
      : builder(builder), words(words), converter(builder.getContext()) {}

  Value read(Type type) {
    Value address = advance(type);
    return convert(LLVM::LoadOp::create(builder, words.getLoc(),
                                        converter.convertType(type), address),
                   type);
  }

  void write(Value value) {
    Type type = value.getType();
    Value address = advance(type);
    LLVM::StoreOp::create(builder, words.getLoc(),
                          convert(value, converter.convertType(type)), address);
  }

private:
  Value advance(Type type) {
    Value address =
        LLVM::GEPOp::create(builder, words.getLoc(), words.getType(),
                            builder.getI64Type(), words, LLVM::GEPArg(next));
    // Two pointers and an offset, then the sizes and the strides.
    auto buffer = dyn_cast<MemRefType>(type);
    next += buffer ? 3 + 2 * static_cast<int32_t>(buffer.getRank()) : 1;
    return address;
  }

  Value convert(Value value, Type type) {
    if (value.getType() == type)
      return value;
    return UnrealizedConversionCastOp::create(builder, words.getLoc(), type,
                                              value)
        .getResult(0);
  }

  OpBuilder &builder;
  Value words;
  LLVMTypeConverter converter;
  int32_t next = 0;
};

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

static void buildEntryPoint(func::FuncOp main) {
  OpBuilder builder(main);
  Location loc = main.getLoc();
  Type pointer = builder.getType<LLVM::LLVMPointerType>();
  auto entry = func::FuncOp::create(
      builder, loc, entryPointName,
      builder.getFunctionType({pointer, pointer}, /*results=*/{}));
  builder.setInsertionPointToStart(entry.addEntryBlock());

  WordCursor input(builder, entry.getArgument(0));
  WordCursor output(builder, entry.getArgument(1));
  SmallVector<Value> arguments;
  for (Type type : main.getArgumentTypes())
    arguments.push_back(input.read(type));
  auto call = func::CallOp::create(builder, loc, main, arguments);
  for (Value result : call.getResults())
    output.write(result);
  func::ReturnOp::create(builder, loc);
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
}
