//===- Stacks.cpp - Stacked layers in a pipeline --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Stages/Stacks.h"
#include "Builders/Tensors.h"
#include "Transforms/Common/Accumulation.h"
#include "Transforms/Common/Signature.h"
#include "meshwright/Dialect/Annotations.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::stages;

namespace {
/// Where the rows of a stack lie.
class RowLayout {
public:
  RowLayout(int64_t numRows, const StageSettings &settings)
      : numRanks(settings.numRanks),
        numChunks(std::max<int64_t>(1, settings.numStages / numRanks)) {
    if (numRows % numChunks != 0)
      numChunks = 1;
    rowsPerChunk = numRows / numChunks;
    rowsPerBlock = llvm::divideCeilSigned(rowsPerChunk, numRanks);
  }

  int64_t getNumLocalRows() const { return numChunks * rowsPerBlock; }
  int64_t getRank(int64_t row) const {
    return row % rowsPerChunk / rowsPerBlock;
  }
  int64_t getLocalRow(int64_t row) const {
    return (row / rowsPerChunk * rowsPerBlock) +
           (row % rowsPerChunk % rowsPerBlock);
  }

  /// Changes an argument or a result, which is `whole`, to this layout.
  void apply(Type &type, DictionaryAttr &attrs, GlobalValue whole,
             MeshOp mesh) const;

private:
  int64_t numRanks, numChunks, rowsPerChunk, rowsPerBlock;
};
} // namespace

void RowLayout::apply(Type &type, DictionaryAttr &attrs, GlobalValue whole,
                      MeshOp mesh) const {
  MLIRContext *context = mesh.getContext();
  type = withExtent(cast<RankedTensorType>(type), 0, getNumLocalRows());
  whole.layout.dims.front() = {*findStageAxis(mesh)};
  NamedAttrList list(attrs);
  list.set(MWDialect::shardingAttrName, mesh.getShardingAttr(whole.layout));
  list.set(MWDialect::globalTypeAttrName, TypeAttr::get(whole.type));
  list.erase(chunksAttrName);
  if (numChunks > 1)
    list.set(
        chunksAttrName,
        ChunksInfo{{0, meshwright::Shape(numChunks, rowsPerChunk)}}.getAttr(
            context));
  attrs = list.getDictionary(context);
}

static bool isStack(DictionaryAttr attrs, const GlobalValue &whole) {
  Chunks chunks = getChunks(attrs);
  return !chunks.empty() && chunks.dim == 0 &&
         whole.layout.dims.front().empty() &&
         llvm::all_of(chunks.sizes, [](int64_t size) { return size == 1; });
}

/// As `mw-fuse-chunks` leaves it.
static bool isReadByRows(Value stack) {
  return llvm::all_of(stack.getUsers(), [&](Operation *user) {
    auto row = dyn_cast<tensor::ExtractSliceOp>(user);
    return row && row->getBlock() == stack.getParentBlock() &&
           row.getOffsets().empty() && row.getStaticSizes().front() == 1;
  });
}

static void readOwnRows(Value stack, const RowLayout &layout, Stacks &stacks) {
  for (Operation *user : stack.getUsers()) {
    auto row = cast<tensor::ExtractSliceOp>(user);
    SmallVector<int64_t> offsets(row.getStaticOffsets());
    stacks.homes[row] = layout.getRank(offsets.front());
    offsets.front() = layout.getLocalRow(offsets.front());
    row.setStaticOffsets(offsets);
  }
}

static SmallVector<Value> joinOwnRows(OpOperand &result,
                                      const RowLayout &layout, int64_t numRanks,
                                      Stacks &stacks) {
  OpBuilder builder(result.getOwner());
  Value whole = result.get();
  Location loc = whole.getLoc();
  RankedTensorType type = getTensorType(whole),
                   rowType = withExtent(type, 0, 1);
  auto concat = whole.getDefiningOp<tensor::ConcatOp>();
  bool hasRows = concat && llvm::all_of(concat.getInputs(), [&](Value input) {
                   return input.getType() == rowType;
                 });

  Value padding =
      buildNeutralLike(builder, loc, rowType, type.getElementType());
  std::vector<SmallVector<Value>> rows(
      numRanks, SmallVector<Value>(layout.getNumLocalRows(), padding));
  for (int64_t row : llvm::seq(type.getDimSize(0)))
    rows[layout.getRank(row)][layout.getLocalRow(row)] =
        hasRows ? concat.getInputs()[row]
                : buildSliceAlong(builder, loc, whole, 0,
                                  builder.getIndexAttr(row), 1);
  SmallVector<Value> parts;
  for (int64_t rank : llvm::seq(numRanks)) {
    parts.push_back(tensor::ConcatOp::create(builder, loc, 0, rows[rank]));
    stacks.homes[parts.back().getDefiningOp()] = rank;
  }
  result.set(parts.front());
  return parts;
}

Stacks stages::splitStacks(FunctionOpInterface function,
                           const StageSettings &settings) {
  Stacks stacks;
  MeshOp mesh = getPartitionMesh(function);
  Boundary arguments = Boundary::getArguments(function);
  Boundary results = Boundary::getResults(function);
  DenseSet<unsigned> split;
  for (BlockArgument argument : function.getArguments()) {
    unsigned index = argument.getArgNumber();
    GlobalValue whole = getGlobalArgument(function, index);
    if (!isStack(arguments.attrs[index], whole) || !isReadByRows(argument))
      continue;
    RowLayout layout(getTensorType(argument).getDimSize(0), settings);
    readOwnRows(argument, layout, stacks);
    layout.apply(arguments.types[index], arguments.attrs[index], whole, mesh);
    argument.setType(arguments.types[index]);
    split.insert(index);
  }
  for (OpOperand &result : function.front().back().getOpOperands()) {
    unsigned index = result.getOperandNumber();
    std::optional<unsigned> tied = settings.getTiedArgument(index);
    GlobalValue whole = getGlobalResult(function, index);
    if (tied ? !split.contains(*tied) : !isStack(results.attrs[index], whole))
      continue;
    RowLayout layout(getTensorType(result.get()).getDimSize(0), settings);
    stacks.results[index] =
        joinOwnRows(result, layout, settings.numRanks, stacks);
    layout.apply(results.types[index], results.attrs[index], whole, mesh);
  }
  setSignature(function, arguments, results);
  return stacks;
}
