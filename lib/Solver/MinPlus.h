//===- MinPlus.h - The inner loops of the solver ----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SOLVER_MINPLUS_H
#define MESHWRIGHT_LIB_SOLVER_MINPLUS_H

#include "Solver/Problem.h"

namespace meshwright::solver {

/// Sets each of `least` to the least sum, over `rows`, of a row's offset and
/// its entry in that column. `table` is as wide as `least`.
void minimizeColumns(const double *table, std::span<const Choice> rows,
                     const double *offsets, std::span<double> least);

/// Sets `least` at each of `rows` to the least sum of a column's offset and its
/// entry in that row. `table` is as wide as `offsets`.
void minimizeRows(const double *table, std::span<const Choice> rows,
                  std::span<const double> offsets, double *least);

double findLeast(std::span<const double> costs);

} // namespace meshwright::solver

#endif // MESHWRIGHT_LIB_SOLVER_MINPLUS_H
