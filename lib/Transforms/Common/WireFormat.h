//===- WireFormat.h - Elements as they are sent -----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_WIREFORMAT_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_WIREFORMAT_H

#include "meshwright/Dialect/Dialect.h"
#include "mlir/IR/Builders.h"

namespace mlir::mw {

/// A representation of elements that NCCL can move or reduce, in which a
/// collective gives the same result. Zero stays zero when only moving.
class WireFormat {
public:
  /// The format for moving elements of `type`, or for reducing them by
  /// `combiner`. Empty if NCCL cannot do that in any format.
  static std::optional<WireFormat> get(Type type,
                                       std::optional<Combiner> combiner);

  Type getWireType() const { return wireType; }
  /// The combiner to apply to encoded elements.
  std::optional<Combiner> getCombiner() const { return wireCombiner; }

  Value encode(OpBuilder &builder, Location loc, Value tensor) const;
  Value decode(OpBuilder &builder, Location loc, Value tensor) const;

private:
  enum class Kind : uint8_t {
    Unchanged,
    /// The bits of an integer, index or float, in a wider integer.
    ZeroExtended,
    SignExtended,
    /// A narrow float as an f32.
    WideFloat,
    /// A float as an integer that sorts like it, with NaN at one end.
    NanHighest,
    NanLowest,
  };

  WireFormat(Kind kind, Type type, Type wireType,
             std::optional<Combiner> wireCombiner)
      : kind(kind), type(type), wireType(wireType), wireCombiner(wireCombiner) {
  }

  static std::optional<WireFormat> getForIntegers(Type type, Combiner combiner);
  static std::optional<WireFormat> getForFloats(Type type, Combiner combiner);

  Value encodeScalar(OpBuilder &builder, Location loc, Value value) const;
  Value decodeScalar(OpBuilder &builder, Location loc, Value value) const;

  Kind kind;
  Type type;
  Type wireType;
  std::optional<Combiner> wireCombiner;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_WIREFORMAT_H
