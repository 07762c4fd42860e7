//===- Exchange.cpp - Tokens to experts and back --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Transforms/Common/Einsum.h"
#include "Transforms/Import/Experts/Dispatch.h"
#include "meshwright/Dialect/RaggedOps.h"

using namespace mlir;
using namespace mlir::mw;

ExchangeLowering::ExchangeLowering(DispatchStartOp op)
    : mesh(op.getMeshOp()), peerAxes(mesh.resolve(op.getAxes())),
      deviceAxes(op.getDeviceAxes()), sizes(op.getSizes()),
      packing{nullptr, 1, nullptr, sizes.choices},
      unpacking{nullptr, 1, nullptr, sizes.choices} {}

//===----------------------------------------------------------------------===//
// Step
//===----------------------------------------------------------------------===//

ExchangeLowering::Step::Step(ImplicitLocOpBuilder &outer,
                             const ExchangeLowering &lowering)
    : ManualBuilder(outer.getLoc(), lowering.mesh, lowering.deviceAxes),
      tables(*this), outer(outer), lowering(lowering) {}

Value ExchangeLowering::Step::takeFlat(Value joined,
                                       std::optional<int64_t> width) {
  Value own = take(joined);
  int64_t size = getTensorType(own).getNumElements();
  return width ? buildReshape(*this, getLoc(), own, {size / *width, *width})
               : buildReshape(*this, getLoc(), own, size);
}

RowAssignment ExchangeLowering::Step::take(const RowAssignment &joined) {
  return {take(joined.counts), take(joined.starts), take(joined.rowOfSlot),
          take(joined.slotOfRow)};
}

void ExchangeLowering::Step::give(Value own, Value &joined) {
  addResult(own, lowering.deviceAxes);
  results.push_back(&joined);
}

void ExchangeLowering::Step::end() {
  ManualOp region = finish(outer);
  for (auto [joined, result] : llvm::zip_equal(results, region.getResults()))
    *joined = result;
}

Value ExchangeLowering::Step::exchange(Value buffer, Value sendCounts,
                                       Value recvCounts) {
  MeshOp mesh = lowering.mesh;
  const AxisList &axes = lowering.peerAxes;
  int64_t peers = lowering.sizes.peers;
  RankedTensorType type = getTensorType(buffer);
  if (sendCounts) {
    int64_t places = lowering.sizes.tokensPerPeer;
    Value blocks =
        buildReshape(*this, getLoc(), buffer,
                     {peers, places, type.getNumElements() / peers / places});
    return peers == 1
               ? blocks
               : RaggedAllToAllOp::create(*this, blocks, sendCounts, recvCounts,
                                          mesh.getSymbolRef(),
                                          mesh.getAxisListAttr(axes));
  }
  if (peers == 1)
    return buffer;

  // No dimension can be both split and concatenated, so each gets its own.
  SmallVector<int64_t> shape = {peers, 1, type.getDimSize(0) / peers};
  llvm::append_range(shape, type.getShape().drop_front());
  Value blocks = buildReshape(*this, getLoc(), buffer, shape);
  std::vector<AxisList> split(shape.size()), concat(shape.size());
  split[0] = concat[1] = axes;
  std::swap(shape[0], shape[1]);
  return AllToAllOp::create(*this, type.clone(shape), blocks, mesh, concat,
                            split);
}

//===----------------------------------------------------------------------===//
// Dispatch
//===----------------------------------------------------------------------===//

/// For each slot its peer, unless an earlier choice of its token goes there
/// too.
static Value findFirstChoices(TableBuilder &tables, Value ids,
                              const DispatchSizes &sizes) {
  Value peers = tables.tabulate(getLength(ids), [&](Int slot) {
    Int id = tables.read(ids, slot);
    Int peer = id / sizes.localExperts;
    return (id >= 0).select(peer, -1);
  });
  Value repeats =
      tables.count(getLength(ids), sizes.choices, [&](Int slot, Int choice) {
        Int other = slot - slot % sizes.choices + choice;
        Int isEarlier = other < slot, peer = tables.read(peers, slot);
        return isEarlier & equals(peer, tables.read(peers, other));
      });
  return tables.tabulate(getLength(ids), [&](Int slot) {
    Int peer = tables.read(peers, slot);
    return equals(tables.read(repeats, slot), 0).select(peer, -1);
  });
}

