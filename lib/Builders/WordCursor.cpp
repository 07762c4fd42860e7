//===- WordCursor.cpp - Values in an array of words -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/WordCursor.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::mw;

constexpr unsigned wordBytes = sizeof(int64_t);

bool WordCursor::takesOneWord(MemRefType buffer) const {
  auto [strides, offset] = buffer.getStridesAndOffset();
  return isCompact && buffer.hasStaticShape() &&
         ShapedType::isStaticShape(strides) && ShapedType::isStatic(offset);
}

Value WordCursor::advance(Type type) {
  Value address =
      LLVM::GEPOp::create(builder, loc, words.getType(), builder.getI64Type(),
                          words, LLVM::GEPArg(next));
  next += static_cast<int32_t>(llvm::divideCeil(
      DataLayout().getTypeSize(type).getFixedValue(), wordBytes));
  return address;
}

Value WordCursor::convert(Value value, Type type) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(builder, loc, type, value)
      .getResult(0);
}

Value WordCursor::read(Type type) {
  auto load = [&](Type field) -> Value {
    return LLVM::LoadOp::create(builder, loc, field, advance(field), wordBytes);
  };
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer)
    return convert(load(converter.convertType(type)), type);
  if (takesOneWord(buffer))
    return convert(MemRefDescriptor::fromStaticShape(
                       builder, loc, converter, buffer, load(words.getType())),
                   type);
  SmallVector<Value> fields = llvm::map_to_vector(
      converter.getMemRefDescriptorFields(buffer, /*unpackAggregates=*/true),
      load);
  return convert(
      MemRefDescriptor::pack(builder, loc, converter, buffer, fields), type);
}

void WordCursor::write(Value value) {
  Value converted = convert(value, converter.convertType(value.getType()));
  SmallVector<Value> fields;
  auto buffer = dyn_cast<MemRefType>(value.getType());
  if (!buffer)
    fields.push_back(converted);
  else if (takesOneWord(buffer))
    fields.push_back(MemRefDescriptor(converted).alignedPtr(builder, loc));
  else
    MemRefDescriptor::unpack(builder, loc, converted, buffer, fields);
  for (Value field : fields)
    LLVM::StoreOp::create(builder, loc, field, advance(field.getType()),
                          wordBytes);
}
