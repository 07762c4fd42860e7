//===- TimeLoop.cpp - The loop over a split's pieces ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/TrainingStep.h"
#include "Builders/Tensors.h"
#include "Dialect/StepSettings.h"
#include "Transforms/Common/Accumulation.h"
#include "Transforms/Common/Recompute.h"
#include "Transforms/Common/Rewrites.h"
#include "Transforms/Step/TimeSplit.h"
#include "meshwright/Dialect/AttentionOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;
using Site = TimeSplit::Site;

namespace {

class LoopBuilder {
public:
  LoopBuilder(TimeSplit &split, bool takesWeights);

  std::variant<scf::ForOp, Obstacle> run();

private:
  void findOps();
  void cloneOps();
  OpOperand &getCopy(OpOperand *use) const;
  void connectOperands(const Site &site);
  void addOutput(Value original);
  void makeIndicesWhole(const Site &site, linalg::LinalgOp copy);
  LogicalResult localize(const Site &site);
  void replaceOutputs();

  RankedTensorType getPieceType(Value whole, Cut cut) const;
  /// With the dimension as three: the pieces' own, their number and the stride.
  RankedTensorType getPartedType(Value whole, Cut cut) const;
  Value buildPiece(OpBuilder &builder, Value whole, Cut cut);
  Value buildInsertion(OpBuilder &builder, Value piece, Value parted, Cut cut);

  TimeSplit &split;
  Block &block;
  Location loc;
  DenseSet<Value> weights;
  /// In program order.
  SmallVector<Operation *> ops;
  scf::ForOp loop;
  IRMapping copies;
  /// The values that are needed after the loop, and what it carries them from.
  SmallVector<Value> outputs, inits;
  /// The start values of sums, which count only once.
  DenseMap<Value, Value> startValues;
  DenseMap<std::tuple<Value, unsigned, int64_t>, Value> slices;
  /// Ops are split by their own `localize`, as if time were this mesh.
  OwningOpRef<MeshOp> time;
};

} // namespace

LoopBuilder::LoopBuilder(TimeSplit &split, bool takesWeights)
    : split(split), block(split.block), loc(split.function.getLoc()) {
  if (takesWeights)
    weights = findWeights(split.function);
  OpBuilder builder(loc.getContext());
  time = MeshOp::create(
      builder, loc, "mw.time",
      MeshAttr::get(loc.getContext(), *Mesh::create({{"time", split.count}})));
}

//===----------------------------------------------------------------------===//
// Pieces of whole tensors
//===----------------------------------------------------------------------===//

RankedTensorType LoopBuilder::getPieceType(Value whole, Cut cut) const {
  SmallVector<int64_t> shape(getTensorType(whole).getShape());
  shape[cut.dim] /= split.count;
  return getTensorType(whole).clone(shape);
}

RankedTensorType LoopBuilder::getPartedType(Value whole, Cut cut) const {
  SmallVector<int64_t> shape(getTensorType(whole).getShape());
  shape[cut.dim] /= split.count * cut.stride;
  shape.insert(shape.begin() + cut.dim + 1, {split.count, cut.stride});
  return getTensorType(whole).clone(shape);
}

static SmallVector<ReassociationIndices> getGroups(int64_t rank, Cut cut) {
  SmallVector<ReassociationIndices> groups;
  int64_t next = 0;
  for (int64_t dim : llvm::seq(rank)) {
    int64_t begin = std::exchange(next, next + (dim == cut.dim ? 3 : 1));
    groups.push_back(llvm::to_vector<2>(llvm::seq(begin, next)));
  }
  return groups;
}

Value LoopBuilder::buildPiece(OpBuilder &builder, Value whole, Cut cut) {
  Location at = whole.getLoc();
  auto groups = getGroups(getTensorType(whole).getRank(), cut);
  OpBuilder early =
      loop.isDefinedOutsideOfLoop(whole) ? OpBuilder(loop) : builder;
  Value parted = tensor::ExpandShapeOp::create(
      early, at, getPartedType(whole, cut), whole, groups);
  Value slice = buildSliceAlong(builder, at, parted, cut.dim + 1,
                                loop.getInductionVar(), 1);
  return tensor::CollapseShapeOp::create(builder, at, slice, groups);
}

