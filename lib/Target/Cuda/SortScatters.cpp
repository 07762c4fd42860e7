//===- SortScatters.cpp - Scatters in parallel, without atomics -----------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// In `table[ids[i], d] += rows[i, d]`, the loop over `d` is a *column* loop, as
// it decides nothing but its own index. The other loops number the *updates*.
// Those are sorted stably by their *key*, the row that they go to, and one
// thread for each column takes all updates with one key:
//
//   keys    7 2 7 7 2   ->   2 2 | 7 7 7
//   updates 0 1 2 3 4        1 4 | 0 2 3
//
// One key may have most updates, as a padding token does. So each aligned span
// of 16, 256, ... sorted updates with one key is combined beforehand.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Combiners.h"
#include "Target/Cuda/KernelBuilder.h"
#include "Target/Cuda/ScalarUpdates.h"
#include "meshwright/Target/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::mw {
#define GEN_PASS_DEF_SORTSCATTERS
#include "meshwright/Target/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;
using Values = KernelBuilder::Values;

/// Each round merges this many sorted runs, or combines this many spans.
constexpr int64_t radixBits = 4, radix = 1 << radixBits;
/// Up to here, one thread takes less time than the launches of a sort.
constexpr int64_t maxUnsortedUpdates = 64;
/// The key of an update that is dropped.
constexpr int64_t noKey = INT64_MAX;

namespace {
/// Loops around one store, which takes `term` into the element that it writes.
struct Scatter {
  scf::ForOp root;
  memref::StoreOp store;
  Value term = nullptr;
  /// Without one, the term replaces the element.
  std::optional<Combiner> combiner = std::nullopt;
  /// If this is false, the store writes back what was there.
  Value isKept = nullptr;
  /// The ops from the stored value back to the old element.
  SmallVector<Operation *> chain = {};
  SmallVector<scf::ForOp> updateLoops = {}, columnLoops = {};
};

class ScatterLowering {
public:
  explicit ScatterLowering(Scatter scatter);

  void lower();

private:
  /// Calls `use` where an update stores, if it does, with its term and indices.
  void buildUpdate(Value update, ValueRange column,
                   function_ref<void(Value, ValueRange)> use);
  void combineInto(Value buffer, ValueRange indices, Value term);
  Value getSpan(Value round) {
    return builder.apply<arith::ShLIOp>(1, builder.mul(round, radixBits));
  }
  /// Both read the sorted order.
  Value getKey(Value place) { return builder.load(keys, {sorted, place}); }
  Value getUpdate(Value place) {
    return builder.load(updates, {sorted, place});
  }
  /// Whether the `span` places from `place` on exist, and have one key.
  Value isUniform(Value place, Value span);
  void launchOverColumns(Value count,
                         function_ref<void(Value, ValueRange)> body);

  void findKeys();
  void mergeRuns(Value round);
  void combineSpans();
  void combineIntoTable();
  void replaceInTable();

  Scatter scatter;
  KernelBuilder builder;
  Value table;
  Values updateExtents, columnExtents;
  Value numUpdates, numRounds;
  /// Each has two rows, between which the rounds go back and forth.
  Value keys, updates, sorted;
  /// The result of each span, in the row of its first 16 updates.
  Value spans;
};
} // namespace

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

static void addDependents(Value value, DenseSet<Value> &dependents) {
  if (!dependents.insert(value).second)
    return;
  for (Operation *user : value.getUsers())
    for (Value result :
         (user->hasTrait<OpTrait::IsTerminator>() ? user->getParentOp() : user)
             ->getResults())
      addDependents(result, dependents);
}

/// Finds how the stored value comes from `old`, the table's only load if any.
static LogicalResult matchUpdate(Scatter &scatter, memref::LoadOp old) {
  scatter.term = scatter.store.getValue();
  if (!old)
    return success();
  if (!llvm::equal(old.getIndices(), scatter.store.getIndices()))
    return failure();
  if (auto select = scatter.term.getDefiningOp<arith::SelectOp>();
      select && select.getFalseValue() == old) {
    scatter.chain.push_back(select);
    scatter.isKept = select.getCondition();
    scatter.term = select.getTrueValue();
  }
  if (Operation *op = scatter.term.getDefiningOp();
      op && llvm::is_contained(op->getOperands(), old.getResult())) {
    scatter.combiner = matchCombiner(op);
    if (!scatter.combiner)
      return failure();
    scatter.chain.push_back(op);
    scatter.term = op->getOperand(op->getOperand(0) == old ? 1 : 0);
  }
  if (old.getResult().getNumUses() != scatter.chain.size() ||
      !llvm::all_of(scatter.chain, std::mem_fn(&Operation::hasOneUse)))
    return failure();
  scatter.chain.push_back(old);
  return success();
}

