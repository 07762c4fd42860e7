//===- Warp.cpp - Matrices in the registers of a warp ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Target/Cuda/Warp.h"
#include "Builders/Tensors.h"
#include "Target/Kernels.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace mlir::mw;

constexpr unsigned sharedAddressSpace = 3;
/// The widest load, in bytes and in half-precision numbers.
constexpr int64_t chunkBytes = 16, chunkWidth = 8;

Warp::Warp(KernelBuilder &builder, RuntimeCalls &runtime, Value thread,
           Type half)
    : builder(builder), runtime(runtime), thread(thread),
      lane(builder.rem(thread, size)), half(half),
      pairType(VectorType::get(2, half)) {}

Value Warp::getRow(unsigned which) {
  Value first = builder.mul(builder.div(thread, size), numRows);
  return builder.add(builder.add(first, builder.div(lane, 4)),
                     int64_t{which} * 8);
}

Value Warp::getColumn(size_t number) {
  return builder.add(builder.mul(builder.rem(lane, 4), 2),
                     static_cast<int64_t>(number / 4 * 8 + number % 2));
}

Value Warp::advance(Value pointer, Type type, KernelBuilder::Index offset) {
  Value count = builder.createOrFold<arith::IndexCastOp>(builder.getI64Type(),
                                                         builder.index(offset));
  return LLVM::GEPOp::create(builder, pointer.getType(), type, pointer, count);
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

/// The first element of a pair is aligned for both, so that LLVM joins them.
static unsigned getAlignment(Type type, size_t number) {
  return type.getIntOrFloatBitWidth() / 8 * (2 - number % 2);
}

PackedFragment Warp::loadPacked(ValueRange rows, int64_t width) {
  PackedFragment matrix;
  for (size_t number = 0; std::cmp_less(number, width / 2); number += 2)
    matrix.pairs.push_back(LLVM::LoadOp::create(
        builder, builder.getI32Type(),
        advance(rows[getHalf(number)], half, getColumn(number))));
  return matrix;
}

Fragment Warp::load(ValueRange rows, Type type, int64_t width) {
  return llvm::map_to_vector(llvm::seq<size_t>(width / 2), [&](size_t number) {
    Value element = LLVM::LoadOp::create(
        builder, type, advance(rows[getHalf(number)], type, getColumn(number)),
        getAlignment(type, number));
    return buildElementCast(builder, builder.getLoc(), element,
                            builder.getF32Type());
  });
}

void Warp::store(const Fragment &matrix, unsigned which, Value row, Type type) {
  for (auto [number, element] : llvm::enumerate(matrix)) {
    if (getHalf(number) != which)
      continue;
    Value stored = buildElementCast(builder, builder.getLoc(), element, type);
    LLVM::StoreOp::create(builder, stored,
                          advance(row, type, getColumn(number)),
                          getAlignment(type, number));
  }
}

PackedFragment Warp::pack(const Fragment &matrix) {
  PackedFragment packed;
  for (size_t number = 0; number < matrix.size(); number += 2) {
    Value pair = LLVM::PoisonOp::create(builder, pairType);
    for (int32_t part : {0, 1}) {
      Value rounded =
          arith::TruncFOp::create(builder, half, matrix[number + part]);
      pair = LLVM::InsertElementOp::create(
          builder, pair, rounded, buildI32(builder, builder.getLoc(), part));
    }
    packed.pairs.push_back(
        LLVM::BitcastOp::create(builder, builder.getI32Type(), pair));
  }
  return packed;
}

Fragment Warp::unpack(const PackedFragment &packed) {
  Fragment matrix;
  for (Value bits : packed.pairs) {
    Value pair = LLVM::BitcastOp::create(builder, pairType, bits);
    for (int32_t part : {0, 1}) {
      Value element = LLVM::ExtractElementOp::create(
          builder, pair, buildI32(builder, builder.getLoc(), part));
      matrix.push_back(
          arith::ExtFOp::create(builder, builder.getF32Type(), element));
    }
  }
  return matrix;
}

SmallVector<Value> Warp::reduceRows(const Fragment &matrix,
                                    function_ref<Value(Value, Value)> combine) {
  SmallVector<Value> rows(2);
  for (auto [number, element] : llvm::enumerate(matrix)) {
    Value &row = rows[getHalf(number)];
    row = row ? combine(row, element) : element;
  }
  Location loc = builder.getLoc();
  for (Value &row : rows)
    for (int32_t distance : {1, 2})
      row = combine(row,
                    runtime.call(builder, loc, "llvm.nvvm.shfl.sync.bfly.f32",
                                 row.getType(),
                                 {/*lanes=*/buildI32(builder, loc, -1), row,
                                  buildI32(builder, loc, distance),
                                  buildI32(builder, loc, size - 1)}));
  return rows;
}

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

SharedTile Warp::createTile(int64_t width) {
  OpBuilder detached(builder.getContext());
  auto global = LLVM::GlobalOp::create(
      detached, builder.getLoc(),
      LLVM::LLVMArrayType::get(half, SharedTile::numRows *
                                         SharedTile::getPitch(width)),
      /*isConstant=*/false, LLVM::Linkage::Internal, "mw_tile", Attribute(),
      chunkBytes, sharedAddressSpace);
  runtime.insert(global);
  return {LLVM::AddressOfOp::create(builder, global), width};
}

void Warp::fillTile(SharedTile tile, function_ref<Value(Value)> getSource) {
  Type chunkType = VectorType::get(chunkBytes / 4, builder.getI32Type());
  int64_t perRow = tile.width / chunkWidth;
  // All loads come first, so that they wait for memory together.
  SmallVector<std::pair<Value, Value>> copies;
  for (int64_t first = 0; first < SharedTile::numRows * perRow;
       first += threadsPerBlock) {
    Value chunk = builder.add(thread, first);
    Value row = builder.div(chunk, perRow);
    Value column = builder.mul(builder.rem(chunk, perRow), chunkWidth);
    Value data = LLVM::LoadOp::create(
        builder, chunkType, advance(getSource(row), half, column), chunkBytes);
    Value offset =
        builder.add(builder.mul(row, SharedTile::getPitch(tile.width)), column);
    copies.emplace_back(data, advance(tile.start, half, offset));
  }
  for (auto [data, target] : copies)
    LLVM::StoreOp::create(builder, data, target, chunkBytes);
}

void Warp::waitForBlock() {
  runtime.call(builder, builder.getLoc(),
               "llvm.nvvm.barrier.cta.sync.aligned.all", Type(),
               buildI32(builder, builder.getLoc(), 0));
}

//===----------------------------------------------------------------------===//
// Tensor cores
//===----------------------------------------------------------------------===//

SmallVector<Value> Warp::callForFour(const Twine &name, Type type,
                                     ValueRange arguments) {
  Value four =
      runtime.call(builder, builder.getLoc(), name.str(),
                   LLVM::LLVMStructType::getLiteral(builder.getContext(),
                                                    SmallVector<Type>(4, type)),
                   arguments);
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t part) -> Value {
    return LLVM::ExtractValueOp::create(builder, four, part);
  });
}

