//===- SequenceParallel.cpp - Ulysses and ring attention ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Import/SequenceParallel/Heads.h"
#include "meshwright/Dialect/ManualOps.h"
#include "meshwright/Transforms/Import.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::mw {
#define GEN_PASS_DEF_SEQUENCEPARALLEL
#include "meshwright/Transforms/Import/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

static AxisList concatenate(AxisList major, AxisSpan minor) {
  llvm::append_range(major, minor);
  return major;
}

/// The start of `mw-pipeline`, after which attention has fewer spellings.
static OpPassManager getPreparation() {
  OpPassManager pm(ModuleOp::getOperationName());
  pm.addPass(createImport());
  pm.addPass(createLowerExperts());
  pm.addPass(createPrepare());
  return pm;
}

namespace {
struct SequenceAxes {
  MeshOp mesh;
  AxisList ring, ulysses;
  /// Those that split the heads outside attention too.
  AxisList heads;
};

/// Replaces one attention.
class Splitter {
public:
  Splitter(linalg::LinalgOp last, Attention &attention,
           const SequenceAxes &axes)
      : last(last), attention(attention), axes(axes),
        builder(last.getLoc(), last), einsum(builder),
        resultLoops(attention.resultLoops),
        heads(builder, attention,
              getGroupSize(axes.heads) * getGroupSize(axes.ulysses)) {}

  void run();

private:
  enum class Side : uint8_t { Outside, Inside, InsideWhole };

  void constrain(Indexed &tensor, unsigned sequence, Side side);
  void padSequence(unsigned loop, double logit);
  Indexed buildWhole(Type resultType);
  Indexed mapScores(SmallVector<Indexed> operands, Value from, Value to,
                    ElementFn buildFrom);

  linalg::LinalgOp last;
  Attention &attention;
  const SequenceAxes &axes;
  ImplicitLocOpBuilder builder;
  EinsumBuilder einsum;
  /// As they were before the heads were grouped.
  Loops resultLoops;
  HeadGrouping heads;
};

struct SequenceParallelPass
    : mw::impl::SequenceParallelBase<SequenceParallelPass> {
  using Base::Base;
  void runOnOperation() override;
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    getPreparation().getDependentDialects(registry);
  }
  FailureOr<SequenceAxes> findAxes(MeshOp functionMesh);
};
} // namespace

/// Leaves the batch open, for data parallelism. What passes for heads may be
/// the batch too, so they are open unless they are split here.
void Splitter::constrain(Indexed &tensor, unsigned sequence, Side side) {
  MeshOp mesh = axes.mesh;
  bool splitsHeads = !axes.heads.empty() || !axes.ulysses.empty();
  auto dims = llvm::map_to_vector(tensor.loops, [&](unsigned loop) {
    AxisList own;
    if (loop == sequence && side != Side::InsideWhole)
      own = side == Side::Outside ? concatenate(axes.ring, axes.ulysses)
                                  : axes.ring;
    else if (loop == heads.getHeadLoop())
      own = side == Side::Outside ? axes.heads
                                  : concatenate(axes.heads, axes.ulysses);
    bool isHead = loop == heads.getHeadLoop() || loop == heads.getGroupLoop();
    bool isOpen = loop != sequence && !(isHead && splitsHeads);
    return DimShardingAttr::get(builder.getContext(),
                                mesh.getAxisAttrs(mergeSubAxes(own)), isOpen,
                                /*priority=*/std::nullopt);
  });
  // Where keys are gathered, the ring's axes still split the queries.
  auto replicated = mesh.getAxisAttrs(
      side == Side::InsideWhole ? sortAxes(axes.ring) : AxisList());
  tensor.tensor = ShardingConstraintOp::create(
      builder, tensor.tensor,
      ShardingAttr::get(builder.getContext(), mesh.getSymbolRef(), dims,
                        replicated,
                        /*unreduced=*/{}, Combiner::Sum));
}

