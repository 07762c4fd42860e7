//===- PipelineOps.cpp - Stages and their transfers -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/PipelineOps.h"
#include "Dialect/StageSettings.h"
#include "Dialect/StepSettings.h"
#include "meshwright/Dialect/Annotations.h"

using namespace mlir;
using namespace mlir::mw;

static ParseResult parseSameTypes(OpAsmParser &, ArrayRef<Type> given,
                                  SmallVectorImpl<Type> &same) {
  llvm::append_range(same, given);
  return success();
}

static void printSameTypes(OpAsmPrinter &, Operation *, TypeRange, TypeRange) {}

#include "meshwright/Dialect/PipelineEnums.cpp.inc"
#define GET_OP_CLASSES
#include "meshwright/Dialect/PipelineOps.cpp.inc"

DispatchOp mw::getDispatch(FunctionOpInterface function) {
  if (function.isExternal())
    return nullptr;
  auto found = function.front().getOps<DispatchOp>();
  return found.empty() ? nullptr : *found.begin();
}

static ArrayRef<int64_t> getRanks(Attribute attr) {
  auto ranks = dyn_cast_or_null<DenseI64ArrayAttr>(attr);
  return ranks ? ranks.asArrayRef() : ArrayRef<int64_t>();
}

ArrayRef<int64_t> mw::getArgumentRanks(FunctionOpInterface function,
                                       unsigned index) {
  return getRanks(function.getArgAttr(index, ranksAttrName));
}

ArrayRef<int64_t> mw::getResultRanks(FunctionOpInterface function,
                                     unsigned index) {
  return getRanks(function.getResultAttr(index, ranksAttrName));
}

std::optional<int64_t> mw::getRank(FunctionOpInterface function) {
  auto rank = function->getAttrOfType<IntegerAttr>(rankAttrName);
  return rank ? std::optional(rank.getInt()) : std::nullopt;
}

/// The settings of the pipeline, if `op` is in a function on its mesh.
static FailureOr<StageSettings> verifyInPipeline(Operation *op) {
  std::optional<StageSettings> settings = StageSettings::get(op);
  auto function = op->getParentOfType<FunctionOpInterface>();
  MeshOp mesh = function ? getPartitionMesh(function) : nullptr;
  std::optional<AxisRef> axis = mesh ? findStageAxis(mesh) : std::nullopt;
  if (!settings || !axis || axis->size != settings->numRanks)
    return op->emitOpError("must be in a partitioned function, whose mesh has "
                           "the axis and the ranks of the module's '")
           << stagesAttrName << "'";
  return *settings;
}

/// Bufferization reaches a caller and its callee at different times.
static bool areAlike(TypeRange lhs, TypeRange rhs) {
  return llvm::equal(lhs, rhs, [](Type a, Type b) {
    auto first = dyn_cast<ShapedType>(a), second = dyn_cast<ShapedType>(b);
    if (!first || !second || !first.hasRank() || !second.hasRank())
      return a == b;
    return first.getShape() == second.getShape() &&
           first.getElementType() == second.getElementType();
  });
}

static FunctionOpInterface lookupFunction(Operation *user, Attribute name) {
  return SymbolTable::lookupNearestSymbolFrom<FunctionOpInterface>(
      user, cast<FlatSymbolRefAttr>(name));
}

/// The callee `name` of `user`, which must be code of `rank`.
static FailureOr<FunctionOpInterface>
verifyCallee(Operation *user, Attribute name, int64_t rank,
             SymbolTableCollection &symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(
      user, cast<FlatSymbolRefAttr>(name));
  if (!callee || callee.isExternal() || getRank(callee) != rank ||
      !getPartitionMesh(callee) || getDispatch(callee) ||
      (isa<PassOp>(user) && !callee.front().getOps<PipelineOp>().empty()))
    return user->emitOpError("needs ")
           << name << " to be a partitioned function of rank " << rank
           << ", which runs no other pipeline";
  return callee;
}

//===----------------------------------------------------------------------===//
// DispatchOp
//===----------------------------------------------------------------------===//

FunctionOpInterface DispatchOp::getCallee(int64_t rank) {
  return lookupFunction(*this, getCallees()[rank]);
}

