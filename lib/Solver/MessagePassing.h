//===- MessagePassing.h - Lower bounds on a network -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_SOLVER_MESSAGEPASSING_H
#define MESHWRIGHT_LIB_SOLVER_MESSAGEPASSING_H

#include "Solver/Network.h"

namespace meshwright::solver {

/// The messages towards lower variables. With fewer choices or other prices, a
/// problem converges much sooner from them than from zero.
struct SavedMessages {
  struct Edge {
    std::pair<Variable, Variable> ends;
    /// Where its entries begin.
    size_t offset;
  };
  /// In the order of their ends.
  std::vector<Edge> edges;
  /// Each entry of a message, and the problem's choice that it is for.
  std::vector<double> entries;
  std::vector<Choice> choices;
};

/// Sequential tree-reweighted message passing (Kolmogorov, 2006). Its bound
/// never falls, and approaches that of the linear relaxation.
class MessagePassing {
public:
  MessagePassing(const Network &network, Work &work);

  /// `domains` are those that the network was built with. They have no choice
  /// that they lacked when the messages were saved.
  SavedMessages save(const Domains &domains) const;
  void resume(const SavedMessages &saved, const Domains &domains);

  /// Passes messages until the bound stalls or reaches `cutoff`, and returns
  /// it. Choices that cannot be part of a total below `cutoff` are ruled out,
  /// and the bound covers only the others.
  double run(double cutoff, unsigned maxRounds);

  /// Decides the variables in order, each given those before it.
  Assignment decode() const;

  /// For each choice, how much more than the bound any assignment with it costs
  /// at least; `forbidden` if it is ruled out.
  std::span<const double> getRegrets(Variable variable) const {
    return regrets[variable];
  }

private:
  /// Sends messages towards higher variables, or towards lower ones.
  double sweep(bool isForward, double maxRegret);
  double send(size_t edge, bool isForward, std::span<const double> regret,
              double share);

  /// The last message along an edge to each of its ends.
  struct Messages {
    std::vector<double> toFirst, toSecond;
  };
  /// The edges to lower and to higher variables.
  struct Neighbours {
    std::vector<size_t> before, after;
  };

  const Network &network;
  Work &work;
  std::vector<Messages> messages;
  std::vector<Neighbours> neighbours;
  std::vector<std::vector<double>> regrets;
  std::vector<double> offsets;
  std::vector<Choice> rows;
};

} // namespace meshwright::solver

#endif // MESHWRIGHT_LIB_SOLVER_MESSAGEPASSING_H
