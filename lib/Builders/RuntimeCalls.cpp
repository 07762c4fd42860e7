//===- RuntimeCalls.cpp - Calls from generated code into C ----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/RuntimeCalls.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::mw;

std::string mw::describeLocation(Location loc) {
  if (auto file = loc->findInstanceOf<FileLineColLoc>())
    return llvm::formatv("{0}:{1}:{2}", file.getFilename().getValue(),
                         file.getLine(), file.getColumn());
  if (auto name = loc->findInstanceOf<NameLoc>())
    return name.getName().str();
  return "<unknown>";
}

Value mw::buildI32(OpBuilder &builder, Location loc, int32_t value) {
  return arith::ConstantOp::create(builder, loc,
                                   builder.getI32IntegerAttr(value));
}

Value mw::buildI64(OpBuilder &builder, Location loc, int64_t value) {
  return arith::ConstantOp::create(builder, loc,
                                   builder.getI64IntegerAttr(value));
}

Value mw::buildDataPointer(OpBuilder &builder, Location loc, Value memref,
                           int64_t elementBytes) {
  Value address =
      memref::ExtractAlignedPointerAsIndexOp::create(builder, loc, memref);
  if (cast<MemRefType>(memref.getType()).getStridesAndOffset().second != 0) {
    Value offset =
        memref::ExtractStridedMetadataOp::create(builder, loc, memref)
            .getOffset();
    Value bytes = arith::MulIOp::create(
        builder, loc, offset,
        arith::ConstantIndexOp::create(builder, loc, elementBytes));
    address = arith::AddIOp::create(builder, loc, address, bytes);
  }
  address =
      arith::IndexCastOp::create(builder, loc, builder.getI64Type(), address);
  return LLVM::IntToPtrOp::create(
      builder, loc, builder.getType<LLVM::LLVMPointerType>(), address);
}

void RuntimeCalls::insert(Operation *symbol) {
  // Behind the mesh, which each sharding looks up from the front.
  auto meshes = module.getOps<MeshOp>();
  symbols.insert(symbol, meshes.empty()
                             ? module.getBody()->begin()
                             : std::next((*meshes.begin())->getIterator()));
}

Value RuntimeCalls::call(OpBuilder &builder, Location loc, StringRef name,
                         Type resultType, ValueRange arguments) {
  auto type = LLVM::LLVMFunctionType::get(
      resultType ? resultType : builder.getType<LLVM::LLVMVoidType>(),
      llvm::to_vector(arguments.getTypes()));
  if (Operation *existing = symbols.lookup(name)) {
    auto function = dyn_cast<LLVM::LLVMFuncOp>(existing);
    bool fits = function && function.getFunctionType() == type;
    if (!fits && !std::exchange(hasConflict, true))
      existing->emitError("the name @")
          << name << " is needed for a C function of type " << type;
  } else {
    OpBuilder detached(builder.getContext());
    insert(LLVM::LLVMFuncOp::create(detached, module.getLoc(), name, type));
  }
  return LLVM::CallOp::create(builder, loc, type, name, arguments).getResult();
}

Value RuntimeCalls::getConstant(OpBuilder &builder, Location loc,
                                StringRef name, Type type, Attribute value) {
  StringAttr &symbol = constants[value];
  if (!symbol) {
    OpBuilder detached(builder.getContext());
    auto global =
        LLVM::GlobalOp::create(detached, loc, type, /*isConstant=*/true,
                               LLVM::Linkage::Private, name, value);
    insert(global);
    symbol = global.getSymNameAttr();
  }
  return LLVM::AddressOfOp::create(builder, loc,
                                   builder.getType<LLVM::LLVMPointerType>(),
                                   symbol.getValue());
}

Value RuntimeCalls::getString(OpBuilder &builder, Location loc,
                              const Twine &text) {
  std::string bytes = text.str() + '\0';
  return getConstant(
      builder, loc, "mw_text",
      LLVM::LLVMArrayType::get(builder.getI8Type(), bytes.size()),
      builder.getStringAttr(bytes));
}

Value RuntimeCalls::getArray(OpBuilder &builder, Location loc, StringRef name,
                             ArrayRef<int64_t> values) {
  return getConstant(
      builder, loc, name,
      LLVM::LLVMArrayType::get(builder.getI64Type(), values.size()),
      builder.getI64TensorAttr(values));
}