LogicalResult DispatchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FailureOr<StageSettings> settings = verifyInPipeline(*this);
  if (failed(settings))
    return failure();
  auto function = dyn_cast<FunctionOpInterface>((*this)->getParentOp());
  if (!function || !areAlike(getOperandTypes(), function.getArgumentTypes()) ||
      !areAlike(getResultTypes(), function.getResultTypes()))
    return emitOpError("must take its function's arguments, and make its "
                       "results");
  if (std::ssize(getCallees()) != settings->numRanks)
    return emitOpError("must name a function for each of ")
           << settings->numRanks << " ranks";

  std::vector<SmallVector<Type>> taken(settings->numRanks), made(taken);
  for (auto [types, getHolders, lists] :
       {std::tuple(function.getArgumentTypes(), &getArgumentRanks, &taken),
        std::tuple(function.getResultTypes(), &getResultRanks, &made)}) {
    for (auto [index, type] : llvm::enumerate(types)) {
      ArrayRef<int64_t> ranks = getHolders(function, index);
      if (ranks.empty())
        return emitOpError("needs '")
               << ranksAttrName
               << "' on all its function's arguments and results";
      for (int64_t rank : ranks)
        (*lists)[rank].push_back(type);
    }
  }
  for (int64_t rank : llvm::seq(settings->numRanks)) {
    FailureOr<FunctionOpInterface> callee =
        verifyCallee(*this, getCallees()[rank], rank, symbols);
    if (failed(callee))
      return failure();
    if (!areAlike(callee->getArgumentTypes(), taken[rank]) ||
        !areAlike(callee->getResultTypes(), made[rank]))
      return emitOpError("needs ")
             << getCallees()[rank] << " to take and return what its rank holds";
  }
  return success();
}

//===----------------------------------------------------------------------===//
// PipelineOp and PassOp
//===----------------------------------------------------------------------===//

/// The passes that `rank` must list: its forward ones, and with `hasBackward`
/// then the others, from its last stage to its first.
static SmallVector<std::pair<PassKind, int64_t>>
listPasses(const pipeline::Schedule &schedule, int64_t rank, bool hasBackward) {
  auto stages = llvm::filter_to_vector(
      llvm::seq(schedule.getNumStages()),
      [&](int32_t stage) { return schedule.getRankOf(stage) == rank; });
  SmallVector<std::pair<PassKind, int64_t>> passes;
  for (int32_t stage : stages)
    passes.emplace_back(PassKind::Forward, stage);
  for (int32_t stage : llvm::reverse(stages)) {
    if (!hasBackward)
      break;
    if (schedule.runs(stage, pipeline::ActionKind::InputGradient))
      passes.append({{PassKind::InputGradient, stage},
                     {PassKind::WeightGradient, stage}});
    else
      passes.emplace_back(PassKind::Backward, stage);
  }
  return passes;
}

LogicalResult PipelineOp::verifyRegions() {
  FailureOr<StageSettings> settings = verifyInPipeline(*this);
  if (failed(settings))
    return failure();
  auto function = dyn_cast<FunctionOpInterface>((*this)->getParentOp());
  std::optional<int64_t> rank = function ? getRank(function) : std::nullopt;
  if (!rank)
    return emitOpError("must be in the body of a rank's function");

  Block &body = getBody();
  TypeRange arguments = body.getArgumentTypes();
  auto carry = dyn_cast<CarryOp>(body.back());
  if (!carry || arguments.empty() || !arguments.front().isIndex() ||
      arguments.drop_front() != getResultTypes() ||
      getOperandTypes() != getResultTypes() ||
      carry.getOperandTypes() != getResultTypes())
    return emitOpError("needs a body that takes an index and the totals, and "
                       "ends in a mw.carry of them");

  SmallVector<std::pair<PassKind, int64_t>> passes;
  for (Operation &op : body.without_terminator()) {
    // Upstream's deallocation leaves some here for a while.
    if (op.hasTrait<OpTrait::ConstantLike>() && op.use_empty())
      continue;
    auto pass = dyn_cast<PassOp>(op);
    if (!pass)
      return op.emitOpError("cannot be in a mw.pipeline");
    passes.emplace_back(pass.getKind(), pass.getStage());
    for (Operation *user : pass->getUsers())
      if (auto other = dyn_cast<PassOp>(user);
          other && other.getStage() != pass.getStage())
        return other.emitOpError("reads a result of another stage");
  }
  bool hasBackward =
      !passes.empty() && passes.back().first != PassKind::Forward;
  if (passes != listPasses(*settings->getSchedule(), *rank, hasBackward))
    return emitOpError("must have the passes that the schedule gives rank ")
           << *rank;

  for (auto [total, next] :
       llvm::zip_equal(body.getArguments().drop_front(), carry.getTotals()))
    if (!next.getDefiningOp<PassOp>() || !next.hasOneUse() ||
        llvm::any_of(total.getUsers(), [&, next = next](Operation *user) {
          return user != next.getDefiningOp();
        }))
      return emitOpError("needs one pass to read and make total ")
             << total.getArgNumber() - 1;
  return success();
}

