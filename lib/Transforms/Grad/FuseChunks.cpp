//===- FuseChunks.cpp - The signature with fused values -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Transforms/Common/Signature.h"
#include "meshwright/Transforms/Chunks.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::mw {
#define GEN_PASS_DEF_FUSECHUNKS
#include "meshwright/Transforms/Grad/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {
/// Consecutive arguments or results that become one.
struct Group {
  size_t begin, count;
  /// Absent for a value that is no chunk.
  std::optional<size_t> dim;
};
} // namespace

static SmallVector<Group> getGroups(const Boundary &boundary) {
  SmallVector<Group> groups;
  for (size_t index = 0; index < boundary.attrs.size();
       index += groups.back().count) {
    groups.push_back({index, boundary.getNumChunks(index), std::nullopt});
    if (std::optional<ChunksInfo> info =
            ChunksInfo::find(boundary.attrs[index]);
        info && info->index)
      groups.back().dim = info->chunks.dim;
  }
  return groups;
}

static DictionaryAttr getFusedAttrs(DictionaryAttr first) {
  MLIRContext *context = first.getContext();
  Chunks chunks = ChunksInfo::find(first)->chunks;
  NamedAttrList attrs(first);
  attrs.set(chunksAttrName, ChunksInfo{chunks}.getAttr(context));
  if (auto global = first.getAs<TypeAttr>(MWDialect::globalTypeAttrName))
    attrs.set(
        MWDialect::globalTypeAttrName,
        TypeAttr::get(withExtent(cast<RankedTensorType>(global.getValue()),
                                 chunks.dim, llvm::sum_of(chunks.sizes))));
  if (auto name = first.getAs<StringAttr>(MWDialect::nameAttrName)) {
    StringRef text = name.getValue();
    text.consume_back(getChunkSuffix(0));
    attrs.set(MWDialect::nameAttrName, StringAttr::get(context, text));
  }
  return attrs.getDictionary(context);
}

static FailureOr<Boundary> fuse(FunctionOpInterface function,
                                const Boundary &old, StringRef noun) {
  Boundary fused;
  for (auto [begin, count, dim] : getGroups(old)) {
    if (!dim) {
      fused.append(old.types[begin], old.attrs[begin]);
      continue;
    }
    int64_t extent = 0;
    for (size_t index = begin; index < begin + count; ++index) {
      auto type = dyn_cast<RankedTensorType>(old.types[index]);
      if (!type || old.attrs[index].get(MWDialect::shardingAttrName) !=
                       old.attrs[begin].get(MWDialect::shardingAttrName))
        return emitError(function.getLoc())
               << noun << " " << index << " of @" << function.getName()
               << " must be a tensor that is sharded like " << noun << " "
               << begin << ", the first of its chunks";
      extent += type.getDimSize(*dim);
    }
    fused.append(
        withExtent(cast<RankedTensorType>(old.types[begin]), *dim, extent),
        getFusedAttrs(old.attrs[begin]));
  }
  return fused;
}

static void fuseArguments(Block &entry, ArrayRef<Group> groups,
                          ArrayRef<Type> types) {
  OpBuilder builder = OpBuilder::atBlockBegin(&entry);
  unsigned numOld = entry.getNumArguments();
  for (auto [group, type] : llvm::zip_equal(groups, types)) {
    Value fused =
        entry.addArgument(type, entry.getArgument(group.begin).getLoc());
    int64_t offset = 0;
    for (Value old : entry.getArguments().slice(group.begin, group.count)) {
      Value part = fused;
      if (group.dim) {
        int64_t extent = getTensorType(old).getDimSize(*group.dim);
        part = buildSliceAlong(builder, old.getLoc(), fused, *group.dim,
                               builder.getIndexAttr(offset), extent);
        offset += extent;
      }
      old.replaceAllUsesWith(part);
    }
  }
  entry.eraseArguments(0, numOld);
}

static void fuseResults(Operation *op, ArrayRef<Group> groups,
                        ArrayRef<Type> types) {
  OpBuilder builder(op);
  SmallVector<Value> operands;
  for (auto [group, type] : llvm::zip_equal(groups, types)) {
    ValueRange parts = op->getOperands().slice(group.begin, group.count);
    operands.push_back(group.count == 1
                           ? parts.front()
                           : tensor::ConcatOp::create(builder, op->getLoc(),
                                                      type, *group.dim, parts));
  }
  op->setOperands(operands);
}

/// Returns whether there were any.
static FailureOr<bool> fuseChunks(FunctionOpInterface function) {
  Boundary arguments = Boundary::getArguments(function),
           results = Boundary::getResults(function);
  SmallVector<Group> argumentGroups = getGroups(arguments),
                     resultGroups = getGroups(results);
  auto isChunked = [](const Group &group) { return group.dim.has_value(); };
  if (llvm::none_of(argumentGroups, isChunked) &&
      llvm::none_of(resultGroups, isChunked))
    return false;
  if (function.isExternal() ||
      !function.symbolKnownUseEmpty(function->getParentOp()))
    return emitError(function.getLoc())
           << "cannot fuse the chunks of @" << function.getName()
           << ", which has a use or no body";

  FailureOr<Boundary> newArguments = fuse(function, arguments, "argument");
  FailureOr<Boundary> newResults = fuse(function, results, "result");
  if (failed(newArguments) || failed(newResults))
    return failure();
  fuseArguments(function.front(), argumentGroups, newArguments->types);
  for (Operation *op : getReturns(function))
    fuseResults(op, resultGroups, newResults->types);
  setSignature(function, *newArguments, *newResults);
  return true;
}

namespace {
struct FuseChunksPass : mw::impl::FuseChunksBase<FuseChunksPass> {
  void runOnOperation() override {
    bool changed = false;
    for (auto function : getOperation().getOps<FunctionOpInterface>()) {
      FailureOr<bool> fused = fuseChunks(function);
      if (failed(fused))
        return signalPassFailure();
      changed |= *fused;
    }
    if (!changed)
      markAllAnalysesPreserved();
  }
};
} // namespace
