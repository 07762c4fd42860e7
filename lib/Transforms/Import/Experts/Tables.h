//===- Tables.h - Tables of positions ---------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A table is a vector of i32, in which -1 stands for no position. Each is made
// by a Linalg op whose entries are independent, so that routing needs neither a
// sequential loop nor the host.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_EXPERTS_TABLES_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_EXPERTS_TABLES_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace mlir::mw {

/// An `index` or an `i1` whose operators build ops. Comparisons are signed, and
/// only numbers that are not negative may be divided.
class Int {
public:
  Int(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}
  /// A constant, for the other side of an operator.
  Int(int64_t constant) : constant(constant) {} // NOLINT(*-explicit-*)

  Value materialize(ImplicitLocOpBuilder &at) const;

  friend Int operator+(Int a, Int b) { return apply<arith::AddIOp>(a, b); }
  friend Int operator-(Int a, Int b) { return apply<arith::SubIOp>(a, b); }
  friend Int operator*(Int a, Int b) { return apply<arith::MulIOp>(a, b); }
  friend Int operator/(Int a, Int b) { return apply<arith::DivUIOp>(a, b); }
  friend Int operator%(Int a, Int b) { return apply<arith::RemUIOp>(a, b); }
  friend Int operator&(Int a, Int b) { return apply<arith::AndIOp>(a, b); }
  friend Int min(Int a, Int b) { return apply<arith::MinSIOp>(a, b); }
  friend Int operator<(Int a, Int b) { return compare(Predicate::slt, a, b); }
  friend Int operator<=(Int a, Int b) { return compare(Predicate::sle, a, b); }
  friend Int operator>=(Int a, Int b) { return compare(Predicate::sge, a, b); }
  friend Int equals(Int a, Int b) { return compare(Predicate::eq, a, b); }
  friend Int differs(Int a, Int b) { return compare(Predicate::ne, a, b); }

  /// For an `i1`.
  Int select(Int ifTrue, Int ifFalse) const;

private:
  using Predicate = arith::CmpIPredicate;

  template <typename OpT, typename... Args>
  static Int apply(Int a, Int b, Args... first) {
    ImplicitLocOpBuilder &at = *(a.builder ? a.builder : b.builder);
    Value lhs = a.materialize(at), rhs = b.materialize(at);
    return {at, OpT::create(at, first..., lhs, rhs)};
  }
  static Int compare(Predicate predicate, Int a, Int b) {
    return apply<arith::CmpIOp>(a, b, predicate);
  }

  ImplicitLocOpBuilder *builder = nullptr;
  Value value;
  int64_t constant = 0;
};

/// The extent of the first dimension.
int64_t getLength(Value tensor);

class TableBuilder {
public:
  explicit TableBuilder(ImplicitLocOpBuilder &builder) : builder(builder) {}

  Value tabulate(int64_t length, function_ref<Int(Int)> entry);

  /// Entry `i` counts, adds up or is the largest of `term(i, j)` for all `j`
  /// below `terms`.
  using TermFn = function_ref<Int(Int, Int)>;
  Value count(int64_t length, int64_t terms, TermFn term);
  Value sum(int64_t length, int64_t terms, TermFn term);
  Value max(int64_t length, int64_t terms, TermFn term);

  /// Any entry will come back for a position outside the table, so both sides
  /// of a select may read.
  Int read(Value table, Int position);

  /// The same for row `row` of a tensor, but zero if `row` is negative. `rest`
  /// indexes the other dimensions.
  Value readOrZero(Value tensor, Int row, ValueRange rest = {});

  /// In the body of a Linalg op, the position along `loop`.
  Int getPosition(unsigned loop);

  /// `number` as the i32 that a table holds.
  Value toEntry(Int number);

  /// Ends the run unless `condition` holds.
  void require(Int condition, const Twine &message);

  /// The rows of the matrix `rows` for which `isKept` holds; the others zero.
  Value maskRows(Value rows, function_ref<Int(Int)> isKept);

  ImplicitLocOpBuilder &builder;

private:
  template <typename CombineOpT>
  Value reduce(int64_t length, int64_t terms, int32_t start, TermFn term);
  Value clamp(Int position, Value tensor);
};

/// A stable counting sort of a table of keys, which leaves out the negative.
class Ranking {
public:
  Ranking(TableBuilder &tables, Value keys, int64_t numKeys);

  /// How often each key occurs.
  Value getCounts() const { return counts; }

  /// For each entry, the number of earlier ones with its key.
  Value getRanks() const { return ranks; }

  /// A table of the entries that have the keys and ranks which `wanted` gives.
  Value find(int64_t length,
             function_ref<std::pair<Int, Int>(Int)> wanted) const;

private:
  Int hasKey(Int entry, Int key) const;

  TableBuilder &tables;
  Value keys;
  /// Entries are counted in about sqrt(n) chunks, which takes n sqrt(n) steps.
  int64_t chunkLength, numChunks;
  /// By key and chunk, the entries in earlier chunks.
  Value before;
  Value counts, ranks;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_EXPERTS_TABLES_H
