//===- ExpertOps.cpp - Mixtures of experts --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/ExpertOps.h"
#include "Dialect/Verification.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::mw;

#include "meshwright/Dialect/ExpertEnums.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "meshwright/Dialect/ExpertTypes.cpp.inc"

#define GET_OP_CLASSES
#include "meshwright/Dialect/ExpertOps.cpp.inc"

void MWDialect::registerTypes() { addTypes<RoutingType>(); }

AxisList DispatchStartOp::getDeviceAxes() {
  MeshOp mesh = getMeshOp();
  AxisList axes = getReplicas() ? mesh.resolve(*getReplicas()) : AxisList();
  llvm::append_range(axes, mesh.resolve(getAxes()));
  return axes;
}

DispatchSizes DispatchStartOp::getSizes() {
  DispatchSizes sizes{};
  sizes.devices = getGroupSize(getDeviceAxes());
  sizes.peers = getGroupSize(getMeshOp().resolve(getAxes()));
  sizes.localExperts = getExperts() / sizes.peers;
  sizes.tokens =
      std::max<int64_t>(meshwright::getBlockExtent(
                            getIds().getType().getDimSize(0), sizes.devices),
                        1);
  sizes.choices = getIds().getType().getDimSize(1);
  sizes.tokensPerPeer = getPerPeer().value_or(sizes.tokens);
  sizes.rows = getFinish().getRows().getType().getDimSize(0) / sizes.devices;
  sizes.capacity = getCapacity();
  return sizes;
}

DispatchFinishOp DispatchStartOp::getFinish() {
  return cast<DispatchFinishOp>(*getRouting().user_begin());
}

DispatchStartOp DispatchFinishOp::getStart() {
  return getStarted().getDefiningOp<DispatchStartOp>();
}

//===----------------------------------------------------------------------===//
// The order of the steps
//===----------------------------------------------------------------------===//

/// Checks that the routing that `op` takes comes from a `PreviousT`.
template <typename PreviousT>
static LogicalResult verifyFollows(Operation *op, Value routing) {
  if (routing.getDefiningOp<PreviousT>())
    return success();
  InFlightDiagnostic error =
      op->emitOpError("is out of order: it takes the routing that '")
      << PreviousT::getOperationName() << "' gives";
  error.attachNote(routing.getLoc()) << "its routing comes from here";
  return error;
}

/// Checks that at most one `NextT` takes `routing`, in the same block, and that
/// its other users are `OtherTs`. With none of those, the `NextT` must exist.
template <typename NextT, typename... OtherTs>
static LogicalResult verifyNextStep(Value routing) {
  Operation *op = routing.getDefiningOp(), *next = nullptr;
  for (Operation *user : routing.getUsers()) {
    if ((isa<OtherTs>(user) || ...))
      continue;
    if (isa<NextT>(user) && !next && user->getBlock() == op->getBlock()) {
      next = user;
      continue;
    }
    InFlightDiagnostic error =
        user->emitOpError("is out of order: the step after '")
        << op->getName() << "' is one '" << NextT::getOperationName()
        << "' in the same block";
    error.attachNote(op->getLoc()) << "its routing comes from here";
    return error;
  }
  if (!next && sizeof...(OtherTs) == 0)
    return op->emitOpError("is never finished by a '")
           << NextT::getOperationName() << "'";
  return success();
}

/// Checks that `rows` has as many as the dispatch that gave `routing`.
static LogicalResult verifyRows(Operation *op, RankedTensorType rows,
                                Value routing) {
  if (failed(verifyFollows<DispatchFinishOp>(op, routing)))
    return failure();
  int64_t expected =
      routing.getDefiningOp<DispatchFinishOp>().getRows().getType().getDimSize(
          0);
  if (rows.getDimSize(0) == expected)
    return success();
  return op->emitOpError("takes ")
         << rows.getDimSize(0) << " rows, but its dispatch has " << expected;
}

static LogicalResult verifyType(Operation *op, StringRef subject, Type actual,
                                Type expected) {
  if (actual == expected)
    return success();
  return op->emitOpError("needs ")
         << subject << " of type " << expected << ", not " << actual;
}

//===----------------------------------------------------------------------===//
// Verifiers
//===----------------------------------------------------------------------===//

LogicalResult TopKOp::verify() {
  ArrayRef<int64_t> scores = getScores().getType().getShape(),
                    chosen = getIds().getType().getShape();
  if (chosen[0] != scores[0])
    return emitOpError("has scores for ")
           << scores[0] << " tokens, but results for " << chosen[0];
  if (chosen[1] < 1 || chosen[1] > scores[1])
    return emitOpError("cannot choose ")
           << chosen[1] << " of " << scores[1] << " experts";
  return success();
}

LogicalResult DispatchStartOp::verify() {
  ArrayRef<int64_t> tokens = getTokens().getType().getShape(),
                    ids = getIds().getType().getShape();
  if (ids[0] != tokens[0])
    return emitOpError("has ")
           << tokens[0] << " tokens, but ids for " << ids[0];
  if (ids[1] == 0 || tokens[1] == 0)
    return emitOpError("needs at least one choice and one element for a token");
  if (getPerPeer() && !getCapacity())
    return emitOpError("takes 'per_peer' only with a 'capacity'");
  return verifyNextStep<DispatchFinishOp>(getRouting());
}

