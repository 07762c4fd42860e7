//===- Ring.cpp - Ring attention ------------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// In the forward pass a device starts with its own block of keys and values,
// and ends with its successor's, which is all that it keeps. The backward pass
// starts there and goes the other way, so the sums of gradients, which travel
// with their blocks, end at home without a further step.
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Transforms/Common/CustomGradient.h"
#include "Transforms/Common/ManualRegions.h"
#include "Transforms/Common/Signature.h"
#include "Transforms/Import/SequenceParallel/Attention.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::mw;

/// Whether floats may flow from a parameter to one of `worklist`.
static bool mayHaveGradient(SmallVector<Value> worklist) {
  DenseSet<Value> visited;
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    if (!getElementTypeOrSelf(value).isFloat() || !visited.insert(value).second)
      continue;
    if (Operation *op = value.getDefiningOp()) {
      if (!isa<StopGradientOp>(op))
        op->walk([&](Operation *nested) {
          llvm::append_range(worklist, nested->getOperands());
        });
      continue;
    }
    auto argument = cast<BlockArgument>(value);
    Operation *owner = argument.getOwner()->getParentOp();
    if (!isa<FunctionOpInterface>(owner))
      llvm::append_range(worklist, owner->getResults());
    else if (!argument.getOwner()->isEntryBlock() || isParameter(argument))
      return true;
  }
  return false;
}

std::optional<StringRef> mw::findRingObstacle(Attention &attention) {
  if (skipCasts(attention.weight) != attention.probability)
    return "its weights change after the softmax";
  ScoreCode &code = attention.code;
  if (!code.differentiate(attention.logit, attention.score))
    return "it does more to its scores than to scale, shift, mask and cap them";

  SmallVector<Value> others;
  for (Value source : code.getSources(attention.logit))
    if (source.getParentBlock() != &code.getBlock())
      others.push_back(source);
  for (const Indexed &input : code.inputs.values())
    others.push_back(input.tensor);
  if (mayHaveGradient(others))
    return "its scores have a bias or a scale that is trained";
  return std::nullopt;
}

namespace {
/// Builds one device's code.
class Ring {
public:
  Ring(Location loc, Attention &attention, MeshOp mesh, AxisSpan axes)
      : attention(attention), mesh(mesh), axes(axes), size(getGroupSize(axes)),
        builder(loc, mesh, axes), einsum(builder),
        type(getAccumulatorType(attention.logit.getType())) {}

  Indexed build(OpBuilder &outer, Type resultType);

private:
  using Tensors = SmallVector<Value>;
  /// Gets the position of its keys' first, and what the step before gave.
  /// `pass` sends a tensor on to where the next step needs it.
  using StepFn = function_ref<Tensors(Value keyOffset, ValueRange carried,
                                      function_ref<Value(Value)> pass)>;
  /// Gets a function that gives values of the score code, and the elements.
  using ScoreFn = function_ref<Value(function_ref<Value(Value)>, ValueRange)>;

  Tensors buildForward(ValueRange inputs);
  Tensors buildBackward(ValueRange saved, Value cotangent);
  Tensors goRound(int64_t firstOwner, int64_t shift, ValueRange start,
                  StepFn step);
  Indexed buildScores(Value queries, Value keys);
  Indexed updateByScores(const Indexed &target, SmallVector<Indexed> operands,
                         unsigned scoresIndex, Value keyOffset, ScoreFn body);
  Indexed enter(const Indexed &tensor, unsigned loop);

  Indexed asQueries(Value tensor) const { return {tensor, query.loops}; }
  Indexed asKeys(Value tensor) const { return {tensor, key.loops}; }
  Indexed asValues(Value tensor) const { return {tensor, value.loops}; }
  Indexed asRows(Value tensor) const { return {tensor, attention.rowLoops}; }
  Indexed asResult(Value tensor) const {
    return {tensor, attention.resultLoops};
  }
  SmallVector<int64_t> getShape(const Loops &loops) const;

  Value index(int64_t number) {
    return buildIndex(builder, builder.getLoc(), number);
  }
  template <typename OpT>
  Value apply(Value lhs, Value rhs) {
    return OpT::create(builder, lhs, rhs);
  }
  Value buildExpOfDifference(Value lhs, Value rhs) {
    return math::ExpOp::create(builder, apply<arith::SubFOp>(lhs, rhs));
  }

  Attention &attention;
  MeshOp mesh;
  AxisSpan axes;
  int64_t size;
  ManualBuilder builder;
  EinsumBuilder einsum;
  /// Of the scores and of all sums.
  FloatType type;
  /// The device's blocks. Other inputs are whole along the keys.
  Indexed query, key, value;
  ScoreCode::Inputs inputs;
  Value device, queryOffset;
};
} // namespace

SmallVector<int64_t> Ring::getShape(const Loops &loops) const {
  return llvm::map_to_vector(loops, [&](unsigned loop) {
    return (query.has(loop) ? query
            : key.has(loop) ? key
                            : value)
        .getExtent(loop);
  });
}

