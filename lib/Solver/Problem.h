//===- Problem.h - Choices under a memory limit -----------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SOLVER_PROBLEM_H
#define MESHWRIGHT_LIB_SOLVER_PROBLEM_H

#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <vector>

namespace meshwright::solver {

using Variable = uint32_t;
/// Numbers the values of one variable from zero.
using Choice = uint32_t;
/// A choice for each variable.
using Assignment = std::vector<Choice>;
/// For each variable, the choices that are left, in order.
using Domains = std::vector<std::vector<Choice>>;

constexpr double forbidden = std::numeric_limits<double>::infinity();

/// Terms of repeated structure share their values.
using Table = std::shared_ptr<const std::vector<double>>;

inline Table makeTable(std::vector<double> values) {
  return std::make_shared<const std::vector<double>>(std::move(values));
}

/// A non-negative function of one variable, or of two.
struct Term {
  static constexpr Variable none = std::numeric_limits<Variable>::max();

  Variable first;
  /// May be `first` again.
  Variable second;
  /// A row for each choice of `first`.
  Table table;
  /// Positive.
  double scale = 1;

  bool isUnary() const { return second == none; }
};

/// The times from `begin` up to but not including `end`.
struct Interval {
  uint32_t begin, end;
};

/// An amount of memory that is taken during each of some intervals.
struct Usage {
  Term amount;
  std::vector<Interval> intervals;
};

/// Asks for the assignment of least total cost whose usages never exceed the
/// capacity.
struct Problem {
  /// How many choices each variable has; at least one.
  std::vector<Choice> sizes;
  /// These may be `forbidden`.
  std::vector<Term> costs;
  std::vector<Usage> usages;
  /// One for each time; positive, and possibly infinite.
  std::vector<double> capacities;

  Variable addVariable(Choice size) {
    sizes.push_back(size);
    return sizes.size() - 1;
  }

  double getValue(const Term &term, Choice first, Choice second) const {
    return term.scale *
           (*term.table)[term.isUnary()
                             ? first
                             : size_t(first) * sizes[term.second] + second];
  }
  double getValue(const Term &term, const Assignment &choices) const {
    return getValue(term, choices[term.first],
                    term.isUnary() ? 0 : choices[term.second]);
  }

  Domains getDomains() const;
  double getCost(const Assignment &choices) const;

  /// For each usage, an amount that no choice in `domains` stays below.
  std::vector<double> getLeastUsages(const Domains &domains) const;

  /// The memory in use at each time, given an amount for each usage.
  std::vector<double> getProfile(std::span<const double> amounts) const;
  std::vector<double> getProfile(const Assignment &choices) const;

  /// The largest share of its capacity that any time of `profile` takes.
  double getLoad(std::span<const double> profile) const;
};

} // namespace meshwright::solver

#endif // MESHWRIGHT_LIB_SOLVER_PROBLEM_H
