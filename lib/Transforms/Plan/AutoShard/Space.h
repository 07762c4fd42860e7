//===- Space.h - The variables of a search ----------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The search states sharding as a problem for lib/Solver, whose costs may each
// depend on two variables at most. Take this program on the mesh <["x"=4]>:
//
//   %h = matmul(%a, %w)     // ([i, k], [k, j]) -> [i, j]
//   %p = exp(%h)
//   %q = tanh(%h)
//
// An *atom* is an axis, or a part of one, that the search hands out whole; here
// "x" is the only one. Each op is a *step*, with a variable whose choices are
// the ways to give atoms to the factors of its rule. The matmul's are:
//
//   "x" splits   %h                %a            %w
//   nothing      [{}, {}]          [{}, {}]      [{}, {}]
//   i            [{"x"}, {}]       [{"x"}, {}]   [{}, {}]
//   j            [{}, {"x"}]       [{}, {}]      [{}, {"x"}]
//   k            unreduced={"x"}   [{}, {"x"}]   [{"x"}, {}]
//
// A cell, together with the layout of the tensor's gradient, is a *holding*. A
// *column* of the table is one tensor's, and a *port* is a variable with one of
// its columns. An argument has a variable too, for its layout. The cost between
// the port that makes a tensor and one that uses it is the time of the reshard.
//
// If the matmul splits k, and exp and tanh both split the rows, one
// reduce-scatter serves both; a cost for each use would count it twice. So a
// value with several uses has a variable of its own, its *hub*: the layout that
// it takes first, and from which each use reshards further.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_SPACE_H
#define MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_SPACE_H

#include "Solver/Problem.h"
#include "Transforms/Plan/AutoShard/Candidates.h"
#include "Transforms/Plan/AutoShard/ReshardTimes.h"
#include "Transforms/Plan/StateSplit.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::mw::search {

using meshwright::solver::Assignment;
using meshwright::solver::Variable;

/// A holding for each choice of a variable. Equal columns have one address.
using Column = std::vector<Holding>;

/// One of the tensors that a variable decides.
struct Port {
  Variable variable;
  const Column *column;

  Holding operator[](size_t choice) const { return (*column)[choice]; }
  LayoutId getLayout(const Assignment &choices) const {
    return (*this)[choices[variable]].layout;
  }
};

/// Where earlier rounds of a search put the atoms, by step or tensor.
using Arrangements = DenseMap<const void *, Arrangement>;

class Space {
public:
  /// Only the `free` atoms may move from where `base` has them. A small
  /// program can afford `isThorough`: more candidates, and exact prices.
  Space(const Program &program, const meshwright::Machine &machine,
        ReshardTimes::Plans &plans, const Arrangements &base, AxisSpan free,
        bool isThorough);

  Port getSource(const Tensor &tensor) const { return sources.at(&tensor); }
  Port getPort(const Use &use);
  /// Empty for a value with one use.
  std::optional<Port> getHub(const Flow &flow) const;

  Variable getVariable(const Step &step) const {
    return variablesByStep.at(&step);
  }
  /// For a computation, the split that each choice stands for.
  ArrayRef<FactorAxes> getSplits(const Step &step) const {
    return variables[getVariable(step)]->splits;
  }
  /// An attention has each split of its queries twice. With those from this
  /// choice on, its keys are not gathered but go round a ring.
  size_t getFirstRing(const Step &step) const {
    return variables[getVariable(step)]->firstRing;
  }
  std::vector<meshwright::solver::Choice> getSizes() const;

  Arrangements getArrangements(const Assignment &choices) const;

  /// Writes `choices` as annotations and reshards: into the program, or into
  /// its copy in `copies`.
  void annotate(const Assignment &choices, const IRMapping &copies);

  const Program &program;
  ReshardTimes times;
  /// What `TensorTerms` has worked out, by quantity, type and columns.
  DenseMap<std::tuple<unsigned, Type, const Column *, const Column *>,
           meshwright::solver::Table>
      tables;

private:
  /// Variables of one kind share these.
  struct Choices {
    std::vector<Arrangement> arrangements;
    std::vector<FactorAxes> splits;
    size_t firstRing = SIZE_MAX;
    /// Results, then operands.
    SmallVector<const Column *> columns;
  };

  const Choices *getChoices(const Step &step, const Arrangement &base,
                            AxisSpan free);
  const Choices *getChoices(const Tensor &tensor, bool mayBePending,
                            const Arrangement &base, AxisSpan free);
  Variable addVariable(const Choices *choices, const void *subject);
  void addSources(const Arrangements &base, AxisSpan free);
  void addHubs();
  const Column *intern(Column column) {
    return &*columns.insert(std::move(column)).first;
  }

  BlockLimits blocks;
  StateSplit zero;
  std::set<Column> columns;
  std::map<std::pair<SmallVector<int64_t, 64>, Arrangement>, Choices> kinds;
  std::deque<Choices> hubChoices;
  std::vector<const Choices *> variables;
  /// The step or tensor that each variable was made for; null for a hub.
  std::vector<const void *> subjects;
  DenseMap<const Step *, Variable> variablesByStep;
  DenseMap<const Tensor *, Port> sources;
  DenseMap<const Flow *, Port> hubs;
  DenseMap<const Column *, const Column *> withoutGradients;
};

} // namespace mlir::mw::search

#endif // MESHWRIGHT_LIB_TRANSFORMS_PLAN_AUTOSHARD_SPACE_H
