//===- SplitChunks.cpp - One argument or result for each chunk ------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builders/Tensors.h"
#include "Dialect/Ties.h"
#include "Transforms/Common/Signature.h"
#include "Transforms/Import/Chunks/Flow.h"
#include "Transforms/Import/Prepare/Prepare.h"

using namespace mlir;
using namespace mlir::mw;

/// Appends entry `index` of `old`, or one entry for each of its `chunks`.
static void appendSplit(Boundary &boundary, const Boundary &old, size_t index,
                        const Chunks &chunks) {
  if (chunks.empty())
    return boundary.append(old.types[index], old.attrs[index]);
  auto type = cast<RankedTensorType>(old.types[index]);
  MLIRContext *context = type.getContext();
  for (auto [chunk, size] : llvm::enumerate(chunks.sizes)) {
    NamedAttrList attrs(old.attrs[index]);
    attrs.set(chunksAttrName, ChunksInfo{chunks, chunk}.getAttr(context));
    if (auto name = old.attrs[index].getAs<StringAttr>(MWDialect::nameAttrName))
      attrs.set(
          MWDialect::nameAttrName,
          StringAttr::get(context, name.getValue() + getChunkSuffix(chunk)));
    boundary.append(withExtent(type, chunks.dim, size),
                    attrs.getDictionary(context));
  }
}

/// With neither annotation, a value takes the chunks that suit its uses, just
/// as it takes their sharding.
static bool isOpen(DictionaryAttr attrs) {
  return !attrs.contains(MWDialect::shardingAttrName) &&
         !attrs.contains(chunksAttrName);
}

namespace {
/// The body gains an argument for each chunk as soon as it is known, at the
/// end. They get their places when all are.
class SignatureSplitter {
public:
  explicit SignatureSplitter(FunctionOpInterface function)
      : function(function), arguments(Boundary::getArguments(function)),
        results(Boundary::getResults(function)),
        argumentChunks(arguments.types.size()), pieces(arguments.types.size()),
        resultChunks(results.types.size()),
        flow([this](BlockArgument argument, const Chunks &chunks) {
          return adopt(argument, chunks);
        }) {}

  void run();

private:
  SmallVector<Value> splitArgument(BlockArgument argument,
                                   const Chunks &chunks);
  SmallVector<Value> adopt(BlockArgument argument, const Chunks &chunks);
  void replaceWithPieces(BlockArgument argument);
  void splitResult(size_t index, const Chunks &chunks);
  void appendResult(Boundary &boundary, size_t index,
                    ArrayRef<size_t> firstArguments);
  void updateSignature();

  FunctionOpInterface function;
  Boundary arguments, results;
  SmallVector<Chunks> argumentChunks;
  SmallVector<SmallVector<Value>> pieces;
  SmallVector<Chunks> resultChunks;
  ChunkFlow flow;
};
} // namespace

SmallVector<Value> SignatureSplitter::splitArgument(BlockArgument argument,
                                                    const Chunks &chunks) {
  unsigned index = argument.getArgNumber();
  argumentChunks[index] = chunks;
  for (int64_t size : chunks.sizes)
    pieces[index].push_back(function.front().addArgument(
        withExtent(getTensorType(argument), chunks.dim, size),
        argument.getLoc()));
  replaceWithPieces(argument);
  return pieces[index];
}

void SignatureSplitter::replaceWithPieces(BlockArgument argument) {
  unsigned index = argument.getArgNumber();
  OpBuilder builder = OpBuilder::atBlockBegin(&function.front());
  argument.replaceAllUsesWith(flow.join(
      builder, argument.getLoc(), pieces[index], argumentChunks[index].dim));
}

SmallVector<Value> SignatureSplitter::adopt(BlockArgument argument,
                                            const Chunks &chunks) {
  unsigned index = argument.getArgNumber();
  if (argument.getOwner() != &function.front() ||
      index >= arguments.attrs.size() || !isOpen(arguments.attrs[index]) ||
      !argumentChunks[index].empty())
    return {};
  return splitArgument(argument, chunks);
}