/// Fills a sequence up to equal blocks, with the given logit in the padding.
void Splitter::padSequence(unsigned loop, double logit) {
  Location loc = builder.getLoc();
  ScoreCode &code = attention.code;
  int64_t length = (attention.query.has(loop) ? attention.query : attention.key)
                       .getExtent(loop);
  int64_t devices = getGroupSize(axes.ring) * getGroupSize(axes.ulysses);
  int64_t padding = (devices - length % devices) % devices;
  if (padding == 0)
    return;
  SmallVector<Indexed *> tensors = {&attention.query, &attention.key,
                                    &attention.value};
  for (Indexed &input : code.inputs.values())
    tensors.push_back(&input);
  for (Indexed *tensor : tensors)
    if (tensor->has(loop))
      tensor->tensor = buildPadAlong(builder, loc, tensor->tensor,
                                     tensor->getDim(loop), 0, padding);

  // The code may look things up by position.
  code.replacePosition(builder, loop, [&]() -> Value {
    return arith::MinUIOp::create(builder, code.getPosition(loop, loc),
                                  buildIndex(builder, loc, length - 1));
  });
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(&code.getBlock());
  Value isReal = arith::CmpIOp::create(builder, arith::CmpIPredicate::ult,
                                       code.getPosition(loop, loc),
                                       buildIndex(builder, loc, length));
  Value filler = arith::ConstantOp::create(
      builder, builder.getFloatAttr(attention.logit.getType(), logit));
  attention.logit =
      arith::SelectOp::create(builder, isReal, attention.logit, filler);
}

/// Runs the score code from `from` to `to`. `buildFrom` makes the first of
/// those from the elements of `operands`.
Indexed Splitter::mapScores(SmallVector<Indexed> operands, Value from, Value to,
                            ElementFn buildFrom) {
  ScoreCode &code = attention.code;
  SmallVector<Value> arguments;
  for (Value source : code.getSources(to, from)) {
    if (code.inputs.contains(source)) {
      arguments.push_back(source);
      operands.push_back(code.inputs.lookup(source));
    }
  }
  const Indexed &scores = operands.front();
  return einsum.map(operands, scores.loops, to.getType(), [&](ValueRange in) {
    IRMapping mapping;
    mapping.map(arguments, in.take_back(arguments.size()));
    mapping.map(from, einsum.convert(buildFrom(in), from.getType()));
    return code.emit(builder, to, mapping, [&](unsigned loop) -> Value {
      return linalg::IndexOp::create(builder, scores.getDim(loop));
    });
  });
}

/// Attention over all keys at once.
Indexed Splitter::buildWhole(Type resultType) {
  auto first = [](ValueRange in) { return in[0]; };
  Type type = attention.logit.getType();
  Indexed scores =
      einsum.contract(attention.query, attention.key, attention.getScoreLoops(),
                      attention.score.getType());
  constrain(scores, attention.queryLoop, Side::Inside);
  Indexed logits = mapScores({scores}, attention.score, attention.logit, first);
  Value lowest =
      einsum.fill(logits.getShape().drop_back(), getLowestLogit(type));
  Indexed maxima =
      einsum.update({lowest, attention.rowLoops}, logits, [&](ValueRange in) {
        return arith::MaximumFOp::create(builder, in[1], in[0]);
      });
  maxima.tensor = StopGradientOp::create(builder, maxima.tensor);
  Indexed terms =
      einsum.map({logits, maxima}, logits.loops, type, [&](ValueRange in) {
        return math::ExpOp::create(
            builder, arith::SubFOp::create(builder, in[0], in[1]));
      });
  Indexed sums =
      einsum.reduce(Combiner::Sum, terms, attention.rowLoops, type, first);
  Indexed weights =
      mapScores({terms, attention.buildDivisors(builder, sums)},
                attention.probability, attention.weight, [&](ValueRange in) {
                  return arith::DivFOp::create(builder, in[0], in[1]);
                });
  return einsum.contract(weights, attention.value, attention.resultLoops,
                         resultType);
}

