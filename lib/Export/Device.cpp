//===- Device.cpp - One device among those of a mesh ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// StableHLO's collectives work along one dimension. For several, the blocks are
// first stacked along a new one, so that there is still a single exchange.
//
//===----------------------------------------------------------------------===//

#include "Export/Device.h"
#include "Builders/Tensors.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::mw;
using hlo::getShape;
using hlo::Ints;
using meshwright::flattenAxes;

//===----------------------------------------------------------------------===//
// Positions
//===----------------------------------------------------------------------===//

AxisList DeviceBuilder::getAllAxes() {
  AxisList axes;
  for (unsigned index : llvm::seq(mesh.getMesh().getAxes().size()))
    axes.push_back(mesh.getMesh().getAxis(index));
  return axes;
}

Value DeviceBuilder::buildIndex(AxisSpan axes) {
  const Mesh &grid = mesh.getMesh();
  Type idType = builder.getIntegerType(32, /*isSigned=*/false);
  Value position = builder.convert(
      builder.createValue("partition_id", RankedTensorType::get({}, idType),
                          {}),
      builder.getPositionType());
  if (!grid.getDeviceIds().empty()) {
    SmallVector<int32_t> positions(grid.getNumDevices());
    for (auto [index, id] : llvm::enumerate(grid.getDeviceIds()))
      positions[id] = static_cast<int32_t>(index);
    Value table = builder.constant(builder.getI32TensorAttr(positions));
    position = builder.convert(
        builder.reshape(builder.sliceAlong(table, 0, position, 1), {}),
        builder.getPositionType());
  }
  Value index;
  for (const AxisRef &axis : axes) {
    Value own = builder.binary(
        "remainder", builder.binary("divide", position, grid.getStride(axis)),
        axis.size);
    index = index ? builder.binary("add",
                                   builder.binary("multiply", index, axis.size),
                                   own)
                  : own;
  }
  return index ? index : builder.position(0);
}

//===----------------------------------------------------------------------===//
// Blocks
//===----------------------------------------------------------------------===//

/// The only dimension that has axes, if there is just one.
static std::optional<int64_t> findOnlyDim(ArrayRef<AxisList> dims) {
  auto hasAxes = [](const AxisList &axes) { return !axes.empty(); };
  if (llvm::count_if(dims, hasAxes) != 1)
    return std::nullopt;
  return llvm::find_if(dims, hasAxes) - dims.begin();
}

/// The shape of all blocks together, padding included.
static Ints getJoinedShape(ArrayRef<int64_t> block, ArrayRef<AxisList> dims) {
  Ints shape(block);
  for (auto [extent, axes] : llvm::zip_equal(shape, dims))
    extent *= getGroupSize(axes);
  return shape;
}

static Ints prepend(int64_t extent, ArrayRef<int64_t> shape) {
  Ints longer = {extent};
  longer.append(shape.begin(), shape.end());
  return longer;
}

/// Cuts `tensor` into blocks, in the order of the devices that they are for.
Value DeviceBuilder::stackBlocks(Value tensor, const Dims &dims) {
  Ints cut, block, counts, extents;
  for (auto [extent, axes] : llvm::zip_equal(getShape(tensor), dims)) {
    if (!axes.empty()) {
      counts.push_back(std::ssize(cut));
      cut.push_back(getGroupSize(axes));
    }
    extents.push_back(std::ssize(cut));
    cut.push_back(block.emplace_back(extent / getGroupSize(axes)));
  }
  counts.append(extents);
  return builder.reshape(
      builder.transpose(builder.reshape(tensor, cut), counts),
      prepend(getGroupSize(flattenAxes(dims)), block));
}

/// The inverse, for blocks from devices that `order` numbers.
Value DeviceBuilder::joinBlocks(Value stack, AxisSpan order, const Dims &dims) {
  ArrayRef<int64_t> block = getShape(stack).drop_front();
  AxisList parts = refineAxes(order, flattenAxes(dims));
  Ints parted, permutation;
  for (const AxisRef &part : parts)
    parted.push_back(part.size);
  for (auto [extent, axes] : llvm::zip_equal(block, dims)) {
    for (const AxisRef &part : refineAxes(axes, parts))
      permutation.push_back(llvm::find(parts, part) - parts.begin());
    permutation.push_back(std::ssize(parted));
    parted.push_back(extent);
  }
  return builder.reshape(
      builder.transpose(builder.reshape(stack, parted), permutation),
      getJoinedShape(block, dims));
}

