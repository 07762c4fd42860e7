//===- StableHlo.h - Building StableHLO by name -----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_STABLEHLO_H
#define MESHWRIGHT_LIB_BUILDERS_STABLEHLO_H

#include "meshwright/Dialect/Dialect.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringMap.h"

namespace mlir::mw::hlo {

using Ints = SmallVector<int64_t, 6>;

/// Whether `op`, which may be null, is `stablehlo.` followed by `name`.
bool is(Operation *op, StringRef name);

inline ArrayRef<int64_t> getShape(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getShape();
}

inline int64_t getRank(Value tensor) { return std::ssize(getShape(tensor)); }

inline bool isEmpty(Value tensor) {
  return llvm::is_contained(getShape(tensor), 0);
}

/// As `getSplatValue`, and also for StableHLO's constants.
Attribute getSplat(Value tensor);

/// What a region of StableHLO makes of its two arguments, if that is known.
std::optional<Combiner> matchCombiner(Region &region);

/// Where a method takes several tensors of one shape, any may have rank 0.
class Builder : public ImplicitLocOpBuilder {
public:
  explicit Builder(Location loc, unsigned indexWidth = 32)
      : ImplicitLocOpBuilder(loc, loc.getContext()),
        positionType(getIntegerType(indexWidth)) {}

  /// The type of indices and offsets.
  Type getPositionType() const { return positionType; }

  Operation *createOp(StringRef name, TypeRange types, ValueRange operands,
                      ArrayRef<NamedAttribute> attrs = {},
                      unsigned numRegions = 0);
  Value createValue(StringRef name, Type type, ValueRange operands,
                    ArrayRef<NamedAttribute> attrs = {}) {
    return createOp(name, type, operands, attrs)->getResult(0);
  }
  /// Gives `region` a block that returns what `body` makes of its arguments.
  void fill(Region &region, TypeRange types,
            function_ref<SmallVector<Value>(ValueRange)> body);
  void fill(Region &region, Combiner combiner, Type elementType);

  Attribute parse(StringRef text);
  NamedAttribute getInts(StringRef name, ArrayRef<int64_t> values) {
    return {name, getDenseI64ArrayAttr(values)};
  }
  NamedAttribute getInt(StringRef name, int64_t value) {
    return {name, getI64IntegerAttr(value)};
  }
  /// A matrix with `width` columns.
  DenseIntElementsAttr getTable(ArrayRef<int64_t> values, int64_t width);

  Value constant(ElementsAttr value);
  Value scalar(Attribute value, Type type);
  Value integer(int64_t value, Type type);
  Value position(int64_t value) { return integer(value, positionType); }
  Value zero(Type type);
  Value neutral(Combiner combiner, Type type);
  /// Each element is `offset` plus its position along `dim`.
  Value iota(ArrayRef<int64_t> shape, int64_t dim, Value offset);

  Value binary(StringRef name, Value lhs, Value rhs);
  Value binary(StringRef name, Value lhs, int64_t rhs);
  Value compare(StringRef direction, Value lhs, Value rhs);
  Value select(Value condition, Value ifTrue, Value ifFalse);
  Value convert(Value tensor, Type elementType);
  /// Integers of any type, as positions from `low` to `high`.
  Value clamp(Value indices, int64_t low, int64_t high);
  /// Whether `0 <= positions < end`.
  Value isBelow(Value positions, int64_t end);

  Value broadcast(Value tensor, ArrayRef<int64_t> shape,
                  ArrayRef<int64_t> dims = {});
  Value reshape(Value tensor, ArrayRef<int64_t> shape);
  Value transpose(Value tensor, ArrayRef<int64_t> permutation);
  Value concatenate(ValueRange tensors, int64_t dim);
  Value slice(Value tensor, ArrayRef<int64_t> starts, ArrayRef<int64_t> shape,
              ArrayRef<int64_t> strides = {});
  /// A null start is zero.
  Value dynamicSlice(Value tensor, ArrayRef<Value> starts,
                     ArrayRef<int64_t> shape);
  Value sliceAlong(Value tensor, int64_t dim, Value start, int64_t extent);
  Value pad(Value tensor, Value filling, ArrayRef<int64_t> low,
            ArrayRef<int64_t> high, ArrayRef<int64_t> interior = {});
  Value padAlong(Value tensor, int64_t dim, Value filling, int64_t low,
                 int64_t high, int64_t interior = 0);
  /// Cuts each dimension at its end, or adds zeros there.
  Value resize(Value tensor, ArrayRef<int64_t> shape);

private:
  /// Gives those of rank 0 the shape of the others.
  void align(ArrayRef<Value *> tensors);

  Type positionType;
  llvm::StringMap<Attribute> parsed;
};

} // namespace mlir::mw::hlo

#endif // MESHWRIGHT_LIB_BUILDERS_STABLEHLO_H