void Splitter::run() {
  Location loc = builder.getLoc();
  unsigned queryLoop = attention.queryLoop, keyLoop = attention.keyLoop;
  int64_t length = attention.query.getExtent(queryLoop);
  int64_t headDevices = getGroupSize(axes.heads) * getGroupSize(axes.ulysses);
  if (int64_t numHeads = attention.key.getExtent(heads.getHeadLoop());
      numHeads < headDevices)
    emitWarning(loc) << "this attention has " << numHeads << " heads for "
                     << headDevices << " devices, so some are idle";

  bool usesRing = !axes.ring.empty();
  if (usesRing) {
    if (std::optional<StringRef> obstacle = findRingObstacle(attention)) {
      emitWarning(loc)
          << "this attention gathers its keys and values instead of "
             "passing them round, since "
          << *obstacle;
      usesRing = false;
    }
  }
  // Only equal blocks outside pair up into those of the ring. Without one, the
  // partitioner masks the padding, which `mw-grad` could turn into NaN here.
  if (usesRing) {
    padSequence(queryLoop, 0);
    padSequence(keyLoop, -std::numeric_limits<double>::infinity());
  }

  constrain(attention.query, queryLoop, Side::Outside);
  constrain(attention.query, queryLoop, Side::Inside);
  for (Indexed *tensor : {&attention.key, &attention.value}) {
    constrain(*tensor, keyLoop, Side::Outside);
    constrain(*tensor, keyLoop, Side::Inside);
    if (!usesRing && !axes.ring.empty())
      constrain(*tensor, keyLoop, Side::InsideWhole);
  }
  RankedTensorType type = getTensorType(last->getResult(0));
  Indexed result = usesRing
                       ? buildRingAttention(builder, attention, axes.mesh,
                                            axes.ring, type.getElementType())
                       : buildWhole(type.getElementType());
  constrain(result, queryLoop, Side::Inside);
  constrain(result, queryLoop, Side::Outside);

  result.tensor =
      buildSliceAlong(builder, loc, result.tensor, result.getDim(queryLoop),
                      builder.getIndexAttr(0), length);
  result = heads.restore(result);
  result = einsum.copy(result, resultLoops,
                       llvm::map_to_vector(resultLoops, [&](unsigned loop) {
                         return result.getExtent(loop);
                       }));
  last->getResult(0).replaceAllUsesWith(
      buildReshape(builder, loc, result.tensor, type.getShape()));
}

FailureOr<SequenceAxes> SequenceParallelPass::findAxes(MeshOp functionMesh) {
  SequenceAxes axes{functionMesh, {}, {}, {}};
  if (!mesh.empty())
    axes.mesh = getOperation().lookupSymbol<MeshOp>(mesh);
  if (!axes.mesh)
    return emitError(getOperation().getLoc()) << "there is no mesh @" << mesh;
  auto fail = [&] {
    return emitError(axes.mesh.getLoc()) << "mesh " << axes.mesh.getSymbolRef();
  };

  const Mesh &grid = axes.mesh.getMesh();
  AxisList taken;
  for (auto [list, name] :
       {std::pair(&axes.ring, &ring), std::pair(&axes.ulysses, &ulysses),
        std::pair(&axes.heads, &heads)}) {
    std::optional<AxisList> found = grid.findAxes(name->getValue());
    if (!found && !name->empty() && name->hasValue())
      return fail() << " has no axis or group \"" << name->getValue() << "\"";
    for (const AxisRef &axis : found.value_or(AxisList())) {
      if (conflictsWithAny(axis, taken))
        return fail() << " cannot use " << grid.toString(axis)
                      << " for two of 'ring', 'ulysses' and 'heads'";
      taken.push_back(axis);
      if (axis.size > 1)
        list->push_back(axis);
    }
  }
  if (!grid.findAxes(ring.getValue()) && !grid.findAxes(ulysses.getValue()))
    return fail() << " has no axis or group \"" << ulysses << "\" or \"" << ring
                  << "\" along which to split the sequence";
  return axes;
}

void SequenceParallelPass::runOnOperation() {
  OpPassManager prepare = getPreparation();
  if (failed(runPipeline(prepare, getOperation())))
    return signalPassFailure();

  // Axes of one device ask for nothing.
  bool hasFunction = false, isWanted = false, isFound = false;
  auto split = [&](FunctionOpInterface function, MeshOp functionMesh) {
    hasFunction = true;
    FailureOr<SequenceAxes> axes = findAxes(functionMesh);
    if (failed(axes) || (axes->ring.empty() && axes->ulysses.empty()))
      return LogicalResult(axes);
    isWanted = true;
    SmallVector<linalg::LinalgOp> ops;
    walkTensorOps(function, [&](Operation *op) {
      if (isa<linalg::LinalgOp>(op) && !op->getParentOfType<ManualOp>())
        ops.push_back(cast<linalg::LinalgOp>(op));
    });
    for (linalg::LinalgOp op : ops) {
      if (std::unique_ptr<Attention> attention = matchAttention(op)) {
        Splitter(op, *attention, *axes).run();
        isFound = true;
      }
    }
    return success();
  };
  if (failed(forEachFunctionToShard(getOperation(), split)) ||
      (isFound && failed(runPipeline(prepare, getOperation()))))
    return signalPassFailure();
  if (isFound || (hasFunction && !isWanted))
    return;
  emitError(getOperation().getLoc(),
            "found no attention to split: a contraction, a softmax and another "
            "contraction, with no annotations between them, in a program that "
            "is not yet partitioned or differentiated");
  signalPassFailure();
}
