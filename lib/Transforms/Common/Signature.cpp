//===- Signature.cpp - Signatures with chunks -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Signature.h"

using namespace mlir;
using namespace mlir::mw;

Boundary Boundary::getArguments(FunctionOpInterface function) {
  Boundary boundary{llvm::to_vector(function.getArgumentTypes()), {}};
  function.getAllArgAttrs(boundary.attrs);
  return boundary;
}

Boundary Boundary::getResults(FunctionOpInterface function) {
  Boundary boundary{llvm::to_vector(function.getResultTypes()), {}};
  function.getAllResultAttrs(boundary.attrs);
  return boundary;
}

size_t Boundary::getNumChunks(size_t index) const {
  std::optional<ChunksInfo> info = ChunksInfo::find(attrs[index]);
  return info && info->index ? info->chunks.sizes.size() : 1;
}

void mw::setSignature(FunctionOpInterface function, const Boundary &arguments,
                      const Boundary &results) {
  function.setType(function.cloneTypeWith(arguments.types, results.types));
  function.setAllArgAttrs(arguments.attrs);
  function.setAllResultAttrs(results.attrs);
}

SmallVector<Operation *> mw::getReturns(FunctionOpInterface function) {
  SmallVector<Operation *> returns;
  for (Block &block : function.getFunctionBody())
    if (block.getTerminator()->hasTrait<OpTrait::ReturnLike>())
      returns.push_back(block.getTerminator());
  return returns;
}

std::string mw::getChunkSuffix(size_t index) {
  return "[" + std::to_string(index) + "]";
}

/// Returns whether anything has changed.
static bool alignShardings(Boundary &boundary, MeshOp mesh) {
  bool hasChanged = false;
  auto getSharding = [](DictionaryAttr attrs) {
    return attrs.getAs<ShardingAttr>(MWDialect::shardingAttrName);
  };
  auto getNumShards = [&](DictionaryAttr attrs) {
    ShardingAttr sharding = getSharding(attrs);
    return sharding ? getGroupSize(mesh.resolve(sharding).getSplitAxes()) : 0;
  };
  for (size_t index = 0, count; index < boundary.attrs.size(); index += count) {
    count = boundary.getNumChunks(index);
    auto group = MutableArrayRef(boundary.attrs).slice(index, count);
    ShardingAttr common =
        getSharding(*std::ranges::max_element(group, {}, getNumShards));
    for (DictionaryAttr &attrs : group) {
      if (getSharding(attrs) == common)
        continue;
      NamedAttrList list(attrs);
      list.set(MWDialect::shardingAttrName, common);
      attrs = list.getDictionary(mesh.getContext());
      hasChanged = true;
    }
  }
  return hasChanged;
}

void mw::alignChunkShardings(FunctionOpInterface function, MeshOp mesh) {
  if (Boundary arguments = Boundary::getArguments(function);
      alignShardings(arguments, mesh))
    function.setAllArgAttrs(arguments.attrs);
  if (Boundary results = Boundary::getResults(function);
      alignShardings(results, mesh))
    function.setAllResultAttrs(results.attrs);
}

bool mw::isParameter(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || !argument.getOwner()->isEntryBlock())
    return false;
  auto function =
      dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
  return function &&
         function.getArgAttr(argument.getArgNumber(), MWDialect::paramAttrName);
}
