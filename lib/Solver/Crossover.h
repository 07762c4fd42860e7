//===- Crossover.h - Mixes two assignments ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SOLVER_CROSSOVER_H
#define MESHWRIGHT_LIB_SOLVER_CROSSOVER_H

#include "Solver/Network.h"

namespace meshwright::solver {

/// The variables in which two assignments differ fall into groups that share no
/// term, so each group can be taken from either. Returns `base`, which fits the
/// capacity, with as much of `other` as pays and still fits. `usagePrices`
/// suggest which groups make the best use of memory.
Assignment crossOver(const Problem &problem, const Assignment &base,
                     const Assignment &other,
                     std::span<const double> usagePrices, Work &work);

} // namespace meshwright::solver

#endif // MESHWRIGHT_LIB_SOLVER_CROSSOVER_H
