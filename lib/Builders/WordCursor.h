//===- WordCursor.h - Values in an array of words ---------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_WORDCURSOR_H
#define MESHWRIGHT_LIB_BUILDERS_WORDCURSOR_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/IR/Builders.h"

namespace mlir::mw {

/// Reads or writes values one after the other in an array of 64-bit words. It
/// goes word by word, since LLVM compiles large aggregates slowly.
class WordCursor {
public:
  /// A buffer takes the words of its descriptor. With `isCompact`, it takes one
  /// if its type tells all but the address.
  WordCursor(OpBuilder &builder, Value words, bool isCompact = false)
      : builder(builder), words(words), loc(words.getLoc()),
        converter(builder.getContext()), isCompact(isCompact) {}

  Value read(Type type);
  void write(Value value);

  /// The number of words so far.
  int32_t getPosition() const { return next; }

private:
  bool takesOneWord(MemRefType buffer) const;
  /// The address for a field of `type`.
  Value advance(Type type);
  Value convert(Value value, Type type);

  OpBuilder &builder;
  Value words;
  Location loc;
  LLVMTypeConverter converter;
  bool isCompact;
  int32_t next = 0;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_WORDCURSOR_H