Value LoopBuilder::buildInsertion(OpBuilder &builder, Value piece, Value parted,
                                  Cut cut) {
  SmallVector<int64_t> shape(getTensorType(parted).getShape());
  shape[cut.dim + 1] = 1;
  Value slice = tensor::ExpandShapeOp::create(
      builder, piece.getLoc(), getTensorType(parted).clone(shape), piece,
      getGroups(getTensorType(piece).getRank(), cut));
  SmallVector<OpFoldResult> offsets(shape.size(), builder.getIndexAttr(0));
  SmallVector<OpFoldResult> strides(shape.size(), builder.getIndexAttr(1));
  offsets[cut.dim + 1] = loop.getInductionVar();
  return tensor::InsertSliceOp::create(
      builder, piece.getLoc(), slice, parted, offsets,
      getAsIndexOpFoldResult(builder.getContext(), shape), strides);
}

//===----------------------------------------------------------------------===//
// The body
//===----------------------------------------------------------------------===//

/// Those of the split, and those whose results are better made in each trip.
void LoopBuilder::findOps() {
  DenseSet<Operation *> wanted = split.inside;
  for (Operation &op : llvm::reverse(block)) {
    if (!wanted.contains(&op))
      continue;
    ops.push_back(&op);
    forEachRead(&op, [&](OpOperand &use) {
      if (weights.contains(use.get()) || isBlank(use.get()))
        wanted.insert(use.get().getDefiningOp());
    });
  }
  std::ranges::reverse(ops);
}

void LoopBuilder::cloneOps() {
  OpBuilder builder(ops.back()->getNextNode());
  loop = scf::ForOp::create(builder, loc, buildIndex(builder, loc, 0),
                            buildIndex(builder, loc, split.count),
                            buildIndex(builder, loc, 1));
  builder.setInsertionPoint(loop.getBody()->getTerminator());
  for (Operation *op : ops) {
    forEachRead(op, [&](OpOperand &use) {
      Value value = use.get();
      if (isa<BlockArgument>(value) && isa<TensorType>(value.getType()) &&
          weights.contains(value) && !copies.contains(value))
        copies.map(value, BarrierOp::create(builder, value.getLoc(),
                                            value.getType(), value)
                              .getResult(0));
    });
    builder.clone(*op, copies);
  }
}

OpOperand &LoopBuilder::getCopy(OpOperand *use) const {
  return copies.lookup(use->getOwner())->getOpOperand(use->getOperandNumber());
}

/// Gives the copy of `site` what it needs of each operand that the loop does
/// not make in that form.
void LoopBuilder::connectOperands(const Site &site) {
  for (const OperandRule &operand : site.rule.operands) {
    Value original = operand.use->get();
    OpOperand &use = getCopy(operand.use);
    OpBuilder builder(site.isTransfer ? use.getOwner()
                                      : copies.lookup(site.op));
    if (operand.role == OperandRole::Accumulator &&
        site.op->getBlock() == &block &&
        split.terms.contains(site.op->getResult(0))) {
      // Inits come in the order of their results.
      size_t later =
          llvm::count_if(site.rule.operands, [&](const OperandRule &other) {
            return other.role == OperandRole::Accumulator && &other > &operand;
          });
      startValues[site.op->getResults().drop_back(later).back()] = original;
      use.set(buildNeutralLike(builder, site.op->getLoc(), original.getType(),
                               getElementTypeOrSelf(original),
                               operand.combiner));
      continue;
    }

    std::optional<Cut> needed = TimeSplit::getCut(site, operand.dims);
    if (auto piece = split.pieces.find(original); piece != split.pieces.end()) {
      if (piece->second == needed)
        continue;
      use.set(original);
    }
    if (!needed)
      continue;
    Value whole = use.get();
    Value &slice = slices[{whole, needed->dim, needed->stride}];
    Value piece = slice ? slice : buildPiece(builder, whole, *needed);
    // Only what lies in the body itself is sure to precede later uses.
    if (piece.getParentBlock() == loop.getBody() && !site.isTransfer)
      slice = piece;
    use.set(piece);
  }
}