/// Makes the function return a concatenation, of which `updateSignature` keeps
/// only the operands.
void SignatureSplitter::splitResult(size_t index, const Chunks &chunks) {
  resultChunks[index] = chunks;
  for (Operation *op : getReturns(function)) {
    SmallVector<Value> parts = flow.getPieces(op->getOpOperand(index), chunks);
    OpBuilder builder(op);
    op->setOperand(index, tensor::ConcatOp::create(builder, op->getLoc(),
                                                   results.types[index],
                                                   chunks.dim, parts));
  }
}

/// A tied result's chunks are tied to the argument's, if they are the same.
void SignatureSplitter::appendResult(Boundary &boundary, size_t index,
                                     ArrayRef<size_t> firstArguments) {
  size_t first = boundary.attrs.size();
  appendSplit(boundary, results, index, resultChunks[index]);
  std::optional<unsigned> tied = findTiedArgument(function, index);
  if (!tied)
    return;
  Builder builder(function.getContext());
  for (auto [chunk, attrs] :
       llvm::enumerate(llvm::drop_begin(boundary.attrs, first))) {
    NamedAttrList list(attrs);
    if (argumentChunks[*tied] == resultChunks[index])
      list.set(likeAttrName, builder.getI64IntegerAttr(static_cast<int64_t>(
                                 firstArguments[*tied] + chunk)));
    else
      list.erase(likeAttrName);
    attrs = list.getDictionary(builder.getContext());
  }
}

void SignatureSplitter::updateSignature() {
  Boundary newArguments, newResults;
  SmallVector<size_t> firstArguments;
  Block &entry = function.front();
  unsigned numOld = entry.getNumArguments();
  for (auto [index, chunks] : llvm::enumerate(argumentChunks)) {
    firstArguments.push_back(newArguments.attrs.size());
    appendSplit(newArguments, arguments, index, chunks);
    if (chunks.empty())
      pieces[index] = {entry.getArgument(index)};
    // An op that was being split may have taken up the argument again.
    else if (!entry.getArgument(index).use_empty())
      replaceWithPieces(entry.getArgument(index));
    for (Value piece : pieces[index])
      piece.replaceAllUsesWith(
          entry.addArgument(piece.getType(), piece.getLoc()));
  }
  entry.eraseArguments(0, numOld);

  for (size_t index : llvm::seq(resultChunks.size()))
    appendResult(newResults, index, firstArguments);
  for (Operation *op : getReturns(function)) {
    SmallVector<Value> operands;
    for (auto [operand, chunks] :
         llvm::zip_equal(op->getOperands(), resultChunks))
      llvm::append_range(
          operands, chunks.empty() ? ValueRange(operand)
                                   : operand.getDefiningOp()->getOperands());
    op->setOperands(operands);
  }
  setSignature(function, newArguments, newResults);
}

void SignatureSplitter::run() {
  for (auto [index, attrs] : llvm::enumerate(arguments.attrs))
    if (Chunks chunks = getChunks(attrs); !chunks.empty())
      splitArgument(function.getArgument(index), chunks);
  flow.spread();
  for (auto [index, attrs] : llvm::enumerate(results.attrs))
    if (Chunks chunks = getChunks(attrs); !chunks.empty())
      splitResult(index, chunks);
  flow.spread();

  SmallVector<Operation *> returns = getReturns(function);
  if (llvm::hasSingleElement(returns))
    for (auto [index, attrs] : llvm::enumerate(results.attrs))
      if (Chunks chunks = flow.getChunks(returns.front()->getOperand(index));
          !chunks.empty() && isOpen(attrs))
        splitResult(index, chunks);
  updateSignature();
  flow.finish();
}

void mw::splitChunks(FunctionOpInterface function) {
  auto isFused = [](DictionaryAttr attrs) { return !getChunks(attrs).empty(); };
  if (llvm::none_of(Boundary::getArguments(function).attrs, isFused) &&
      llvm::none_of(Boundary::getResults(function).attrs, isFused))
    return;
  // A call that could not be inlined is reported by the passes that follow.
  if (!function.symbolKnownUseEmpty(function->getParentOp()))
    return;
  expandIdioms(function.getFunctionBody());
  SignatureSplitter(function).run();
}
