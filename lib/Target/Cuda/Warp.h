//===- Warp.h - Matrices in the registers of a warp -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Tensor cores multiply matrices whose elements are spread over the 32 threads
// of a warp. Those here have 16 rows. Lane `4g + t` has rows `g` and `g + 8`,
// and of every eight columns `2t` and `2t + 1`. A product's result thus has the
// form that a left factor needs. Right factors are tiles in shared memory.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TARGET_CUDA_WARP_H
#define MESHWRIGHT_LIB_TARGET_CUDA_WARP_H

#include "Builders/RuntimeCalls.h"
#include "Target/Cuda/KernelBuilder.h"

namespace mlir::mw {

/// A thread's elements of a matrix: its two of the upper row, its two of the
/// lower, and so on for each eight columns.
using Fragment = SmallVector<Value>;
/// The same in half precision, with two elements in each `i32`.
struct PackedFragment {
  SmallVector<Value> pairs;
};

/// Rows of half-precision numbers in the block's shared memory.
struct SharedTile {
  static constexpr int64_t numRows = 64;

  Value start;
  int64_t width;

  /// With the gap, eight rows start in eight different banks.
  static int64_t getPitch(int64_t width) { return width + 8; }
};

/// Builds code for one thread. All threads of the block must run it together.
class Warp {
public:
  static constexpr int64_t size = 32, numRows = 16;

  /// `thread` counts within the block, and `half` is f16 or bf16.
  Warp(KernelBuilder &builder, RuntimeCalls &runtime, Value thread, Type half);

  /// Which of the thread's two rows has the element `number` of a fragment.
  static unsigned getHalf(size_t number) { return number / 2 % 2; }
  /// The row among those of all warps of the block.
  Value getRow(unsigned half);
  Value getColumn(size_t number);

  Value advance(Value pointer, Type type, KernelBuilder::Index offset);

  /// `rows` point at the thread's two rows in global memory.
  PackedFragment loadPacked(ValueRange rows, int64_t width);
  Fragment load(ValueRange rows, Type type, int64_t width);
  void store(const Fragment &matrix, unsigned half, Value row, Type type);
  PackedFragment pack(const Fragment &matrix);
  Fragment unpack(const PackedFragment &matrix);

  /// Combines each of the two rows of `matrix` over all its columns.
  template <typename OpT>
  SmallVector<Value> reduceRows(const Fragment &matrix) {
    return reduceRows(matrix, [&](Value lhs, Value rhs) {
      return builder.apply<OpT>(lhs, rhs);
    });
  }

  SharedTile createTile(int64_t width);
  /// Copies rows from global memory, together with the rest of the block.
  void fillTile(SharedTile tile, function_ref<Value(Value row)> getSource);
  void waitForBlock();

  /// The dot products of the rows of `lhs` with `count` rows of `tile`.
  Fragment multiplyByRows(const PackedFragment &lhs, SharedTile tile,
                          Value firstRow, int64_t count);
  /// Adds the product of `weights` and as many rows of `tile` to `sums`.
  Fragment addWeightedRows(Fragment sums, const Fragment &weights,
                           SharedTile tile, Value firstRow);

private:
  SmallVector<Value> reduceRows(const Fragment &matrix,
                                function_ref<Value(Value, Value)> combine);
  SmallVector<Value> callForFour(const Twine &name, Type type,
                                 ValueRange arguments);
  /// A right factor of 16 by 16, as two of eight columns.
  SmallVector<Value> loadSquare(SharedTile tile, Value row, Value column,
                                bool isTransposed);
  /// Adds a product of 16 by 16 to the eight elements of `sums`.
  void multiplySquares(MutableArrayRef<Value> sums, ArrayRef<Value> lhs,
                       ArrayRef<Value> rhs);

  KernelBuilder &builder;
  RuntimeCalls &runtime;
  Value thread, lane;
  Type half, pairType;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TARGET_CUDA_WARP_H