void LoopBuilder::addOutput(Value original) {
  Value made = copies.lookup(original);
  Location at = original.getLoc();
  Type type = original.getType(), element = getElementTypeOrSelf(type);
  OpBuilder outside(loop), builder(loop);
  builder.setInsertionPointAfterValue(made);
  auto carry = [&](Value start) {
    inits.push_back(start);
    return loop.getBody()->addArgument(start.getType(), at);
  };

  Value next = made;
  if (auto piece = split.pieces.find(original); piece != split.pieces.end()) {
    Value parted = carry(tensor::EmptyOp::create(
        outside, at, getPartedType(original, piece->second), ValueRange()));
    next = buildInsertion(builder, made, parted, piece->second);
  } else if (auto term = split.terms.find(original);
             term != split.terms.end()) {
    if (term->second == Combiner::Sum)
      element = StepSettings::get(split.function).getSumType(element);
    else if (element.isFloat())
      loop->removeDiscardableAttr(accumulatesAttrName);
    Value total =
        carry(buildNeutralLike(outside, at, type, element, term->second));
    next = buildAccumulation(builder, at, total, made, term->second);
  } else {
    // All trips make the same.
    if (element.isFloat())
      loop->removeDiscardableAttr(accumulatesAttrName);
    carry(buildNeutralLike(outside, at, type, element));
  }
  outputs.push_back(original);
  Operation *yield = loop.getBody()->getTerminator();
  yield->insertOperands(yield->getNumOperands(), next);
}

/// A body that reads its position must go on seeing that in the whole tensor.
void LoopBuilder::makeIndicesWhole(const Site &site, linalg::LinalgOp copy) {
  auto [factor, stride] = *site.cut;
  DenseSet<OpOperand *> intoPieces;
  for (const OperandRule &operand : site.rule.operands)
    if (isa<tensor::ExtractOp>(operand.use->getOwner()))
      if (std::optional<Cut> cut = TimeSplit::getCut(site, operand.dims))
        intoPieces.insert(
            &cast<tensor::ExtractOp>(getCopy(operand.use).getOwner())
                 .getIndicesMutable()[cut->dim]);

  SmallVector<OpOperand *> uses;
  copy->walk([&, factor = factor](linalg::IndexOp index) {
    if (index.getDim() == factor &&
        index->getParentOfType<linalg::LinalgOp>() == copy)
      for (OpOperand &use : index->getUses())
        if (!intoPieces.contains(&use))
          uses.push_back(&use);
  });
  if (uses.empty())
    return;
  Location at = copy.getLoc();
  auto builder = OpBuilder::atBlockBegin(copy.getBlock());
  Value index = linalg::IndexOp::create(builder, at, factor);
  Value step = buildIndex(builder, at, stride);
  Value run = builder.createOrFold<arith::DivUIOp>(at, index, step);
  run = arith::MulIOp::create(builder, at, run,
                              buildIndex(builder, at, split.count));
  run = arith::AddIOp::create(builder, at, run, loop.getInductionVar());
  Value whole = builder.createOrFold<arith::AddIOp>(
      at, builder.createOrFold<arith::MulIOp>(at, run, step),
      builder.createOrFold<arith::RemUIOp>(at, index, step));
  for (OpOperand *use : uses)
    use->set(whole);
}

/// Whether the attention `op` sees where along the split loop of `site` it is.
static bool readsPosition(Operation *op, const Site &site) {
  unsigned loop = site.cut->dim;
  if (loop == QueryLoop || loop == KeyLoop)
    return true;
  Region &scores = op->getRegion(0);
  size_t argument =
      1 + cast<AttentionOpInterface>(op).getInputs().size() + loop;
  return !scores.empty() && argument < scores.getNumArguments() &&
         !scores.getArgument(argument).use_empty();
}