//===----------------------------------------------------------------------===//
// Collectives
//===----------------------------------------------------------------------===//

NamedAttribute DeviceBuilder::getNewChannel() {
  return {"channel_handle",
          builder.parse(("#stablehlo.channel_handle<handle = " +
                         Twine(++numChannels) + ", type = 1>")
                            .str())};
}

Operation *DeviceBuilder::createCollective(StringRef name, Value input,
                                           ArrayRef<int64_t> shape,
                                           AxisSpan axes,
                                           ArrayRef<NamedAttribute> attrs,
                                           std::optional<Combiner> combiner) {
  Attribute &table = groups[AxisList(axes.begin(), axes.end())];
  if (!table) {
    SmallVector<int64_t> ids;
    for (const std::vector<int64_t> &group : mesh.getMesh().getGroups(axes))
      llvm::append_range(ids, group);
    table = builder.getTable(ids, getGroupSize(axes));
  }
  SmallVector<NamedAttribute> all(attrs);
  all.append({{"replica_groups", table}, getNewChannel()});
  // With a channel, an all-to-all is among partitions already.
  if (name != "all_to_all")
    all.emplace_back("use_global_device_ids", builder.getUnitAttr());
  Operation *op = builder.createOp(name, getTensorType(input).clone(shape),
                                   input, all, combiner ? 1 : 0);
  if (combiner)
    builder.fill(op->getRegion(0), *combiner, getElementTypeOrSelf(input));
  return op;
}

Value DeviceBuilder::buildAllReduce(Value input, AxisSpan axes,
                                    Combiner combiner) {
  return createCollective("all_reduce", input, getShape(input), axes, {},
                          combiner)
      ->getResult(0);
}

Value DeviceBuilder::buildAllGather(Value input, const Dims &dims) {
  AxisList axes = flattenAxes(dims);
  auto gather = [&](Value tensor, int64_t dim) {
    Ints shape(getShape(tensor));
    shape[dim] *= getGroupSize(axes);
    return createCollective("all_gather", tensor, shape, axes,
                            builder.getInt("all_gather_dim", dim))
        ->getResult(0);
  };
  if (std::optional<int64_t> dim = findOnlyDim(dims))
    return gather(input, *dim);
  return joinBlocks(
      gather(builder.reshape(input, prepend(1, getShape(input))), 0), axes,
      dims);
}

Value DeviceBuilder::buildLocalSlice(Value input, const Dims &dims,
                                     ArrayRef<int64_t> block) {
  SmallVector<Value> starts;
  for (auto [extent, axes] : llvm::zip_equal(block, dims))
    starts.push_back(
        axes.empty() ? nullptr
                     : builder.binary("multiply", buildIndex(axes), extent));
  return builder.dynamicSlice(
      builder.resize(input, getJoinedShape(block, dims)), starts, block);
}

Value DeviceBuilder::buildReduceScatter(Value input, const Dims &dims,
                                        ArrayRef<int64_t> block,
                                        Combiner combiner) {
  auto scatter = [&](Value tensor, int64_t dim, ArrayRef<int64_t> shape) {
    return createCollective("reduce_scatter", tensor, shape, flattenAxes(dims),
                            builder.getInt("scatter_dimension", dim), combiner)
        ->getResult(0);
  };
  input = builder.resize(input, getJoinedShape(block, dims));
  if (std::optional<int64_t> dim = findOnlyDim(dims))
    return scatter(input, *dim, block);
  return builder.reshape(
      scatter(stackBlocks(input, dims), 0, prepend(1, block)), block);
}

