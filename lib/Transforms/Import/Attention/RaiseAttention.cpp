//===- RaiseAttention.cpp - From ordinary ops to mw.attention -------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Import/Attention/Attention.h"
#include "Transforms/Import/Prepare/Prepare.h"
#include "meshwright/Dialect/ManualOps.h"
#include "meshwright/Transforms/Import.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::mw {
#define GEN_PASS_DEF_RAISEATTENTION
#include "meshwright/Transforms/Import/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {
class Raiser {
public:
  explicit Raiser(Attention &attention)
      : attention(attention), code(attention.code), space(attention.space),
        builder(attention.result.tensor.getLoc(),
                attention.result.tensor.getDefiningOp()),
        einsum(builder) {}

  void run();

private:
  void numberLoops();
  void findInputs();
  AffineMap getMap(const Loops &loops);
  Indexed materialize(const View &view) {
    return space.materialize(builder, builder.getLoc(), view);
  }
  void buildRegion(Region &region, ArrayRef<Type> cotangents,
                   function_ref<SmallVector<Value>(IRMapping &)> buildResults);
  AttentionOp buildForward();
  void buildBackward(AttentionOp forward);
  void replace(const View &old, const Indexed &result);

  Attention &attention;
  ScoreCode &code;
  LoopSpace &space;
  ImplicitLocOpBuilder builder;
  EinsumBuilder einsum;
  /// The loop of the space that each of the op's is, if any.
  SmallVector<std::optional<unsigned>> loops;
  /// The arguments of the code that the op reads from tensors.
  SmallVector<Value> inputs;
};
} // namespace

void Raiser::numberLoops() {
  loops = {attention.queryLoop, attention.keyLoop, attention.headLoop,
           attention.groupLoop};
  for (unsigned loop :
       llvm::concat<unsigned>(attention.rowLoops, attention.query.loops,
                              attention.key.loops, attention.value.loops))
    if (!llvm::is_contained(loops, loop))
      loops.push_back(loop);
}

void Raiser::findInputs() {
  SetVector<Value> sources = code.getSources(attention.logit);
  sources.insert_range(
      code.getSources(attention.weight, attention.probability));
  if (auto &backward = attention.backward; backward && backward->scoreCotangent)
    sources.insert_range(
        code.getSources(backward->scoreCotangent, backward->logitCotangent));
  inputs = llvm::filter_to_vector(
      code.inputs.keys(), [&](Value input) { return sources.contains(input); });
}

AffineMap Raiser::getMap(const Loops &own) {
  auto targets = llvm::map_to_vector(own, [&](unsigned loop) -> unsigned {
    return llvm::find(loops, loop) - loops.begin();
  });
  return AffineMap::getMultiDimMapWithTargets(loops.size(), targets,
                                              builder.getContext());
}

void Raiser::buildRegion(
    Region &region, ArrayRef<Type> cotangents,
    function_ref<SmallVector<Value>(IRMapping &)> buildResults) {
  OpBuilder::InsertionGuard guard(builder);
  Block *block = builder.createBlock(&region);
  auto add = [&](Type type) {
    return block->addArgument(type, builder.getLoc());
  };
  llvm::for_each(cotangents, add);
  IRMapping mapping;
  mapping.map(attention.score, add(attention.score.getType()));
  for (Value input : inputs)
    mapping.map(input, add(input.getType()));
  unsigned numElements = block->getNumArguments();
  for (std::optional<unsigned> loop : loops) {
    Value position = add(builder.getIndexType());
    if (loop)
      mapping.map(code.getPosition(*loop, builder.getLoc()), position);
  }
  AttentionYieldOp::create(builder, buildResults(mapping));
  while (block->getNumArguments() > numElements &&
         block->getArguments().back().use_empty())
    block->eraseArgument(block->getNumArguments() - 1);
}

