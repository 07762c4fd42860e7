//===- Metadata.cpp - The tables of a dispatch ----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Transforms/Import/Experts/Dispatch.h"

using namespace mlir;
using namespace mlir::mw;

/// The tables with an entry for each peer.
Value ExchangeLowering::describeTraffic(Step &step, RoutingTable table) {
  if (table == RoutingTable::SendTokens)
    return step.take(sendCounts);
  TableBuilder &tables = step.tables;
  int64_t cells = sizes.tokensPerPeer * sizes.choices;
  Value experts = step.takeFlat(
      table == RoutingTable::SendSplits ? sentExperts : receivedExperts);
  auto isSlot = [&](Int peer, Int cell) {
    return differs(tables.read(experts, peer * cells + cell), 0);
  };
  if (table != RoutingTable::RecvTokens)
    return tables.count(sizes.peers, cells, isSlot);
  // A block's tokens come first, and each has a slot.
  return tables.max(sizes.peers, cells, [&](Int peer, Int cell) {
    Int tokens = cell / sizes.choices + 1;
    return isSlot(peer, cell).select(tokens, 0);
  });
}

/// The other tables. They number slots without the gaps that cells have.
Value ExchangeLowering::describeSlots(Step &step, RoutingTableOp op) {
  TableBuilder &tables = step.tables;
  RowAssignment rows = step.take(assignment);
  int64_t length = op.getType().getDimSize(1),
          block = op.getBlock().value_or(1);
  Ranking slots(tables,
                tables.tabulate(sizes.getSlots(),
                                [&](Int cell) {
                                  return min(tables.read(rows.rowOfSlot, cell),
                                             0);
                                }),
                /*numKeys=*/1);
  Value cells = slots.find(sizes.getSlots(), [&](Int slot) {
    return std::pair(Int(step, Int(0).materialize(step)), slot);
  });
  auto forEachSlot = [&](function_ref<Int(Int)> describeCell) {
    return tables.tabulate(length, [&](Int slot) {
      Int cell = tables.read(cells, slot);
      Int entry = describeCell(cell);
      return (cell >= 0).select(entry, -1);
    });
  };
  auto getSlotOfRow = [&](Int row) {
    Int cell = tables.read(rows.slotOfRow, row);
    Int slot = tables.read(slots.getRanks(), cell);
    return (cell >= 0).select(slot, -1);
  };
  RowBlocks blocks = cutIntoBlocks(tables, rows, sizes, block);

  switch (op.getTable()) {
  case RoutingTable::TokenIndices: {
    Value sends = recvCounts ? step.take(sendCounts) : nullptr;
    Value receives = recvCounts ? step.take(recvCounts) : nullptr;
    Value tokens =
        buildReshape(step, step.getLoc(),
                     step.exchange(step.take(packing.sources), sends, receives),
                     sizes.peers * sizes.tokensPerPeer);
    return forEachSlot(
        [&](Int cell) { return tables.read(tokens, cell / sizes.choices); });
  }
  case RoutingTable::LocalExperts: {
    Value experts = step.takeFlat(receivedExperts);
    return forEachSlot(
        [&](Int cell) { return tables.read(experts, cell) - 1; });
  }
  case RoutingTable::Weights: {
    Value weights = step.takeFlat(receivedWeights);
    return buildMap(step, step.getLoc(), {step.getIndexAttr(length)},
                    getElementTypeOrSelf(weights), {},
                    [&](OpBuilder &, ValueRange) {
                      return tables.readOrZero(
                          weights, tables.read(cells, tables.getPosition(0)));
                    });
  }
  case RoutingTable::Src2Dst:
    return forEachSlot(
        [&](Int cell) { return tables.read(rows.rowOfSlot, cell); });
  case RoutingTable::Dst2Src:
    return tables.tabulate(length, getSlotOfRow);
  case RoutingTable::TokensPerExpert:
    return rows.counts;
  case RoutingTable::SegIndptr:
    return tables.tabulate(length, [&](Int expert) {
      Int start = tables.read(rows.starts, expert);
      Int end = sizes.capacity ? Int(sizes.rows)
                               : start + tables.read(rows.counts, expert - 1);
      return (expert < sizes.localExperts).select(start, end);
    });
  case RoutingTable::SortedSlots:
    return tables.tabulate(length, [&](Int position) {
      Int index = position / block, within = position % block;
      Int row = tables.read(blocks.begins, index) + within;
      Int slot = getSlotOfRow(row);
      return (row < tables.read(blocks.ends, index)).select(slot, -1);
    });
  case RoutingTable::BlockExperts:
    return blocks.experts;
  case RoutingTable::PaddedCount:
    return tables.sum(1, getLength(blocks.experts), [&](Int, Int index) {
      return (tables.read(blocks.experts, index) >= 0).select(block, 0);
    });
  default:
    llvm_unreachable("a table of traffic");
  }
}

Value ExchangeLowering::buildTable(ImplicitLocOpBuilder &builder,
                                   RoutingTableOp op) {
  Step step(builder, *this);
  Value table = op.getTable() <= RoutingTable::RecvTokens
                    ? describeTraffic(step, op.getTable())
                    : describeSlots(step, op);
  Value joined;
  step.give(buildReshape(step, step.getLoc(), table, {1, getLength(table)}),
            joined);
  step.end();
  return joined;
}
