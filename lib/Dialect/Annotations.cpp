//===- Annotations.cpp - Shardings stored in the IR -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/ShardingInterfaces.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
/// An entry of an op's `mw.sharding` attribute.
struct Slot {
  Operation *op;
  unsigned index;
};
} // namespace

static std::optional<Slot> findSlot(Value value) {
  if (auto result = dyn_cast<OpResult>(value))
    return Slot{result.getOwner(), result.getResultNumber()};
  auto owner = dyn_cast<ShardedControlFlowOpInterface>(
      value.getParentBlock()->getParentOp());
  if (!owner)
    return std::nullopt;
  for (auto [index, edge] : llvm::enumerate(owner.getDataFlowEdges()))
    if (llvm::is_contained(edge.targets, value))
      return Slot{owner, static_cast<unsigned>(index)};
  return std::nullopt;
}

/// The function of which `value` is an argument, or null.
static FunctionOpInterface getOwningFunction(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || !argument.getOwner()->isEntryBlock())
    return nullptr;
  return dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp());
}

ShardingAttr mw::getSharding(Value value) {
  while (auto action = value.getDefiningOp<CommActionOp>())
    value = action.getInput();
  if (auto constraint = value.getDefiningOp<ShardingConstraintOp>())
    return constraint.getSharding();
  if (auto reshard = value.getDefiningOp<ReshardOp>())
    return reshard.getSharding();
  if (FunctionOpInterface function = getOwningFunction(value))
    return function.getArgAttrOfType<ShardingAttr>(
        cast<BlockArgument>(value).getArgNumber(), MWDialect::shardingAttrName);

  std::optional<Slot> slot = findSlot(value);
  if (!slot)
    return nullptr;
  Attribute attr = slot->op->getDiscardableAttr(MWDialect::shardingAttrName);
  auto array = dyn_cast_or_null<ArrayAttr>(attr);
  if (!array)
    return slot->index == 0 ? cast_or_null<ShardingAttr>(attr) : nullptr;
  return slot->index < array.size() ? dyn_cast<ShardingAttr>(array[slot->index])
                                    : nullptr;
}

static void setSlot(Slot slot, ShardingAttr sharding) {
  size_t count = slot.op->getNumResults();
  if (auto controlFlow = dyn_cast<ShardedControlFlowOpInterface>(slot.op))
    count = controlFlow.getDataFlowEdges().size();

  MLIRContext *context = slot.op->getContext();
  SmallVector<Attribute, 2> entries;
  if (Attribute old =
          slot.op->getDiscardableAttr(MWDialect::shardingAttrName)) {
    auto array = dyn_cast<ArrayAttr>(old);
    llvm::append_range(entries, array ? array.getValue() : ArrayRef(old));
  }
  entries.resize(count, UnitAttr::get(context));
  entries[slot.index] = sharding ? Attribute(sharding) : UnitAttr::get(context);

  if (llvm::all_of(entries, llvm::IsaPred<UnitAttr>))
    slot.op->removeDiscardableAttr(MWDialect::shardingAttrName);
  else
    slot.op->setDiscardableAttr(MWDialect::shardingAttrName,
                                count == 1 ? entries.front()
                                           : ArrayAttr::get(context, entries));
}

void mw::setSharding(Value value, ShardingAttr sharding) {
  if (auto constraint = value.getDefiningOp<ShardingConstraintOp>())
    return constraint.setShardingAttr(sharding);
  if (auto reshard = value.getDefiningOp<ReshardOp>())
    return reshard.setShardingAttr(sharding);
  if (FunctionOpInterface function = getOwningFunction(value)) {
    unsigned index = cast<BlockArgument>(value).getArgNumber();
    if (sharding)
      function.setArgAttr(index, MWDialect::shardingAttrName, sharding);
    else
      function.removeArgAttr(index, MWDialect::shardingAttrName);
    return;
  }
  std::optional<Slot> slot = findSlot(value);
  assert(slot && "this block argument cannot have a sharding");
  setSlot(*slot, sharding);
}

Layout mw::getLayout(Value value, MeshOp mesh) {
  if (ShardingAttr sharding = getSharding(value))
    return mesh.resolve(sharding);
  return Layout::getReplicated(
      cast<RankedTensorType>(value.getType()).getRank());
}

Type mw::getLocalType(Type type, const Layout &layout) {
  auto tensorType = dyn_cast<RankedTensorType>(type);
  if (!tensorType)
    return type;
  return tensorType.clone(layout.getLocalShape(tensorType.getShape()));
}

MeshOp mw::getPartitionMesh(FunctionOpInterface function) {
  auto name = function->getAttrOfType<FlatSymbolRefAttr>(
      MWDialect::partitionedAttrName);
  return name ? MeshOp::lookup(function, name) : nullptr;
}

static GlobalValue getGlobalValue(FunctionOpInterface function, Type localType,
                                  DictionaryAttr attrs) {
  auto sharding =
      attrs ? attrs.getAs<ShardingAttr>(MWDialect::shardingAttrName) : nullptr;
  MeshOp mesh = getPartitionMesh(function);
  auto shaped = dyn_cast<ShapedType>(localType);
  if (!sharding || !mesh)
    return {localType, Layout::getReplicated(
                           shaped && shaped.hasRank() ? shaped.getRank() : 0)};

  Layout layout = mesh.resolve(sharding);
  if (auto global = attrs.getAs<TypeAttr>(MWDialect::globalTypeAttrName))
    return {global.getValue(), layout};
  SmallVector<int64_t> shape(shaped.getShape());
  for (auto [extent, axes] : llvm::zip_equal(shape, layout.dims))
    extent *= getGroupSize(axes);
  return {RankedTensorType::get(shape, shaped.getElementType()), layout};
}

GlobalValue mw::getGlobalArgument(FunctionOpInterface function,
                                  unsigned index) {
  return getGlobalValue(function, function.getArgumentTypes()[index],
                        function.getArgAttrDict(index));
}

GlobalValue mw::getGlobalResult(FunctionOpInterface function, unsigned index) {
  return getGlobalValue(function, function.getResultTypes()[index],
                        function.getResultAttrDict(index));
}