AttentionOp Raiser::buildForward() {
  SmallVector<View> views = {attention.query, attention.key, attention.value};
  for (Value input : inputs)
    views.push_back(code.inputs.lookup(input));
  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  for (const View &view : views) {
    operands.push_back(materialize(view).tensor);
    maps.push_back(getMap(view.loops));
  }
  maps.append({getMap(attention.result.loops), getMap(attention.rowLoops)});

  Type element = getElementTypeOrSelf(attention.result.tensor);
  Type widest = std::ranges::max(
      {element, attention.score.getType(), attention.logit.getType()}, {},
      &Type::getIntOrFloatBitWidth);
  auto op = AttentionOp::create(
      builder,
      RankedTensorType::get(space.getShape(attention.result.loops), element),
      RankedTensorType::get(space.getShape(attention.rowLoops),
                            getAccumulatorType(widest)),
      operands, maps, findBand(attention));
  op.setNanIfBlind(!attention.zeroesEmptyRows);
  buildRegion(op.getScores(), {}, [&](IRMapping &mapping) {
    SmallVector<Value> results = {
        ScoreCode::emit(builder, attention.logit, mapping)};
    if (skipCasts(attention.weight) == attention.probability)
      return results;
    Value one = arith::ConstantOp::create(
        builder, builder.getOneAttr(attention.probability.getType()));
    mapping.map(attention.probability, one);
    results.push_back(ScoreCode::emit(builder, attention.weight, mapping));
    return results;
  });
  return op;
}

void Raiser::buildBackward(AttentionOp forward) {
  Attention::Backward &backward = *attention.backward;
  builder.setInsertionPoint(backward.first);
  builder.setLoc(backward.first->getLoc());
  Indexed cotangent =
      einsum.copy(materialize(backward.cotangent), attention.result.loops,
                  space.getShape(attention.result.loops));
  auto op = AttentionBackwardOp::create(builder, forward, cotangent.tensor,
                                        /*trained=*/{});
  Value given = backward.logitCotangent;
  Type type = (given ? given : attention.logit).getType();
  buildRegion(op.getGradient(), {type, type}, [&](IRMapping &mapping) {
    Value result = op.getGradient().getArgument(0);
    if (given) {
      mapping.map(given, result);
      result = ScoreCode::emit(builder, backward.scoreCotangent, mapping);
    }
    return SmallVector<Value>{result};
  });

  for (auto [gradient, result, primal] : llvm::zip_equal(
           backward.gradients, op.getGradients(),
           std::array{&attention.query, &attention.key, &attention.value})) {
    if (!gradient.tensor)
      continue;
    result.setType(
        getTensorType(result).clone(getElementTypeOrSelf(gradient.tensor)));
    replace(gradient, {result, primal->loops});
  }
}

void Raiser::replace(const View &old, const Indexed &result) {
  Value tensor = old.tensor;
  Indexed ordered = einsum.copy(result, old.loops, space.getShape(old.loops));
  tensor.replaceAllUsesWith(buildReshape(builder, builder.getLoc(),
                                         ordered.tensor,
                                         getTensorType(tensor).getShape()));
}

void Raiser::run() {
  groupHeads(builder, attention);
  numberLoops();
  findInputs();
  AttentionOp forward = buildForward();
  if (attention.backward) {
    ImplicitLocOpBuilder saved = builder;
    buildBackward(forward);
    builder = saved;
  }
  // Last, since the cotangent may be the result itself.
  replace(attention.result, {forward.getOutput(), attention.result.loops});
}

void mw::raiseAttention(FunctionOpInterface function,
                        const RaisingOptions &options) {
  SmallVector<linalg::LinalgOp> ops;
  walkTensorOps(function, [&](Operation *op) {
    if (isa<linalg::LinalgOp>(op) && !op->getParentOfType<ManualOp>())
      ops.push_back(cast<linalg::LinalgOp>(op));
  });
  bool hasRaised = false;
  for (linalg::LinalgOp op : ops) {
    if (op->use_empty())
      continue;
    if (std::unique_ptr<Attention> attention = matchAttention(op, options)) {
      Raiser(*attention).run();
      hasRaised = true;
    }
  }
  if (hasRaised)
    prepareBody(function.getFunctionBody());
}

namespace {
struct RaiseAttentionPass : mw::impl::RaiseAttentionBase<RaiseAttentionPass> {
  using Base::Base;

  void runOnOperation() override {
    for (FunctionOpInterface function : getFunctionsToShard(getOperation()))
      raiseAttention(function, {.minLength = minLength});
  }
};
} // namespace