Value DeviceBuilder::buildAllToAll(Value input, const Dims &joined,
                                   const Dims &cut, ArrayRef<int64_t> shape) {
  AxisList axes = flattenAxes(cut);
  Ints block(getShape(input));
  for (auto [extent, wanted, own] : llvm::zip_equal(block, shape, cut))
    if (!own.empty())
      extent = wanted;
  auto swap = [&](Value tensor, int64_t from, int64_t to,
                  ArrayRef<int64_t> swapped) {
    return createCollective("all_to_all", tensor, swapped, axes,
                            {builder.getInt("split_dimension", from),
                             builder.getInt("concat_dimension", to),
                             builder.getInt("split_count", getGroupSize(axes))})
        ->getResult(0);
  };
  input = builder.resize(input, getJoinedShape(block, cut));
  std::optional<int64_t> from = findOnlyDim(cut), to = findOnlyDim(joined);
  if (from && to && joined[*to] == axes)
    return swap(input, *from, *to, getJoinedShape(block, joined));
  Value stack = stackBlocks(input, cut);
  return joinBlocks(swap(stack, 0, 0, getShape(stack)), axes, joined);
}

Value DeviceBuilder::buildPermute(PermuteOp op, Value input) {
  const Mesh &grid = mesh.getMesh();
  AxisList axes = mesh.resolve(op.getAxes());
  std::vector<std::vector<int64_t>> senders = grid.getGroups(axes);
  std::vector<std::vector<int64_t>> receivers =
      grid.getGroups(mesh.resolve(op.getTargetAxes()));
  // A group begins with the same device in any order of its axes.
  llvm::sort(senders);
  llvm::sort(receivers);
  int64_t size = getGroupSize(axes);
  SmallVector<int64_t> pairs;
  for (auto [from, to] : llvm::zip_equal(senders, receivers)) {
    for (int64_t index : llvm::seq(size)) {
      int64_t target = op.getWrap()
                           ? llvm::mod(index + op.getShift() % size, size)
                           : index + std::clamp(op.getShift(), -size, size);
      if (target >= 0 && target < size)
        pairs.append({from[index], to[target]});
    }
  }
  if (pairs.empty())
    return builder.broadcast(builder.zero(getElementTypeOrSelf(input)),
                             getShape(input));
  return builder.createValue(
      "collective_permute", input.getType(), input,
      {{"source_target_pairs", builder.getTable(pairs, 2)}, getNewChannel()});
}

Value DeviceBuilder::buildPending(Value input, AxisSpan axes, Combiner combiner,
                                  int64_t root) {
  Value isRoot =
      builder.compare("EQ", buildIndex(axes), builder.position(root));
  return builder.select(isRoot, input,
                        builder.neutral(combiner, getElementTypeOrSelf(input)));
}

/// Only some of XLA's back ends have `collective_broadcast`.
Value DeviceBuilder::buildBroadcast(Value input, AxisSpan axes, int64_t root) {
  Combiner combiner =
      getElementTypeOrSelf(input).isInteger(1) ? Combiner::Or : Combiner::Sum;
  return buildAllReduce(buildPending(input, axes, combiner, root), axes,
                        combiner);
}

Value DeviceBuilder::buildCollective(CollectiveOpInterface op, Value input) {
  if (isa<CommActionOp>(op))
    return input;
  AxisList axes = mesh.resolve(op.getGroupAxes());
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  if (!isa<PermuteOp>(op) &&
      (getGroupSize(axes) == 1 || hlo::isEmpty(op->getResult(0))))
    return builder.resize(input, shape);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](AllReduceOp reduce) {
        return buildAllReduce(input, axes, reduce.getCombiner());
      })
      .Case([&](AllGatherOp gather) {
        return builder.resize(
            buildAllGather(input, mesh.resolve(gather.getAxes())), shape);
      })
      .Case([&](LocalSliceOp slice) {
        return buildLocalSlice(input, mesh.resolve(slice.getAxes()), shape);
      })
      .Case([&](ReduceScatterOp scatter) {
        return buildReduceScatter(input, mesh.resolve(scatter.getAxes()), shape,
                                  scatter.getCombiner());
      })
      .Case([&](AllToAllOp swap) {
        return builder.resize(
            buildAllToAll(input, mesh.resolve(swap.getConcatAxes()),
                          mesh.resolve(swap.getSplitAxes()), shape),
            shape);
      })
      .Case([&](PermuteOp permute) { return buildPermute(permute, input); })
      .Case([&](BroadcastOp broadcast) {
        return buildBroadcast(input, axes,
                              static_cast<int64_t>(broadcast.getRoot()));
      })
      .Case([&](MakePendingOp make) {
        return buildPending(input, axes, make.getCombiner(),
                            static_cast<int64_t>(make.getRoot()));
      })
      .Default(Value());
}