/// Each eight lanes name the rows of one quarter. A factor's first two quarters
/// are those of its first eight columns.
SmallVector<Value> Warp::loadSquare(SharedTile tile, Value row, Value column,
                                    bool isTransposed) {
  Value down = builder.rem(builder.div(lane, 8), 2);
  Value across = builder.div(lane, 16);
  if (isTransposed)
    std::swap(down, across);
  row =
      builder.add(builder.add(builder.rem(lane, 8), builder.mul(down, 8)), row);
  column = builder.add(builder.mul(across, 8), column);
  Value offset =
      builder.add(builder.mul(row, SharedTile::getPitch(tile.width)), column);
  // The instruction's plain form gives each lane neighbours in a row, which a
  // right factor needs from a column.
  return callForFour(Twine("llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4") +
                         (isTransposed ? "" : ".trans") + ".b16.p3",
                     builder.getI32Type(), advance(tile.start, half, offset));
}

void Warp::multiplySquares(MutableArrayRef<Value> sums, ArrayRef<Value> lhs,
                           ArrayRef<Value> rhs) {
  for (size_t side : {0, 1}) {
    SmallVector<Value> arguments(lhs);
    llvm::append_range(arguments, rhs.slice(2 * side, 2));
    if (half.isF16())
      for (Value &pair : arguments)
        pair = LLVM::BitcastOp::create(builder, pairType, pair);
    llvm::append_range(arguments, sums.slice(4 * side, 4));
    llvm::copy(callForFour(Twine("llvm.nvvm.mma.m16n8k16.row.col.") +
                               (half.isF16() ? "f32.f32" : "bf16"),
                           builder.getF32Type(), arguments),
               sums.begin() + 4 * side);
  }
}

Fragment Warp::multiplyByRows(const PackedFragment &lhs, SharedTile tile,
                              Value firstRow, int64_t count) {
  Fragment sums(count / 2,
                buildZero(builder, builder.getLoc(), builder.getF32Type()));
  for (int64_t column = 0; column < tile.width; column += numRows)
    for (int64_t row = 0; row < count; row += numRows)
      multiplySquares(MutableArrayRef(sums).slice(row / 2, 8),
                      ArrayRef(lhs.pairs).slice(column / 4, 4),
                      loadSquare(tile, builder.add(firstRow, row),
                                 builder.index(column), /*isTransposed=*/true));
  return sums;
}

Fragment Warp::addWeightedRows(Fragment sums, const Fragment &weights,
                               SharedTile tile, Value firstRow) {
  PackedFragment lhs = pack(weights);
  for (int64_t row = 0; row < 2 * std::ssize(weights); row += numRows)
    for (int64_t column = 0; column < tile.width; column += numRows)
      multiplySquares(MutableArrayRef(sums).slice(column / 2, 8),
                      ArrayRef(lhs.pairs).slice(row / 4, 4),
                      loadSquare(tile, builder.add(firstRow, row),
                                 builder.index(column),
                                 /*isTransposed=*/false));
  return sums;
}
