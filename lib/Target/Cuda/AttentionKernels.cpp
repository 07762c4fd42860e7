//===- AttentionKernels.cpp - Attention on tensor cores -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A block of threads *owns* 64 positions of one sequence, and keeps their rows
// and sums in registers. It *visits* the positions of the other sequence that
// the band allows, a tile of shared memory at a time. Scores never leave the
// registers.
//
//   Kernel    Owns      Visits    Sums
//   forward   queries   keys      outputs, maxima, sums
//   first     queries   keys      the gradients of queries
//   second    keys      queries   the gradients of keys and values
//
// No two blocks write one element, so runs repeat exactly. An index past the
// end reads the last row again, and is hidden like a pair outside the band.
//
//===----------------------------------------------------------------------===//

#include "Target/Cuda/AttentionKernels.h"
#include "Builders/AttentionBlock.h"
#include "Builders/Tensors.h"
#include "Target/Cuda/Warp.h"
#include "Target/Kernels.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::mw;
using Values = KernelBuilder::Values;

constexpr int64_t tileSize = SharedTile::numRows;
static_assert(tileSize == threadsPerBlock / Warp::size * Warp::numRows);
/// More would not fit in a thread's registers.
constexpr int64_t maxFeatures = 128;
constexpr unsigned globalAddressSpace = 1;

std::optional<AttentionLoops>
mw::matchAttentionKernels(AttentionOpInterface op) {
  auto isLoadable = [](Type type) {
    auto tensor = cast<ShapedType>(type);
    Type element = tensor.getElementType();
    return tensor.hasStaticShape() &&
           !llvm::is_contained(tensor.getShape(), 0) &&
           (element.isSignlessInteger() ||
            isa<BFloat16Type, Float16Type, Float32Type>(element));
  };
  SmallVector<AffineMap> maps = op.getOperandMaps();
  OperandRange tensors = op->getOperands().take_front(maps.size());
  Type half = getElementTypeOrSelf(tensors[0]);
  SmallVector<Value> factors = tensors.take_front(3);
  if (auto backward = dyn_cast<AttentionBackwardOp>(*op))
    factors.push_back(backward.getCotangent());
  if (op.getPayloadAttr() || op->getNumResults() != 3 ||
      (!op.getStep() && getGroupSize(op.getLoopAxes()[KeyLoop]) > 1) ||
      !isa<BFloat16Type, Float16Type>(half) ||
      !llvm::all_of(tensors.getTypes(), isLoadable) ||
      !llvm::all_of(op->getResultTypes(), isLoadable) ||
      !llvm::all_of(factors, [&](Value factor) {
        return getElementTypeOrSelf(factor) == half;
      }))
    return std::nullopt;

  Loops depths, widths, own, sharing;
  for (auto [loop, extent] : llvm::enumerate(op.getLoopExtents())) {
    if (loop <= KeyLoop || extent == 1)
      continue;
    bool inQuery = maps[0].isFunctionOfDim(loop);
    bool inKey = maps[1].isFunctionOfDim(loop);
    bool inValue = maps[2].isFunctionOfDim(loop);
    bool inOutput = op.getOutputMap().isFunctionOfDim(loop);
    if (op.getRowMap().isFunctionOfDim(loop)) {
      if (!inQuery || !inOutput || inKey != inValue)
        return std::nullopt;
      (inKey ? own : sharing).push_back(loop);
      continue;
    }
    if (inQuery != inKey || inValue != inOutput || inKey == inValue ||
        extent % Warp::numRows != 0 || extent > maxFeatures)
      return std::nullopt;
    (inKey ? depths : widths).push_back(loop);
  }
  if (depths.size() != 1 || widths.size() != 1)
    return std::nullopt;
  return AttentionLoops{depths.front(), widths.front(), own, sharing};
}

namespace {
/// What the backward pass needs of one query.
struct QueryStatistics {
  /// `mean` is that of its weights' cotangents, under the weights.
  Value maximum, inverseSum, mean;
};

class AttentionKernels {
public:
  AttentionKernels(KernelBuilder &builder, RuntimeCalls &runtime,
                   AttentionOpInterface op, ArrayRef<Indexed> operands,
                   ArrayRef<Indexed> results, Value step)
      : builder(builder), runtime(runtime), op(op), block(builder, op, step),
        loops(*matchAttentionKernels(op)), extents(op.getLoopExtents()),
        operands(operands), results(results),
        carried(operands.take_back(op.getCarried().size())) {}