void ExchangeLowering::start(ImplicitLocOpBuilder &builder,
                             const Tokens &tokens) {
  Step step(builder, *this);
  TableBuilder &tables = step.tables;
  int64_t perPeer = sizes.tokensPerPeer, choices = sizes.choices;
  Value ids =
      checkIds(tables, step.take(tokens.ids), sizes.peers * sizes.localExperts);
  Value peers = findFirstChoices(tables, ids, sizes);
  Ranking ranking(tables, peers, sizes.peers);

  RowMove move = packing;
  move.targets = tables.tabulate(getLength(ids), [&](Int slot) {
    Int peer = tables.read(peers, slot);
    Int rank = tables.read(ranking.getRanks(), slot);
    Int place = peer * perPeer + rank;
    if (perPeer < sizes.tokens)
      tables.require((peer >= 0).select(rank, 0) < perPeer,
                     "a device has more tokens for one peer than the " +
                         Twine(perPeer) + " of 'per_peer'");
    return (peer >= 0).select(place, -1);
  });
  Value slots = ranking.find(sizes.peers * perPeer, [&](Int place) {
    return std::pair{place / perPeer, place % perPeer};
  });
  move.sources = tables.tabulate(getLength(slots), [&](Int place) {
    Int slot = tables.read(slots, place);
    Int token = slot / choices;
    return (slot >= 0).select(token, -1);
  });
  Value experts = tables.tabulate(sizes.getSlots(), [&](Int cell) {
    Int token = tables.read(move.sources, cell / choices);
    Int first = cell / (perPeer * choices) * sizes.localExperts;
    Int choice = cell % choices;
    Int local = tables.read(ids, token * choices + choice) - first;
    Int isSlot = token >= 0;
    isSlot = isSlot & (local >= 0);
    return (isSlot & (local < sizes.localExperts)).select(local, -1) + 1;
  });
  auto pack = [&](Value rows) {
    return moveRows(tables, step.take(rows), move, getElementTypeOrSelf(rows));
  };
  Value values = pack(tokens.values), weights = pack(tokens.weights);

  Value sends, receives;
  if (!sizes.capacity) {
    sends = ranking.getCounts();
    receives =
        buildReshape(step, step.getLoc(),
                     step.exchange(sends, nullptr, nullptr), sizes.peers);
    step.give(receives, recvCounts);
  }
  step.give(step.exchange(experts, sends, receives), receivedExperts);
  step.give(step.exchange(weights, sends, receives), receivedWeights);
  step.give(step.exchange(values, sends, receives), receivedTokens);
  step.give(ranking.getCounts(), sendCounts);
  step.give(experts, sentExperts);
  step.give(move.sources, packing.sources);
  step.give(move.targets, packing.targets);
  step.end();
}

static int64_t getWidth(Value rows) {
  return getTensorType(rows).getShape().back();
}

Value ExchangeLowering::finish(ImplicitLocOpBuilder &builder) {
  Step step(builder, *this);
  TableBuilder &tables = step.tables;
  Value received = step.takeFlat(receivedExperts);
  Value experts = tables.tabulate(sizes.getSlots(), [&](Int cell) {
    return tables.read(received, cell) - 1;
  });
  RowAssignment own = assignRows(tables, experts, /*devices=*/1, sizes);
  RowMove move = unpacking;
  move.targets = own.rowOfSlot;
  move.sources = tables.tabulate(sizes.rows, [&](Int row) {
    Int cell = tables.read(own.slotOfRow, row);
    Int place = cell / sizes.choices;
    return (cell >= 0).select(place, -1);
  });

  Value rows;
  step.give(moveRows(tables,
                     step.takeFlat(receivedTokens, getWidth(receivedTokens)),
                     move, getElementTypeOrSelf(receivedTokens)),
            rows);
  step.give(own.counts, assignment.counts);
  step.give(own.starts, assignment.starts);
  step.give(own.rowOfSlot, assignment.rowOfSlot);
  step.give(own.slotOfRow, assignment.slotOfRow);
  step.give(move.sources, unpacking.sources);
  step.end();
  unpacking.targets = assignment.rowOfSlot;
  return rows;
}

Value ExchangeLowering::multiply(ImplicitLocOpBuilder &builder, Value rows,
                                 Value matrices) {
  Step step(builder, *this);
  Value ownRows = step.take(rows), result;
  Value ownMatrices = step.addInput(matrices, peerAxes);
  step.give(multiplyByExperts(step.tables, ownRows, ownMatrices,
                              step.take(assignment), sizes),
            result);
  step.end();
  return result;
}

//===----------------------------------------------------------------------===//
// Combine
//===----------------------------------------------------------------------===//

void ExchangeLowering::startCombine(ImplicitLocOpBuilder &builder, Value rows) {
  Step step(builder, *this);
  EinsumBuilder einsum(step);
  Type type = getElementTypeOrSelf(rows), wide = getAccumulatorType(type);
  RowMove cellsToRows{step.take(assignment.slotOfRow), 1,
                      step.take(assignment.rowOfSlot), 1};
  Value weights = moveRows(step.tables, step.takeFlat(receivedWeights, 1),
                           cellsToRows, wide);
  Indexed weighted = einsum.map(
      {{step.take(rows), {0, 1}}, {weights, {0, Indexed::noLoop}}}, {0, 1},
      wide, [&](ValueRange in) {
        return arith::MulFOp::create(step, einsum.convert(in[0], wide), in[1]);
      });

  RowMove move = unpacking;
  move.sources = step.take(unpacking.sources);
  move.targets = cellsToRows.targets;
  Value sums = moveRows(step.tables, weighted.tensor, move.transpose(), type);
  Value sends = recvCounts ? step.take(recvCounts) : nullptr;
  step.give(step.exchange(sums, sends, step.take(sendCounts)), returned);
  step.end();
}

Value ExchangeLowering::finishCombine(ImplicitLocOpBuilder &builder) {
  Step step(builder, *this);
  RowMove move = packing;
  move.sources = step.take(packing.sources);
  move.targets = step.take(packing.targets);
  Value result;
  step.give(moveRows(step.tables, step.takeFlat(returned, getWidth(returned)),
                     move.transpose(), getElementTypeOrSelf(returned)),
            result);
  step.end();
  return result;
}