/// Fails if the op needs to know which piece it works on.
LogicalResult LoopBuilder::localize(const Site &site) {
  Operation *copy = copies.lookup(site.op);
  ShardingRule rule = site.rule;
  for (OperandRule &operand : rule.operands)
    operand.use = &getCopy(operand.use);
  FactorAxes axes(rule.factors.size());
  axes[site.cut->dim] = {time->getMesh().getAxis(0)};
  OpPartition partition(site.op, *time, std::move(rule), std::move(axes));

  // It has its shapes by now, and records only splits over devices.
  if (auto attention = dyn_cast<AttentionOpInterface>(copy)) {
    if (DenseI64ArrayAttr whole = attention.getExtentsAttr()) {
      SmallVector<int64_t> extents(whole.asArrayRef());
      if (extents[site.cut->dim] % split.count != 0)
        return failure();
      extents[site.cut->dim] /= split.count;
      attention.setExtentsAttr(
          DenseI64ArrayAttr::get(copy->getContext(), extents));
    }
    return success(!readsPosition(copy, site));
  }

  auto structured = dyn_cast<linalg::LinalgOp>(copy);
  if (structured) {
    makeIndicesWhole(site, structured);
    for (auto [init, result] :
         llvm::zip_equal(structured.getDpsInits(), copy->getResults()))
      if (isScratch(init))
        init.setType(result.getType());
  }
  IRRewriter rewriter(copy);
  detachAnnotations(rewriter, copy);
  Operation *before = copy->getPrevNode(), *after = copy->getNextNode();
  cast<ShardingRuleOpInterface>(copy).localize(rewriter, partition);

  auto isTime = [&](FlatSymbolRefAttr name) {
    return WalkResult(success(name != time->getSymbolRef()));
  };
  for (Operation *op = after->getPrevNode(); op != before;) {
    Operation *made = std::exchange(op, op->getPrevNode());
    if (!made->getAttrDictionary().walk(isTime).wasInterrupted())
      continue;
    if (!structured || !isa<AxisIndexOp>(made))
      return failure();
    rewriter.setInsertionPoint(made);
    rewriter.replaceOp(made, buildIndex(rewriter, made->getLoc(), 0));
  }
  return success();
}

void LoopBuilder::replaceOutputs() {
  loop = addInits(loop, inits);
  OpBuilder builder(loop->getNextNode());
  IRMapping wholes;
  for (auto [original, result] : llvm::zip_equal(outputs, loop.getResults())) {
    Value whole = result;
    Location at = original.getLoc();
    if (auto piece = split.pieces.find(original); piece != split.pieces.end())
      whole = tensor::CollapseShapeOp::create(
          builder, at, result,
          getGroups(getTensorType(original).getRank(), piece->second));
    if (Value start = startValues.lookup(original))
      whole =
          buildAccumulation(builder, at, whole, wholes.lookupOrDefault(start),
                            split.terms.at(original));
    wholes.map(original, buildElementCast(builder, at, whole,
                                          getElementTypeOrSelf(original)));
  }
  for (Value original : outputs)
    original.replaceAllUsesWith(wholes.lookup(original));
}

std::variant<scf::ForOp, Obstacle> LoopBuilder::run() {
  findOps();
  Operation *end = ops.back()->getNextNode();
  cloneOps();
  loop->setAttr(accumulatesAttrName, UnitAttr::get(loc.getContext()));
  auto isCopied = [&](const Site &site) { return copies.contains(site.op); };
  for (const Site &site : llvm::make_filter_range(split.sites, isCopied))
    connectOperands(site);
  for (auto [whole, cut] : split.pieces)
    copies.lookup(whole).setType(getPieceType(whole, cut));

  DenseSet<Value> starts(llvm::from_range,
                         llvm::make_second_range(startValues));
  auto isOutside = [&](Operation *user) {
    return !split.inside.contains(block.findAncestorOpInBlock(*user));
  };
  for (Operation *op : ops)
    for (Value result : op->getResults())
      if (split.inside.contains(op) && split.isLearned(result) &&
          (starts.contains(result) ||
           llvm::any_of(result.getUsers(), isOutside)))
        addOutput(result);

  for (const Site &site : split.sites) {
    if (!site.cut || site.isTransfer || succeeded(localize(site)))
      continue;
    while (end->getPrevNode() != ops.back())
      end->getPrevNode()->erase();
    return Obstacle{site.op, "needs to know the positions of its elements"};
  }

  replaceOutputs();
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty())
      op->erase();
  sortOps(block);
  eraseDeadOps(split.function.getFunctionBody());
  return loop;
}

std::variant<scf::ForOp, Obstacle> mw::buildTimeLoop(TimeSplit &split,
                                                     bool takesWeights) {
  return LoopBuilder(split, takesWeights).run();
}