/// Sorts the loops around the store. Fails if the updates are not worth it.
static LogicalResult matchLoops(Scatter &scatter) {
  SmallVector<scf::ForOp> loops;
  Values deciders = scatter.store.getIndices();
  if (scatter.isKept)
    deciders.push_back(scatter.isKept);
  for (Operation *op = scatter.store; op != scatter.root;) {
    op = op->getParentOp();
    auto loop = dyn_cast<scf::ForOp>(op);
    if (auto branch = dyn_cast<scf::IfOp>(op))
      deciders.push_back(branch.getCondition());
    else if (loop && isCountingLoop(loop) &&
             scatter.root.isDefinedOutsideOfLoop(loop.getUpperBound()))
      loops.push_back(loop);
    else
      return failure();
  }

  double numMeeting = 1;
  for (scf::ForOp loop : llvm::reverse(loops)) {
    DenseSet<Value> dependents;
    addDependents(loop.getInductionVar(), dependents);
    bool isIndex =
        llvm::is_contained(scatter.store.getIndices(), loop.getInductionVar());
    bool isColumn = isIndex && llvm::count_if(deciders, [&](Value value) {
                                 return dependents.contains(value);
                               }) == 1;
    (isColumn ? scatter.columnLoops : scatter.updateLoops).push_back(loop);
    if (!isIndex)
      numMeeting *= static_cast<double>(
          getConstantIntValue(loop.getUpperBound()).value_or(INT64_MAX));
  }
  return success(numMeeting > maxUnsortedUpdates);
}

static std::optional<Scatter> matchScatter(scf::ForOp root) {
  SmallVector<memref::StoreOp> stores;
  root.walk([&](memref::StoreOp store) { stores.push_back(store); });
  if (stores.size() != 1 ||
      !root.isDefinedOutsideOfLoop(stores.front().getMemRef()))
    return std::nullopt;
  Scatter scatter{root, stores.front()};
  memref::LoadOp old;
  WalkResult result = root.walk([&](Operation *op) -> WalkResult {
    if (op == scatter.store || isa<memref::DimOp>(op))
      return success();
    if (llvm::is_contained(op->getOperands(), scatter.store.getMemRef()))
      return success(isa<memref::LoadOp>(op) &&
                     !std::exchange(old, cast<memref::LoadOp>(op)));
    return success(
        isa<memref::LoadOp>(op) || isMemoryEffectFree(op) ||
        llvm::none_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>));
  });
  if (result.wasInterrupted() || failed(matchUpdate(scatter, old)) ||
      failed(matchLoops(scatter)))
    return std::nullopt;
  return scatter;
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

ScatterLowering::ScatterLowering(Scatter matched)
    : scatter(std::move(matched)), builder(scatter.root.getLoc(), scatter.root),
      table(scatter.store.getMemRef()) {
  for (scf::ForOp loop : scatter.updateLoops)
    updateExtents.push_back(builder.max(loop.getUpperBound(), 0));
  for (scf::ForOp loop : scatter.columnLoops)
    columnExtents.push_back(builder.max(loop.getUpperBound(), 0));
  numUpdates = builder.select(builder.equal(builder.product(columnExtents), 0),
                              0, builder.product(updateExtents));

  Value last = builder.createOrFold<arith::IndexCastOp>(
      builder.getI64Type(), builder.max(builder.sub(numUpdates, 1), 0));
  Value zeros = builder.createOrFold<arith::IndexCastOp>(
      builder.getIndexType(),
      builder.createOrFold<math::CountLeadingZerosOp>(last));
  numRounds = builder.ceilDiv(builder.sub(64, zeros), radixBits);
  sorted = builder.rem(numRounds, 2);
}

void ScatterLowering::buildUpdate(Value update, ValueRange column,
                                  function_ref<void(Value, ValueRange)> use) {
  Values position = builder.delinearize(update, updateExtents);
  llvm::append_range(position, column);
  IRMapping mapping;
  builder.clone(*scatter.root, mapping);
  auto store = cast<memref::StoreOp>(mapping.lookup(&*scatter.store));
  {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(store);
    auto useTerm = [&] {
      use(mapping.lookupOrDefault(scatter.term), store.getIndices());
    };
    if (scatter.isKept)
      builder.when(mapping.lookupOrDefault(scatter.isKept), useTerm);
    else
      useTerm();
  }
  store.erase();
  for (Operation *op : scatter.chain)
    mapping.lookup(op)->erase();
  for (auto [loop, index] : llvm::zip_equal(
           llvm::concat<scf::ForOp>(scatter.updateLoops, scatter.columnLoops),
           position))
    replaceByIteration(cast<scf::ForOp>(mapping.lookup(&*loop)), index);
}