Indexed Ring::enter(const Indexed &tensor, unsigned loop) {
  if (!tensor.has(loop))
    return tensor;
  return {builder.addInput(tensor.tensor, axes, tensor.getDim(loop)),
          tensor.loops};
}

/// The device starts with the block of the one `firstOwner` places after it.
Ring::Tensors Ring::goRound(int64_t firstOwner, int64_t shift, ValueRange start,
                            StepFn step) {
  auto getKeyOffset = [&](Value trip) {
    Value back = apply<arith::MulIOp>(trip, index(size - shift));
    Value first = apply<arith::AddIOp>(device, index(firstOwner));
    Value count = apply<arith::AddIOp>(first, back);
    Value owner = apply<arith::RemUIOp>(count, index(size));
    return apply<arith::MulIOp>(owner, index(key.getExtent(attention.keyLoop)));
  };
  auto send = [&](Value tensor) -> Value {
    return PermuteOp::create(builder, tensor, mesh, axes, axes, shift,
                             /*wrap=*/true);
  };
  Value first = index(0), last = index(size - 1), one = index(1);
  auto loop = scf::ForOp::create(
      builder, first, last, one, start,
      [&](OpBuilder &, Location, Value trip, ValueRange carried) {
        scf::YieldOp::create(builder, step(getKeyOffset(trip), carried, send));
      });
  return step(getKeyOffset(last), loop.getResults(),
              [](Value tensor) { return tensor; });
}

Indexed Ring::buildScores(Value queries, Value keys) {
  return einsum.contract(asQueries(queries), asKeys(keys),
                         attention.getScoreLoops(), type);
}

/// Updates a block of scores, or of their gradients. Of `operands` and then
/// `target`, the one at `scoresIndex` holds the scores as they were made.
Indexed Ring::updateByScores(const Indexed &target,
                             SmallVector<Indexed> operands,
                             unsigned scoresIndex, Value keyOffset,
                             ScoreFn body) {
  size_t numOwn = operands.size();
  for (Indexed input : inputs.values()) {
    if (input.has(attention.keyLoop))
      input.tensor = buildSliceAlong(builder, builder.getLoc(), input.tensor,
                                     input.getDim(attention.keyLoop), keyOffset,
                                     key.getExtent(attention.keyLoop));
    operands.push_back(input);
  }
  auto buildPosition = [&](unsigned loop) -> Value {
    Value position = linalg::IndexOp::create(builder, target.getDim(loop));
    if (loop == attention.queryLoop)
      return apply<arith::AddIOp>(position, queryOffset);
    if (loop == attention.keyLoop)
      return apply<arith::AddIOp>(position, keyOffset);
    return position;
  };
  return einsum.update(target, operands, [&](ValueRange elements) {
    SmallVector<Value> own(elements.take_front(numOwn));
    own.push_back(elements.back());
    IRMapping mapping;
    mapping.map(inputs.keys(), elements.drop_front(numOwn));
    mapping.map(attention.score,
                einsum.convert(own[scoresIndex], attention.score.getType()));
    auto evaluate = [&](Value root) {
      return einsum.convert(
          attention.code.emit(builder, root, mapping, buildPosition), type);
    };
    return body(evaluate, own);
  });
}

/// Gives the result, each row's maximum and sum, and the last keys and values.
Ring::Tensors Ring::buildForward(ValueRange qkv) {
  enum Carried : uint8_t { Keys, Values, Maxima, Sums, Output };
  auto step = [&](Value keyOffset, ValueRange old,
                  function_ref<Value(Value)> pass) -> Tensors {
    Value nextKeys = pass(old[Keys]), nextValues = pass(old[Values]);
    Indexed scores = updateByScores(
        buildScores(qkv[0], old[Keys]), {}, 0, keyOffset,
        [&](auto evaluate, ValueRange) { return evaluate(attention.logit); });
    Indexed maxima =
        einsum.update(asRows(old[Maxima]), scores, [&](ValueRange in) {
          return apply<arith::MaximumFOp>(in[1], in[0]);
        });
    scores = einsum.update(scores, maxima, [&](ValueRange in) {
      return buildExpOfDifference(in[1], in[0]);
    });
    Indexed decay = einsum.map(
        {asRows(old[Maxima]), maxima}, attention.rowLoops, type,
        [&](ValueRange in) { return buildExpOfDifference(in[0], in[1]); });
    auto rescale = [&](const Indexed &sums) {
      return einsum.update(sums, decay, [&](ValueRange in) {
        return apply<arith::MulFOp>(in[1], in[0]);
      });
    };
    Indexed sums =
        einsum.update(rescale(asRows(old[Sums])), scores, [&](ValueRange in) {
          return apply<arith::AddFOp>(in[1], in[0]);
        });
    Indexed output = einsum.addProducts(rescale(asResult(old[Output])), scores,
                                        asValues(old[Values]));
    return {nextKeys, nextValues, maxima.tensor, sums.tensor, output.tensor};
  };

  SmallVector<int64_t> rows = getShape(attention.rowLoops);
  Tensors start = {qkv[1], qkv[2], einsum.fill(rows, getLowestLogit(type)),
                   einsum.fillWithZeros(rows, type),
                   einsum.fillWithZeros(getShape(attention.resultLoops), type)};
  Tensors end = goRound(/*firstOwner=*/0, /*shift=*/1, start, step);
  end[Sums] = attention.buildDivisors(builder, asRows(end[Sums])).tensor;
  end[Output] = einsum
                    .update(asResult(end[Output]), asRows(end[Sums]),
                            [&](ValueRange in) {
                              return apply<arith::DivFOp>(in[1], in[0]);
                            })
                    .tensor;
  return {end[Output], end[Maxima], end[Sums], end[Keys], end[Values]};
}