  void buildForward();
  void buildBackward();

private:
  /// Gets the index of its first position, and that position's row in the
  /// tiles.
  using VisitFn = function_ref<Values(Value first, Value row, ValueRange sums)>;

  void launch(unsigned ownLoop, const Loops &batchLoops,
              function_ref<void()> body);
  Values visit(ArrayRef<Indexed> sources, int64_t count, ValueRange start,
               VisitFn body);
  Scored score(Value product, size_t number, Value first);

  Value clamp(unsigned loop, Value index);
  /// The element of `buffer` at `at`, but at `index` along the sequence `loop`.
  Value locate(const Indexed &buffer, unsigned loop, Value index);
  Value load(const Indexed &buffer, unsigned loop, Value index);
  Values locateOwnRows(const Indexed &buffer);
  Values loadOwnNumbers(const Indexed &buffer);
  int64_t getWidth(const Indexed &buffer) { return buffer.getShape().back(); }
  PackedFragment loadFactor(const Indexed &buffer) {
    return warp->loadPacked(locateOwnRows(buffer), getWidth(buffer));
  }
  Fragment loadRows(const Indexed &buffer) {
    return warp->load(locateOwnRows(buffer), buffer.getElementType(),
                      getWidth(buffer));
  }
  Fragment loadStart(unsigned result);
  /// Stores the own rows of a matrix, or the two numbers that they have.
  void store(ArrayRef<Value> elements, const Indexed &buffer);
  template <typename OpT>
  Fragment applyToRows(Fragment matrix, ValueRange numbers) {
    for (auto [number, element] : llvm::enumerate(matrix))
      element = builder.apply<OpT>(element, numbers[Warp::getHalf(number)]);
    return matrix;
  }

  /// The weights of the visited pairs, and the cotangents of their scores.
  std::pair<Fragment, Fragment>
  differentiate(const PackedFragment &forScores,
                const PackedFragment &forWeights, Value first, Value row,
                int64_t count, function_ref<QueryStatistics(size_t)> getQuery);
  void buildQueryGradients(const Indexed &inverseSums, const Indexed &means);
  void buildKeyGradients(const Indexed &inverseSums, const Indexed &means);
  /// Of the output, the maxima, the sums and the output's cotangent.
  const Indexed &getFromForward(unsigned number) {
    return operands[3 + op.getInputs().size() + number];
  }

  KernelBuilder &builder;
  RuntimeCalls &runtime;
  AttentionOpInterface op;
  AttentionBlock block;
  AttentionLoops loops;
  SmallVector<int64_t> extents;
  ArrayRef<Indexed> operands, results, carried;

  // Of the kernel that is being built.
  std::optional<Warp> warp;
  unsigned own = QueryLoop, visited = KeyLoop;
  /// The index along each loop. Along `own`, it is the block's first.
  Values at;
  /// Whether the block owns more than padding.
  Value hasWork;
  SmallVector<SharedTile> tiles;
};
} // namespace

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Value AttentionKernels::clamp(unsigned loop, Value index) {
  if (std::optional<int64_t> length =
          getConstantIntValue(block.getLengths()[loop]);
      length && *length % tileSize == 0)
    return index;
  return builder.min(index,
                     builder.max(builder.sub(block.getLength(loop), 1), 0));
}

Value AttentionKernels::locate(const Indexed &buffer, unsigned loop,
                               Value index) {
  Value offset = builder.index(0);
  for (auto [other, stride] :
       llvm::zip_equal(buffer.loops, computeStrides(buffer.getShape())))
    offset = builder.add(
        offset, builder.mul(other == loop ? index : at[other], stride));
  Value start = LLVM::AddrSpaceCastOp::create(
      builder, builder.getType<LLVM::LLVMPointerType>(globalAddressSpace),
      buildDataPointer(builder, builder.getLoc(), buffer.tensor, 0));
  return warp->advance(start, buffer.getElementType(), offset);
}

Value AttentionKernels::load(const Indexed &buffer, unsigned loop,
                             Value index) {
  return LLVM::LoadOp::create(builder, buffer.getElementType(),
                              locate(buffer, loop, index));
}