void ScatterLowering::combineInto(Value buffer, ValueRange indices,
                                  Value term) {
  builder.store(buildCombine(builder, builder.getLoc(), *scatter.combiner,
                             builder.load(buffer, indices), term),
                buffer, indices);
}

Value ScatterLowering::isUniform(Value place, Value span) {
  Value last = builder.sub(builder.add(place, span), 1);
  Value lastKey = getKey(builder.min(last, builder.sub(numUpdates, 1)));
  return builder.both(builder.both(builder.less(last, numUpdates),
                                   builder.differ(lastKey, noKey)),
                      builder.equal(getKey(place), lastKey));
}

static Values prepend(Value first, ValueRange rest) {
  Values all = {first};
  llvm::append_range(all, rest);
  return all;
}

void ScatterLowering::launchOverColumns(
    Value count, function_ref<void(Value, ValueRange)> body) {
  builder.launch(prepend(count, columnExtents), [&](ValueRange thread) {
    body(thread.front(), thread.drop_front());
  });
}

void ScatterLowering::findKeys() {
  Values extents = getValueOrCreateConstantIndexOp(
      builder, builder.getLoc(),
      memref::getMixedSizes(builder, builder.getLoc(), table));
  builder.launch(numUpdates, [&](ValueRange thread) {
    Value update = thread.front(), zero = builder.index(0);
    builder.store(update, updates, {zero, update});
    builder.store(builder.index(noKey), keys, {zero, update});
    buildUpdate(update, Values(columnExtents.size(), zero),
                [&](Value, ValueRange indices) {
                  Value key = zero;
                  for (auto [index, extent] : llvm::zip_equal(indices, extents))
                    key = builder.add(builder.mul(key, extent), index);
                  builder.store(key, keys, {zero, update});
                });
  });
}

/// Each update finds its new place by a binary search in each run.
void ScatterLowering::mergeRuns(Value round) {
  Value length = getSpan(round), from = builder.rem(round, 2);
  builder.launch(numUpdates, [&](ValueRange thread) {
    Value place = thread.front(), key = builder.load(keys, {from, place});
    auto halve = [&](ValueRange range) -> Values {
      Value middle = builder.div(builder.add(range[0], range[1]), 2);
      Value other = builder.load(keys, {from, middle});
      Value isBefore = builder.either(
          builder.less(other, key),
          builder.both(builder.equal(other, key), builder.less(middle, place)));
      return {builder.select(isBefore, builder.add(middle, 1), range[0]),
              builder.select(isBefore, range[1], middle)};
    };
    Value first =
        builder.sub(place, builder.rem(place, builder.mul(length, radix)));
    auto addRun = [&](Value run, ValueRange target) -> Values {
      Value begin = builder.add(first, builder.mul(run, length));
      Values found = builder.loopWhile(
          {begin, builder.min(builder.add(begin, length), numUpdates)},
          [&](ValueRange range) { return builder.less(range[0], range[1]); },
          halve);
      return {builder.add(target[0], builder.sub(found[0], begin))};
    };
    Values target = {builder.sub(1, from),
                     builder.loop(0, radix, 1, first, addRun).front()};
    builder.store(key, keys, target);
    builder.store(builder.load(updates, {from, place}), updates, target);
  });
}