FunctionOpInterface PassOp::getFunction() {
  return lookupFunction(*this, getCalleeAttr());
}

ArrayRef<Type> PassOp::getReceivedTypes() {
  return getFunction().getArgumentTypes().take_front(getNumReceived());
}

ArrayRef<Type> PassOp::getSentTypes() {
  return getFunction().getResultTypes().take_front(getNumSent());
}

LogicalResult PassOp::verifySymbolUses(SymbolTableCollection &symbols) {
  FailureOr<FunctionOpInterface> callee = verifyCallee(
      *this, getCalleeAttr(),
      *getRank((*this)->getParentOfType<FunctionOpInterface>()), symbols);
  if (failed(callee))
    return failure();
  auto matches = [](ArrayRef<Type> all, size_t numMessage, TypeRange rest) {
    return numMessage <= all.size() &&
           areAlike(all.drop_front(numMessage), rest) &&
           llvm::all_of(all.take_front(numMessage), [](Type type) {
             return isa<RankedTensorType, MemRefType>(type) &&
                    cast<ShapedType>(type).hasStaticShape();
           });
  };
  if (!matches(callee->getArgumentTypes(), getNumReceived(),
               getOperandTypes()) ||
      !matches(callee->getResultTypes(), getNumSent(), getResultTypes()))
    return emitOpError("needs ")
           << getCalleeAttr()
           << " to take a message of static shapes and the operands, and to "
              "return such a message and the results";
  return success();
}

//===----------------------------------------------------------------------===//
// Transfers and markers
//===----------------------------------------------------------------------===//

static LogicalResult verifyPeer(Operation *op, uint64_t peer) {
  FailureOr<StageSettings> settings = verifyInPipeline(op);
  if (failed(settings))
    return failure();
  std::optional<int64_t> own =
      getRank(op->getParentOfType<FunctionOpInterface>());
  if (!own || std::cmp_equal(peer, *own) ||
      std::cmp_greater_equal(peer, settings->numRanks))
    return op->emitOpError("must be in a rank's function, and name another "
                           "rank");
  return success();
}

LogicalResult SendOp::verify() { return verifyPeer(*this, getPeer()); }
LogicalResult ReceiveOp::verify() { return verifyPeer(*this, getPeer()); }
LogicalResult NcclSendOp::verify() { return verifyPeer(*this, getPeer()); }
LogicalResult NcclReceiveOp::verify() { return verifyPeer(*this, getPeer()); }

LogicalResult BeginPassOp::verify() {
  FailureOr<StageSettings> settings = verifyInPipeline(*this);
  if (failed(settings))
    return failure();
  if (std::cmp_greater_equal(getStage(), settings->numStages))
    return emitOpError("names no stage of the schedule");
  Operation *next = (*this)->getNextNode();
  while (next && !isa<BeginPassOp, EndPassOp>(next))
    next = next->getNextNode();
  if (!isa_and_nonnull<EndPassOp>(next) ||
      !(*this)->getParentOp()->hasAttr(microbatchesAttrName))
    return emitOpError("needs a mw.end_pass after it, in a loop over "
                       "micro-batches");
  return success();
}