Ring::Tensors Ring::buildBackward(ValueRange saved, Value cotangent) {
  Value slope = attention.code.differentiate(attention.logit, attention.score);
  Indexed maxima = asRows(saved[1]), sums = asRows(saved[2]);
  Indexed dOutput = asResult(cotangent);
  // The mean of the weights' gradients under the weights, found without them.
  Indexed means =
      einsum.contract(dOutput, asResult(saved[0]), attention.rowLoops, type);
  auto buildWeight = [&](function_ref<Value(Value)> evaluate, ValueRange in) {
    return apply<arith::DivFOp>(
        buildExpOfDifference(evaluate(attention.logit), in[0]), in[1]);
  };

  enum Carried : uint8_t { Keys, Values, DQueries, DKeys, DValues };
  auto step = [&](Value keyOffset, ValueRange old,
                  function_ref<Value(Value)> pass) -> Tensors {
    Value nextKeys = pass(old[Keys]), nextValues = pass(old[Values]);
    Indexed scores = buildScores(query.tensor, old[Keys]);
    Indexed dScores = updateByScores(
        einsum.contract(dOutput, asValues(old[Values]), scores.loops, type),
        {maxima, sums, means, scores}, 3, keyOffset,
        [&](auto evaluate, ValueRange in) {
          Value weight = buildWeight(evaluate, in);
          Value dLogit =
              apply<arith::MulFOp>(weight, apply<arith::SubFOp>(in[4], in[2]));
          return apply<arith::MulFOp>(dLogit, evaluate(slope));
        });
    Indexed weights =
        updateByScores(scores, {maxima, sums}, 2, keyOffset, buildWeight);
    Value dValues = pass(
        einsum.addProducts(asValues(old[DValues]), weights, dOutput).tensor);
    Value dKeys =
        pass(einsum.addProducts(asKeys(old[DKeys]), dScores, query).tensor);
    Indexed dQueries = einsum.addProducts(asQueries(old[DQueries]), dScores,
                                          asKeys(old[Keys]));
    return {nextKeys, nextValues, dQueries.tensor, dKeys, dValues};
  };

  std::array<Indexed, 3> primals = {query, key, value};
  Tensors start = {saved[3], saved[4]}, gradients;
  for (const Indexed &primal : primals)
    start.push_back(einsum.fillWithZeros(primal.getShape(), type));
  Tensors end = goRound(/*firstOwner=*/1, /*shift=*/-1, start, step);
  for (auto [primal, sum] :
       llvm::zip_equal(primals, llvm::drop_begin(end, DQueries)))
    gradients.push_back(einsum.convert(sum, primal.getElementType()));
  return gradients;
}

Indexed Ring::build(OpBuilder &outer, Type resultType) {
  query = enter(attention.query, attention.queryLoop);
  key = enter(attention.key, attention.keyLoop);
  value = enter(attention.value, attention.keyLoop);
  for (const auto &[argument, input] : attention.code.inputs)
    inputs[argument] = enter(input, attention.queryLoop);
  device = AxisIndexOp::create(builder, mesh, axes);
  queryOffset =
      apply<arith::MulIOp>(device, index(query.getExtent(attention.queryLoop)));

  Indexed result =
      asResult(buildCustomGradient(
                   builder, {query.tensor, key.tensor, value.tensor},
                   [&](ValueRange qkv) { return buildForward(qkv); },
                   [&](ValueRange saved, ValueRange cotangents) {
                     return buildBackward(saved, cotangents[0]);
                   })
                   .front());
  builder.addResult(einsum.convert(result.tensor, resultType), axes,
                    result.getDim(attention.queryLoop));
  return asResult(builder.finish(outer).getResult(0));
}

Indexed mw::buildRingAttention(ImplicitLocOpBuilder &builder,
                               Attention &attention, MeshOp mesh, AxisSpan axes,
                               Type resultType) {
  return Ring(builder.getLoc(), attention, mesh, axes)
      .build(builder, resultType);
}