void ScatterLowering::combineSpans() {
  Type type = scatter.term.getType();
  Value numSpans = builder.div(numUpdates, radix);
  spans = builder.allocate(prepend(numSpans, columnExtents), type);
  launchOverColumns(numSpans, [&](Value row, ValueRange column) {
    Value first = builder.mul(row, radix);
    builder.when(isUniform(first, builder.index(radix)), [&] {
      Values target = prepend(row, column);
      builder.store(buildNeutralElement(builder, builder.getLoc(),
                                        *scatter.combiner, type),
                    spans, target);
      builder.loop(0, radix, 1, {}, [&](Value offset, ValueRange) {
        buildUpdate(
            getUpdate(builder.add(first, offset)), column,
            [&](Value term, ValueRange) { combineInto(spans, target, term); });
        return Values();
      });
    });
  });

  // Nothing needs the parts of a uniform span, so it takes the first's row.
  builder.loop(1, numRounds, 1, {}, [&](Value round, ValueRange) {
    Value rows = getSpan(round), span = builder.mul(rows, radix);
    auto combineParts = [&](Value number, ValueRange column) {
      builder.when(isUniform(builder.mul(number, span), span), [&] {
        Value first = builder.mul(number, rows);
        builder.loop(1, radix, 1, {}, [&](Value part, ValueRange) {
          Value row =
              builder.add(first, builder.mul(part, builder.div(rows, radix)));
          combineInto(spans, prepend(first, column),
                      builder.load(spans, prepend(row, column)));
          return Values();
        });
      });
    };
    launchOverColumns(builder.div(numUpdates, span), combineParts);
    return Values();
  });
}

/// The thread of a key's first update goes on by the largest spans that fit.
void ScatterLowering::combineIntoTable() {
  launchOverColumns(numUpdates, [&](Value first, ValueRange column) {
    Value key = getKey(first);
    auto hasKey = [&](ValueRange at) {
      Value place = builder.min(at[0], builder.sub(numUpdates, 1));
      return builder.both(builder.equal(at[0], place),
                          builder.equal(getKey(place), key));
    };
    auto advance = [&](ValueRange at) -> Values {
      Value place = at[0];
      auto fitsNext = [&](ValueRange span) {
        Value next = builder.mul(span[0], radix);
        Value excess = builder.both(place, builder.sub(next, 1));
        return builder.both(builder.equal(excess, 0), isUniform(place, next));
      };
      Value span = builder
                       .loopWhile(builder.index(1), fitsNext,
                                  [&](ValueRange old) {
                                    return Values{builder.mul(old[0], radix)};
                                  })
                       .front();
      buildUpdate(getUpdate(place), column, [&](Value term, ValueRange target) {
        builder.when(builder.equal(span, 1),
                     [&] { combineInto(table, target, term); });
        builder.when(builder.differ(span, 1), [&] {
          Values row = prepend(builder.div(place, radix), column);
          combineInto(table, target, builder.load(spans, row));
        });
      });
      return {builder.add(place, span)};
    };
    Value before = getKey(builder.max(builder.sub(first, 1), 0));
    Value isFirst =
        builder.either(builder.equal(first, 0), builder.differ(before, key));
    builder.when(builder.both(isFirst, builder.differ(key, noKey)),
                 [&] { builder.loopWhile(first, hasKey, advance); });
  });
}

/// Only a key's last update counts.
void ScatterLowering::replaceInTable() {
  launchOverColumns(numUpdates, [&](Value place, ValueRange column) {
    Value next = builder.min(builder.add(place, 1), builder.sub(numUpdates, 1));
    Value isLast = builder.either(builder.equal(next, place),
                                  builder.differ(getKey(next), getKey(place)));
    builder.when(isLast, [&] {
      buildUpdate(getUpdate(place), column, [&](Value term, ValueRange target) {
        builder.store(term, table, target);
      });
    });
  });
}

void ScatterLowering::lower() {
  Values shape = {builder.index(2), numUpdates};
  keys = builder.allocate(shape, builder.getIndexType());
  updates = builder.allocate(shape, builder.getIndexType());
  findKeys();
  builder.loop(0, numRounds, 1, {}, [&](Value round, ValueRange) {
    mergeRuns(round);
    return Values();
  });
  if (scatter.combiner) {
    combineSpans();
    combineIntoTable();
  } else {
    replaceInTable();
  }
  for (Value buffer : {keys, updates, spans})
    if (buffer)
      memref::DeallocOp::create(builder, buffer);
  scatter.root.erase();
}

namespace {
struct SortScattersPass : mw::impl::SortScattersBase<SortScattersPass> {
  void runOnOperation() override {
    BufferViewFlowAnalysis views(getOperation());
    SmallVector<Scatter> scatters;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!isa<linalg::LinalgOp>(op) && !isScalarUpdate(op))
        return WalkResult::advance();
      if (isa<scf::ForOp>(op) && !writesThroughAlias(op, views))
        if (std::optional<Scatter> scatter = matchScatter(cast<scf::ForOp>(op)))
          scatters.push_back(*scatter);
      return WalkResult::skip();
    });
    for (const Scatter &scatter : scatters)
      ScatterLowering(scatter).lower();
  }
};
} // namespace
