//===- TensorTerms.cpp - What a layout or a reshard costs -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/TensorTerms.h"
#include "Analysis/OpCosts.h"
#include "Transforms/Plan/AutoShard/Threads.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;
using namespace meshwright::solver;

Term TensorTerms::getTerm(Quantity quantity, RankedTensorType type, Port first,
                          std::optional<Port> second,
                          function_ref<double(size_t, size_t)> getEntry) {
  std::tuple key(static_cast<unsigned>(quantity), Type(type), first.column,
                 second ? second->column : nullptr);
  Table table = space.tables.lookup(key);
  if (!table) {
    size_t numRows = first.column->size(),
           numColumns = second ? second->column->size() : 1;
    std::vector<double> values;
    values.reserve(numRows * numColumns);
    for (size_t row = 0; row < numRows && !(second && hasGivenUp()); ++row)
      for (size_t column = 0; column < numColumns; ++column)
        values.push_back(getEntry(row, column));
    space.tables[key] = table = makeTable(std::move(values));
  }
  return {first.variable, second ? second->variable : Term::none, table};
}

Term TensorTerms::getBytes(RankedTensorType type, Port port) {
  return getTerm(
      Quantity::Bytes, type, port, std::nullopt, [&](size_t row, size_t) {
        const Layout &layout = space.times.getLayout(port[row].layout);
        return getTensorBytes(
            type.clone(layout.getLocalShape(type.getShape())));
      });
}

Term TensorTerms::getCopyBytes(RankedTensorType type, Port from, Port to) {
  Table bytes = getBytes(type, to).table;
  return getTerm(
      Quantity::CopyBytes, type, from, to, [&](size_t row, size_t column) {
        return from[row].layout == to[column].layout ? 0 : (*bytes)[column];
      });
}

Term TensorTerms::getPricedTerm(Quantity quantity, RankedTensorType type,
                                Port from, Port to, bool isBackward,
                                PricedEntryFn getEntry) {
  Table &table = space.tables[{static_cast<unsigned>(quantity), type,
                               from.column, to.column}];
  if (!table) {
    ReshardTimes::ForType &times = space.times.getFor(type, isBackward);
    PricedTable &priced = pricedTables.emplace_back(
        PricedTable{std::make_shared<std::vector<double>>(), times,
                    times.getKeys(*from.column), times.getKeys(*to.column),
                    std::move(getEntry)});
    for (unsigned source : priced.sources)
      if (!hasGivenUp())
        times.request(source, priced.targets);
    table = priced.values;
  }
  return {from.variable, to.variable, table};
}

void TensorTerms::fillPricedTables() {
  MLIRContext *context = space.program.function->getContext();
  space.times.settle(context);
  runInParallel(context, pricedTables.size(), [&](size_t index) {
    const auto &[values, times, sources, targets, getEntry] =
        pricedTables[index];
    values->reserve(sources.size() * targets.size());
    for (auto [row, source] : llvm::enumerate(sources))
      for (auto [column, target] : llvm::enumerate(targets))
        values->push_back(
            getEntry(times.getPrice(source, target), row, column));
  });
}

Term TensorTerms::getSeconds(RankedTensorType type, Port from, Port to,
                             bool isBackward) {
  Table fromBytes = getBytes(type, from).table,
        toBytes = getBytes(type, to).table;
  auto getEntry = [=, this](ReshardTimes::Price price, size_t row,
                            size_t column) {
    if (!price.packs)
      return price.seconds;
    double copied = std::max((*fromBytes)[row], (*toBytes)[column]);
    return price.seconds + machine.estimateSeconds({.bytes = 2 * copied});
  };
  return getPricedTerm(isBackward ? Quantity::BackwardSeconds
                                  : Quantity::ForwardSeconds,
                       type, from, to, isBackward, getEntry);
}

Term TensorTerms::getScratchBytes(RankedTensorType type, Port from, Port to,
                                  bool isBackward) {
  Table fromBytes = getBytes(type, from).table,
        toBytes = getBytes(type, to).table;
  auto getEntry = [=](ReshardTimes::Price price, size_t row, size_t column) {
    double source = (*fromBytes)[row], target = (*toBytes)[column];
    // Packing holds the larger shard twice. Forward, both shards are counted
    // already; backward, only the target's gradient is.
    if (price.packs)
      return 2 * std::max(source, target) - target - (isBackward ? 0 : source);
    return isBackward && price.seconds > 0 ? source : 0;
  };
  return getPricedTerm(isBackward ? Quantity::BackwardScratch
                                  : Quantity::ForwardScratch,
                       type, from, to, isBackward, getEntry);
}
