//===- Einsum.h - Linalg ops over named loops -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_COMMON_EINSUM_H
#define MESHWRIGHT_LIB_TRANSFORMS_COMMON_EINSUM_H

#include "meshwright/Dialect/Dialect.h"
#include "mlir/IR/Builders.h"

namespace mlir::mw {

/// Names for loops, which need not be consecutive.
using Loops = SmallVector<unsigned, 6>;

/// The loop of each dimension in `map`, a projected permutation.
Loops getLoops(AffineMap map);

/// A static tensor with the name of a loop for each dimension, as in "bqd".
struct Indexed {
  /// For a dimension of extent one that no loop runs over.
  static constexpr unsigned noLoop = UINT_MAX;

  Value tensor;
  Loops loops;

  bool has(unsigned loop) const { return llvm::is_contained(loops, loop); }
  unsigned getDim(unsigned loop) const {
    return llvm::find(loops, loop) - loops.begin();
  }
  ArrayRef<int64_t> getShape() const {
    return cast<ShapedType>(tensor.getType()).getShape();
  }
  int64_t getExtent(unsigned loop) const { return getShape()[getDim(loop)]; }
  Type getElementType() const {
    return cast<ShapedType>(tensor.getType()).getElementType();
  }
};

/// Makes an element from those of the operands. `linalg.index` numbers the
/// result's dimensions first, and then any loops that are reduced.
using ElementFn = function_ref<Value(ValueRange)>;

/// The float type in which sums of `type` accumulate: f32, unless it is wider.
FloatType getAccumulatorType(Type type);

/// Builds a `linalg.generic` in each call.
class EinsumBuilder {
public:
  explicit EinsumBuilder(ImplicitLocOpBuilder &builder) : builder(builder) {}

  Value fill(ArrayRef<int64_t> shape, TypedAttr element);
  Value fillWithZeros(ArrayRef<int64_t> shape, Type type) {
    return fill(shape, builder.getZeroAttr(type));
  }

  /// Replaces each element of `target`, once for each position along the loops
  /// that only `inputs` have. `body` gets its old value last.
  Indexed update(const Indexed &target, ArrayRef<Indexed> inputs,
                 ElementFn body);

  /// `inputs` must have each of `loops`, and no others.
  Indexed map(ArrayRef<Indexed> inputs, const Loops &loops, Type type,
              ElementFn body);

  /// Combines what `body` gives along the loops that are not among `loops`.
  Indexed reduce(Combiner combiner, ArrayRef<Indexed> inputs,
                 const Loops &loops, Type type, ElementFn body);

  /// Sums of products, computed in `type`.
  Indexed contract(const Indexed &lhs, const Indexed &rhs, const Loops &loops,
                   Type type);
  Indexed addProducts(const Indexed &sum, const Indexed &lhs,
                      const Indexed &rhs);

  /// Transposes and broadcasts.
  Indexed copy(const Indexed &source, const Loops &loops,
               ArrayRef<int64_t> shape);

  /// A float, or each float of a tensor, extended or rounded to `type`.
  Value convert(Value value, Type type);

private:
  ImplicitLocOpBuilder &builder;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_COMMON_EINSUM_H