LogicalResult DispatchStartOp::verifySymbolUses(SymbolTableCollection &) {
  SmallVector<AxisRefAttr> axes(getAxes().getAxes());
  if (getReplicas())
    llvm::append_range(axes, getReplicas()->getAxes());
  if (failed(verifyGroup(*this, getMeshAttr(), axes)))
    return failure();

  DispatchSizes sizes = getSizes();
  if (getExperts() % sizes.peers != 0)
    return emitOpError("cannot divide ")
           << getExperts() << " experts among " << sizes.peers << " devices";
  // Tables hold 32-bit positions.
  auto slots =
      static_cast<double>(sizes.peers) *
      static_cast<double>(std::max(sizes.tokens, sizes.tokensPerPeer)) *
      static_cast<double>(sizes.choices);
  if (slots > INT32_MAX || sizes.rows > INT32_MAX ||
      sizes.capacity.value_or(1) * sizes.localExperts > INT32_MAX)
    return emitOpError("would give one device 2^31 slots or rows, or more");

  DispatchFinishOp finish = getFinish();
  int64_t rows = finish.getRows().getType().getDimSize(0);
  int64_t needed =
      sizes.devices * (sizes.capacity ? *sizes.capacity * sizes.localExperts
                                      : sizes.getSlots());
  if (sizes.capacity && rows != needed)
    return finish.emitOpError("has ")
           << rows << " rows, but " << sizes.devices << " devices with "
           << sizes.localExperts << " experts of capacity " << *sizes.capacity
           << " have " << needed;
  if (rows == 0 || rows % sizes.devices != 0)
    return finish.emitOpError("cannot give equal parts of ")
           << rows << " rows to " << sizes.devices << " devices; " << needed
           << " are enough for any routing";
  return success();
}

LogicalResult DispatchFinishOp::verify() {
  if (failed(verifyFollows<DispatchStartOp>(*this, getStarted())))
    return failure();
  RankedTensorType tokens = getStart().getTokens().getType(),
                   rows = getRows().getType();
  if (failed(
          verifyType(*this, "rows", rows,
                     tokens.clone({rows.getDimSize(0), tokens.getDimSize(1)}))))
    return failure();
  return verifyNextStep<CombineStartOp, GroupedMatmulOp, RoutingTableOp>(
      getRouting());
}

LogicalResult GroupedMatmulOp::verify() {
  RankedTensorType rows = getRows().getType();
  if (failed(verifyRows(*this, rows, getRouting())))
    return failure();
  int64_t experts =
      getRouting().getDefiningOp<DispatchFinishOp>().getStart().getExperts();
  int64_t width = getType().getDimSize(1);
  if (width == 0)
    return emitOpError("needs at least one element in a row");
  return failure(
      failed(verifyType(*this, "matrices", getMatrices().getType(),
                        rows.clone({experts, rows.getDimSize(1), width}))) ||
      failed(verifyType(*this, "a result", getType(),
                        rows.clone({rows.getDimSize(0), width}))));
}

LogicalResult CombineStartOp::verify() {
  return failure(failed(verifyRows(*this, getRows().getType(), getRouting())) ||
                 failed(verifyNextStep<CombineFinishOp>(getStarted())));
}

LogicalResult CombineFinishOp::verify() {
  if (failed(verifyFollows<CombineStartOp>(*this, getStarted())))
    return failure();
  auto start = getStarted().getDefiningOp<CombineStartOp>();
  RankedTensorType rows = start.getRows().getType();
  int64_t tokens = start.getRouting()
                       .getDefiningOp<DispatchFinishOp>()
                       .getStart()
                       .getIds()
                       .getType()
                       .getDimSize(0);
  return verifyType(*this, "a result", getType(),
                    rows.clone({tokens, rows.getDimSize(1)}));
}

LogicalResult RoutingTableOp::verify() {
  bool needsBlock = getTable() >= RoutingTable::SortedSlots;
  if (needsBlock != getBlock().has_value())
    return emitOpError(needsBlock ? "needs a" : "takes no")
           << " 'block' for " << stringifyEnum(getTable());
  return verifyFollows<DispatchFinishOp>(*this, getRouting());
}

static int64_t getNumEntries(RoutingTableOp op, const DispatchSizes &sizes) {
  int64_t block = op.getBlock().value_or(1);
  switch (op.getTable()) {
  case RoutingTable::SendSplits:
  case RoutingTable::RecvSplits:
  case RoutingTable::SendTokens:
  case RoutingTable::RecvTokens:
    return sizes.peers;
  case RoutingTable::TokenIndices:
  case RoutingTable::LocalExperts:
  case RoutingTable::Weights:
  case RoutingTable::Src2Dst:
    return sizes.getSlots();
  case RoutingTable::Dst2Src:
    return sizes.rows;
  case RoutingTable::TokensPerExpert:
    return sizes.localExperts;
  case RoutingTable::SegIndptr:
    return sizes.localExperts + 1;
  case RoutingTable::SortedSlots:
    return sizes.getBlocks(block) * block;
  case RoutingTable::BlockExperts:
    return sizes.getBlocks(block);
  case RoutingTable::PaddedCount:
    return 1;
  }
  llvm_unreachable("unknown table");
}

LogicalResult RoutingTableOp::verifySymbolUses(SymbolTableCollection &) {
  DispatchStartOp start =
      getRouting().getDefiningOp<DispatchFinishOp>().getStart();
  DispatchSizes sizes = start.getSizes();
  Type element = getTable() == RoutingTable::Weights
                     ? getElementTypeOrSelf(start.getWeights())
                     : IntegerType::get(getContext(), 32);
  return verifyType(*this, "a result", getType(),
                    RankedTensorType::get(
                        {sizes.devices, getNumEntries(*this, sizes)}, element));
}
