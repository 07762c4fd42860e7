//===- Rows.h - The rows that experts work on -------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_IMPORT_EXPERTS_ROWS_H
#define MESHWRIGHT_LIB_TRANSFORMS_IMPORT_EXPERTS_ROWS_H

#include "Transforms/Import/Experts/Tables.h"
#include "meshwright/Dialect/ExpertOps.h"

namespace mlir::mw {

/// The matrix `ids` as a table. Ends the run if one names no expert.
Value checkIds(TableBuilder &tables, Value ids, int64_t experts);

/// Which row each slot has. These are tables.
struct RowAssignment {
  /// For each expert, the number of its slots and its first row.
  Value counts, starts;
  Value rowOfSlot, slotOfRow;
};

/// Sorts slots into the rows of `devices` devices. `experts` has each slot's
/// expert, counting through those of all the devices. Ends the run if there is
/// no room.
RowAssignment assignRows(TableBuilder &tables, Value experts, int64_t devices,
                         const DispatchSizes &sizes);

/// Each expert's rows in blocks of equal size, of which the last may be short.
struct RowBlocks {
  /// For each block its expert, its first row and the end of its rows.
  Value experts, begins, ends;
};

RowBlocks cutIntoBlocks(TableBuilder &tables, const RowAssignment &rows,
                        const DispatchSizes &sizes, int64_t block);

/// A sparse matrix of ones, as tables of its rows and of its columns.
struct RowMove {
  /// For each row of the result, `fanIn` rows to add up, or -1.
  Value sources;
  int64_t fanIn;
  /// For each row of the input, `fanOut` rows to which it is added, or -1.
  Value targets;
  int64_t fanOut;

  RowMove transpose() const { return {targets, fanOut, sources, fanIn}; }
};

/// Applies `move` to the matrix `rows`, giving elements of `type`. The gradient
/// is the transposed move, and so needs no scatter.
Value moveRows(TableBuilder &tables, Value rows, const RowMove &move,
               Type type);

/// Multiplies each of one device's `rows` by its expert's among `matrices`.
Value multiplyByExperts(TableBuilder &tables, Value rows, Value matrices,
                        const RowAssignment &assignment,
                        const DispatchSizes &sizes);

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_TRANSFORMS_IMPORT_EXPERTS_ROWS_H
