//===- KernelBuilder.h - Index arithmetic and loops of kernels --*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TARGET_CUDA_KERNELBUILDER_H
#define MESHWRIGHT_LIB_TARGET_CUDA_KERNELBUILDER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

#include <variant>

namespace mlir::mw {

/// Builds the scalar code of kernels that the compiler writes itself. Indices
/// are never negative, and constants are folded.
class KernelBuilder : public ImplicitLocOpBuilder {
public:
  using Values = SmallVector<Value>;
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// A value or a number.
  struct Index : std::variant<Value, int64_t> {
    using variant::variant;
  };

  Value index(Index number);
  Value add(Index lhs, Index rhs) { return apply<arith::AddIOp>(lhs, rhs); }
  Value sub(Index lhs, Index rhs) { return apply<arith::SubIOp>(lhs, rhs); }
  Value mul(Index lhs, Index rhs) { return apply<arith::MulIOp>(lhs, rhs); }
  Value div(Index lhs, Index rhs) { return apply<arith::DivUIOp>(lhs, rhs); }
  Value rem(Index lhs, Index rhs) { return apply<arith::RemUIOp>(lhs, rhs); }
  Value min(Index lhs, Index rhs) { return apply<arith::MinSIOp>(lhs, rhs); }
  Value max(Index lhs, Index rhs) { return apply<arith::MaxSIOp>(lhs, rhs); }
  Value ceilDiv(Index lhs, int64_t rhs) { return div(add(lhs, rhs - 1), rhs); }
  Value product(ValueRange factors);

  Value less(Index lhs, Index rhs) {
    return compare(arith::CmpIPredicate::slt, lhs, rhs);
  }
  Value equal(Index lhs, Index rhs) {
    return compare(arith::CmpIPredicate::eq, lhs, rhs);
  }
  Value differ(Index lhs, Index rhs) {
    return compare(arith::CmpIPredicate::ne, lhs, rhs);
  }
  Value both(Value lhs, Value rhs) { return apply<arith::AndIOp>(lhs, rhs); }
  Value either(Value lhs, Value rhs) { return apply<arith::OrIOp>(lhs, rhs); }
  Value select(Value condition, Index ifTrue, Index ifFalse) {
    return createOrFold<arith::SelectOp>(condition, index(ifTrue),
                                         index(ifFalse));
  }

  template <typename OpT>
  Value apply(Index lhs, Index rhs) {
    Value first = index(lhs);
    return createOrFold<OpT>(first, index(rhs));
  }

  /// The position with the row-major number `flat` in a box of `extents`.
  Values delinearize(Value flat, ValueRange extents);

  Value load(Value buffer, ValueRange indices);
  void store(Value element, Value buffer, ValueRange indices);
  Value allocate(ValueRange extents, Type elementType);

  /// A kernel with a thread for each position in a box of `extents`.
  /// Neighbouring threads differ in the last.
  void launch(ValueRange extents, function_ref<void(ValueRange)> body);

  Values loop(Index begin, Index end, Index step, ValueRange start,
              function_ref<Values(Value index, ValueRange carried)> body);
  Values loopWhile(ValueRange start, function_ref<Value(ValueRange)> goesOn,
                   function_ref<Values(ValueRange)> body);
  void when(Value condition, function_ref<void()> body);

private:
  Value compare(arith::CmpIPredicate predicate, Index lhs, Index rhs) {
    Value first = index(lhs);
    return createOrFold<arith::CmpIOp>(predicate, first, index(rhs));
  }
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TARGET_CUDA_KERNELBUILDER_H
