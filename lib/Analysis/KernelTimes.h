//===- KernelTimes.h - The kernels that ops become --------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An eager engine runs each op as a kernel. A compiling one joins the ops that
// only map elements, and the reductions that read them, as long as no product,
// collective or barrier comes between. What only passes from one op of a kernel
// to the next never reaches memory:
//   matmul | add -> square -> sum | rsqrt -> multiply | matmul
// Here the sum ends a kernel, and the add's result is stored for the next.
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_ANALYSIS_KERNELTIMES_H
#define MESHWRIGHT_LIB_ANALYSIS_KERNELTIMES_H

#include "meshwright/Dialect/CostInterface.h"
#include "meshwright/Sharding/Machine.h"

#include <map>

namespace mlir::mw {

/// `op` as a kernel of its own.
meshwright::KernelWork getKernelWork(Operation *op);

/// The kernels of one block, on the engine that its function names.
class Kernels {
public:
  explicit Kernels(Block &block);

  /// The part that `op` has in its kernel. Empty if it has none, as for a view,
  /// arithmetic on scalars, a collective or control flow.
  std::optional<meshwright::KernelWork> getWork(Operation *op) const;

  /// Whether the results of `op` are written to memory.
  bool isStored(Operation *op) const;

  double getScratchBytes(Operation *op) const {
    return nodes[numbers.at(op)].work.scratchBytes;
  }

  /// The op of the block until which the operands of `op` have to exist.
  Operation *getLastReader(Operation *op) const;

private:
  enum class Role : uint8_t {
    /// Computes nothing, or stands for its operands.
    Free,
    /// May be a part of its users' kernel.
    Map,
    /// May take the maps before it into its kernel.
    Sink,
    Product,
    /// A collective, a barrier, or control flow.
    Boundary,
  };
  struct Node {
    Operation *op;
    Role role;
    OpWork work = {};
    /// The boundaries and products before it, and then the sinks on the longest
    /// path to it.
    unsigned stretch = 0, depth = 0;
    /// It is made again by each of its users, which reads this many bytes.
    std::optional<double> inlinedBytes = std::nullopt;
    /// The tensors that it is then made from.
    SmallVector<Value, 2> sources = {};
    bool isStored = true;
    /// Nodes by number.
    unsigned kernel = 0, lastReader = 0;
    std::optional<meshwright::KernelWork> part = std::nullopt;
  };

  static Role classify(Operation *op, const OpWork &work);
  const Node *findMaker(Value value) const;
  bool allReaders(Operation *op, function_ref<bool(const Node &)> holds) const;
  double getReadBytes(Value value) const;
  SmallVector<Value> findSources(Operation *op) const;
  void inlineCheapMaps();
  void joinMaps();
  void findLastReaders();
  void shareOutWork();

  std::vector<Node> nodes;
  DenseMap<Operation *, unsigned> numbers;
};

/// Finds the kernels of each block when it is first asked about.
class KernelTimes {
public:
  explicit KernelTimes(const meshwright::Machine &machine) : machine(machine) {}

  const Kernels &getKernels(Block *block) {
    return byBlock.try_emplace(block, *block).first->second;
  }

  std::optional<meshwright::KernelWork> getWork(Operation *op) {
    return getKernels(op->getBlock()).getWork(op);
  }

  /// For one run of `op` itself, without the ops in its regions.
  double getSeconds(Operation *op) {
    std::optional<meshwright::KernelWork> work = getWork(op);
    return work ? machine.estimateSeconds(*work) : 0;
  }

private:
  const meshwright::Machine &machine;
  std::map<Block *, Kernels> byBlock;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_ANALYSIS_KERNELTIMES_H