Values AttentionKernels::locateOwnRows(const Indexed &buffer) {
  return llvm::map_to_vector(llvm::seq(2U), [&](unsigned half) {
    return locate(buffer, own,
                  clamp(own, builder.add(at[own], warp->getRow(half))));
  });
}

Values AttentionKernels::loadOwnNumbers(const Indexed &buffer) {
  return llvm::map_to_vector(locateOwnRows(buffer), [&](Value row) -> Value {
    return LLVM::LoadOp::create(builder, buffer.getElementType(), row);
  });
}

Fragment AttentionKernels::loadStart(unsigned result) {
  return carried.empty()
             ? Fragment(getWidth(results[result]) / 2, block.constant(0))
             : loadRows(carried[result]);
}

void AttentionKernels::store(ArrayRef<Value> elements, const Indexed &buffer) {
  for (unsigned half : {0, 1}) {
    Value index = builder.add(at[own], warp->getRow(half));
    Value writes = builder.less(index, extents[own]);
    // Four lanes have each number.
    bool isNumber = elements.size() == 2;
    if (isNumber)
      writes = builder.both(writes, builder.equal(warp->getColumn(0), 0));
    builder.when(writes, [&] {
      Value row = locate(buffer, own, index);
      if (isNumber)
        LLVM::StoreOp::create(builder, elements[half], row);
      else
        warp->store(Fragment(elements), half, row, buffer.getElementType());
    });
  }
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

void AttentionKernels::launch(unsigned ownLoop, const Loops &batchLoops,
                              function_ref<void()> body) {
  own = ownLoop;
  visited = own == QueryLoop ? KeyLoop : QueryLoop;
  int64_t numTiles = llvm::divideCeilSigned(extents[own], tileSize);
  Values grid = llvm::map_to_vector(
      batchLoops, [&](unsigned loop) { return builder.index(extents[loop]); });
  grid.append({builder.index(numTiles), builder.index(threadsPerBlock)});
  builder.launch(builder.product(grid), [&](ValueRange thread) {
    Values position = builder.delinearize(thread.front(), grid);
    warp.emplace(builder, runtime, position.pop_back_val(),
                 operands[0].getElementType());
    tiles = {warp->createTile(extents[loops.depth]),
             warp->createTile(extents[loops.width])};
    // Under a causal mask, the blocks with the most work then start first.
    Value tile = position.pop_back_val();
    if (own == QueryLoop)
      tile = builder.sub(numTiles - 1, tile);
    at.assign(extents.size(), builder.index(0));
    at[own] = builder.mul(tile, tileSize);
    hasWork = builder.less(at[own], block.getLength(own));
    for (auto [loop, index] : llvm::zip_equal(batchLoops, position)) {
      at[loop] = index;
      hasWork =
          builder.both(hasWork, builder.less(index, block.getLength(loop)));
    }
    body();
  });
}

/// Fills the tiles from `sources`, and calls `body` for each `count` rows.
Values AttentionKernels::visit(ArrayRef<Indexed> sources, int64_t count,
                               ValueRange start, VisitFn body) {
  auto [begin, end] = block.findVisible(
      visited, at[own], builder.add(at[own], tileSize), tileSize);
  auto visitTile = [&](Value first, ValueRange sums) {
    warp->waitForBlock();
    for (size_t number : {0, 1})
      warp->fillTile(tiles[number], [&](Value row) {
        return locate(sources[number], visited,
                      clamp(visited, builder.add(first, row)));
      });
    warp->waitForBlock();
    return builder.loop(0, tileSize, count, sums,
                        [&](Value row, ValueRange inner) {
                          return body(builder.add(first, row), row, inner);
                        });
  };
  return builder.loop(begin, builder.select(hasWork, end, 0), tileSize, start,
                      visitTile);
}

/// Scores the element `number` of a fragment whose columns start at `first`.
Scored AttentionKernels::score(Value product, size_t number, Value first) {
  llvm::SaveAndRestore<Values> restore(at);
  Value column = builder.add(first, warp->getColumn(number));
  at[visited] = clamp(visited, column);
  at[own] =
      clamp(own, builder.add(at[own], warp->getRow(Warp::getHalf(number))));
  Values positions;
  for (auto [loop, index] : llvm::enumerate(at))
    positions.push_back(block.getPosition(loop, index));
  Values elements = {product};
  // An input has all keys, wherever a ring is.
  for (const Indexed &input : operands.slice(3, op.getInputs().size()))
    elements.push_back(load(input, KeyLoop, positions[KeyLoop]));
  return block.score(elements, positions, builder.equal(column, at[visited]));
}

//===----------------------------------------------------------------------===//
// The three kernels
//===----------------------------------------------------------------------===//

static Values join(ArrayRef<Value> first, ArrayRef<Value> second) {
  return llvm::to_vector(llvm::concat<const Value>(first, second));
}

static Loops getQueryBatch(const AttentionLoops &loops) {
  return llvm::to_vector<6>(
      llvm::concat<const unsigned>(loops.own, loops.sharing));
}

void AttentionKernels::buildForward() {
  launch(QueryLoop, getQueryBatch(loops), [&] {
    PackedFragment queries = loadFactor(operands[0]);
    Values maxima(2, block.buildLowest()), sums(2, block.constant(0));
    Fragment output = loadStart(0);
    if (!carried.empty()) {
      maxima = loadOwnNumbers(carried[1]);
      sums = loadOwnNumbers(carried[2]);
      output = applyToRows<arith::MulFOp>(output, sums);
    }
    auto unpack = [&](ValueRange state) {
      maxima = state.take_front(2);
      sums = state.slice(2, 2);
      output = state.drop_front(4);
    };

    auto addKeys = [&](Value first, Value row, ValueRange state) {
      unpack(state);
      Fragment terms = warp->multiplyByRows(queries, tiles[0], row, tileSize);
      Fragment factors;
      for (auto [number, term] : llvm::enumerate(terms)) {
        Scored scored = score(term, number, first);
        term = scored.logit;
        factors.push_back(scored.factor);
      }
      Values decays = warp->reduceRows<arith::MaximumFOp>(terms);
      for (auto [maximum, decay] : llvm::zip_equal(maxima, decays)) {
        Value raised = builder.apply<arith::MaximumFOp>(maximum, decay);
        decay = block.buildExpOfDifference(maximum, raised);
        maximum = raised;
      }
      for (auto [number, term] : llvm::enumerate(terms))
        term = block.buildExpOfDifference(term, maxima[Warp::getHalf(number)]);
      for (auto [sum, decay, added] : llvm::zip_equal(
               sums, decays, warp->reduceRows<arith::AddFOp>(terms)))
        sum = builder.apply<arith::AddFOp>(
            builder.apply<arith::MulFOp>(sum, decay), added);
      for (auto [term, factor] : llvm::zip_equal(terms, factors))
        term = builder.apply<arith::MulFOp>(term, factor);
      output = warp->addWeightedRows(applyToRows<arith::MulFOp>(output, decays),
                                     terms, tiles[1], row);
      return join(join(maxima, sums), output);
    };
    unpack(visit(operands.slice(1, 2), tileSize,
                 join(join(maxima, sums), output), addKeys));

    Values inverses = llvm::map_to_vector(sums, [&](Value sum) {
      return cast<AttentionOp>(*op).getNanIfBlind()
                 ? builder.apply<arith::DivFOp>(block.constant(1), sum)
                 : block.divideUnlessBlind(block.constant(1), sum);
    });
    store(applyToRows<arith::MulFOp>(output, inverses), results[0]);
    store(maxima, results[1]);
    store(sums, results[2]);
  });
}

std::pair<Fragment, Fragment> AttentionKernels::differentiate(
    const PackedFragment &forScores, const PackedFragment &forWeights,
    Value first, Value row, int64_t count,
    function_ref<QueryStatistics(size_t)> getQuery) {
  Fragment weights = warp->multiplyByRows(forScores, tiles[0], row, count);
  Fragment cotangents = warp->multiplyByRows(forWeights, tiles[1], row, count);
  for (auto [number, weight, cotangent] :
       llvm::enumerate(weights, cotangents)) {
    Scored scored = score(weight, number, first);
    QueryStatistics query = getQuery(number);
    Value probability = builder.apply<arith::MulFOp>(
        block.buildExpOfDifference(scored.logit, query.maximum),
        query.inverseSum);
    cotangent =
        block.differentiate(scored, probability, cotangent, query.mean).front();
    weight = builder.apply<arith::MulFOp>(probability, scored.factor);
  }
  return {weights, cotangents};
}

/// Also writes `inverseSums` and `means`, for the next kernel.
void AttentionKernels::buildQueryGradients(const Indexed &inverseSums,
                                           const Indexed &means) {
  constexpr int64_t count = 32;
  PackedFragment queries = loadFactor(operands[0]);
  PackedFragment cotangents = loadFactor(getFromForward(3));
  Fragment products = loadRows(getFromForward(0));
  for (auto [product, cotangent] :
       llvm::zip_equal(products, warp->unpack(cotangents)))
    product = builder.apply<arith::MulFOp>(product, cotangent);
  Values ownMeans = warp->reduceRows<arith::AddFOp>(products);
  Values maxima = loadOwnNumbers(getFromForward(1));
  Values inverses = loadOwnNumbers(getFromForward(2));
  for (Value &sum : inverses)
    sum = block.divideUnlessBlind(block.constant(1), sum);
  store(inverses, inverseSums);
  store(ownMeans, means);

  auto getQuery = [&](size_t number) -> QueryStatistics {
    unsigned half = Warp::getHalf(number);
    return {maxima[half], inverses[half], ownMeans[half]};
  };
  auto addKeys = [&](Value first, Value row, ValueRange sums) {
    return warp->addWeightedRows(
        sums,
        differentiate(queries, cotangents, first, row, count, getQuery).second,
        tiles[0], row);
  };
  store(visit(operands.slice(1, 2), count, loadStart(0), addKeys), results[0]);
}

void AttentionKernels::buildKeyGradients(const Indexed &inverseSums,
                                         const Indexed &means) {
  // Two factors and two sums leave few registers for scores.
  constexpr int64_t count = 16;
  PackedFragment keys = loadFactor(operands[1]);
  PackedFragment values = loadFactor(operands[2]);
  size_t numForKeys = extents[loops.depth] / 2;
  auto addQueries = [&](Value first, Value row, ValueRange sums) {
    auto getQuery = [&](size_t number) -> QueryStatistics {
      Value query =
          clamp(QueryLoop, builder.add(first, warp->getColumn(number)));
      return {load(getFromForward(1), QueryLoop, query),
              load(inverseSums, QueryLoop, query),
              load(means, QueryLoop, query)};
    };
    auto [weights, cotangents] =
        differentiate(keys, values, first, row, count, getQuery);
    Fragment ofKeys = warp->addWeightedRows(sums.take_front(numForKeys),
                                            cotangents, tiles[0], row);
    return join(ofKeys, warp->addWeightedRows(sums.drop_front(numForKeys),
                                              weights, tiles[1], row));
  };

  Values lengths = llvm::map_to_vector(
      loops.sharing, [&](unsigned loop) { return block.getLength(loop); });
  auto addSharer = [&](Value number, ValueRange sums) {
    llvm::SaveAndRestore<Values> restore(at);
    for (auto [loop, index] :
         llvm::zip_equal(loops.sharing, builder.delinearize(number, lengths)))
      at[loop] = index;
    return visit({operands[0], getFromForward(3)}, count, sums, addQueries);
  };
  Fragment ofKeys = loadStart(1);
  Values start = join(ofKeys, loadStart(2));
  Values sums = builder.loop(0, builder.product(lengths), 1, start, addSharer);
  store(ArrayRef(sums).take_front(numForKeys), results[1]);
  store(ArrayRef(sums).drop_front(numForKeys), results[2]);
}

void AttentionKernels::buildBackward() {
  Indexed inverseSums = getFromForward(2), means = inverseSums;
  for (Indexed *buffer : {&inverseSums, &means})
    buffer->tensor = memref::AllocOp::create(
        builder, cast<MemRefType>(buffer->tensor.getType()));
  launch(QueryLoop, getQueryBatch(loops),
         [&] { buildQueryGradients(inverseSums, means); });
  launch(KeyLoop, loops.own, [&] { buildKeyGradients(inverseSums, means); });
}

void mw::buildAttentionKernels(KernelBuilder &builder, RuntimeCalls &runtime,
                               AttentionOpInterface op,
                               ArrayRef<Indexed> operands,
                               ArrayRef<Indexed> results, Value step) {
  AttentionKernels kernels(builder, runtime, op, operands, results, step);
  if (op.isBackward())
    kernels.buildBackward();
  else
    kernels.buildForward();
}
