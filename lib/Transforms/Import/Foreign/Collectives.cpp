//===- Collectives.cpp - StableHLO's collectives --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// They list device ids, from which the mesh axes are worked out again.
//
//===----------------------------------------------------------------------===//

#include "Builders/StableHlo.h"
#include "Builders/Tensors.h"
#include "Transforms/Import/Foreign/Importer.h"
#include "meshwright/Dialect/ManualOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

#include <map>
#include <set>

using namespace mlir;
using namespace mlir::mw;

static FailureOr<MeshOp> getMeshAround(Operation *op) {
  auto manual = op->getParentOfType<ManualOp>();
  if (!manual)
    return refuse(op) << "it must be inside a shard_map";
  if (!manual.getMeshOp().getMesh().getDeviceIds().empty())
    return refuse(op) << "its mesh must not have device_ids";
  if (op->getNumResults() != std::max(op->getNumOperands(), 1U))
    return refuseMalformed(op);
  return manual.getMeshOp();
}

/// The axis or sub-axis along which neighbours are `stride` apart, with at most
/// `maxSize` devices.
static std::optional<AxisRef> findAxis(const Mesh &mesh, int64_t stride,
                                       int64_t maxSize) {
  for (unsigned index = 0; index < mesh.getAxes().size(); ++index) {
    AxisRef axis = mesh.getAxis(index);
    int64_t span = mesh.getStride(axis) * axis.size;
    if (stride < mesh.getStride(axis) || stride >= span)
      continue;
    int64_t size = std::min(maxSize, span / stride);
    if (size > 1 && stride % mesh.getStride(axis) == 0 &&
        span % (stride * size) == 0)
      return AxisRef{index, span / (stride * size), size};
  }
  return std::nullopt;
}

/// The axes that would number the devices of `group` in its order.
static AxisList guessAxes(const Mesh &mesh, ArrayRef<int64_t> group) {
  AxisList axes;
  for (size_t step = 1; step < group.size();) {
    int64_t stride = group[step] - group.front(), size = 2;
    while (size * step < group.size() &&
           group[size * step] - group[(size - 1) * step] == stride)
      ++size;
    std::optional<AxisRef> axis = findAxis(mesh, stride, size);
    if (!axis || conflictsWithAny(*axis, axes))
      break;
    axes.insert(axes.begin(), *axis);
    step *= axis->size;
  }
  return axes;
}

namespace {
/// The devices that a collective is among.
struct Group {
  static FailureOr<Group> get(Operation *op);

  /// The axes on one dimension of `tensor`.
  std::vector<AxisList> along(unsigned dim, Value tensor) const {
    std::vector<AxisList> dims(getTensorType(tensor).getRank());
    dims[dim] = axes;
    return dims;
  }

  MeshOp mesh;
  AxisList axes;
};
} // namespace

FailureOr<Group> Group::get(Operation *op) {
  FailureOr<MeshOp> mesh = getMeshAround(op);
  if (failed(mesh))
    return failure();
  const Mesh &grid = mesh->getMesh();
  auto attr = op->getAttrOfType<DenseIntElementsAttr>("replica_groups");
  if (!attr || attr.getType().getRank() != 2 ||
      attr.size() != grid.getNumDevices())
    return refuse(op) << "its replica_groups must list every device";

  SmallVector<int64_t> ids = getIntegers(op, "replica_groups");
  std::set<std::vector<int64_t>> groups;
  int64_t size = attr.getType().getDimSize(1);
  for (ArrayRef<int64_t> rest = ids; !rest.empty();
       rest = rest.drop_front(size))
    groups.insert(rest.take_front(size).vec());
  AxisList axes = guessAxes(grid, *groups.begin());
  std::vector<std::vector<int64_t>> expected = grid.getGroups(axes);
  if (groups != std::set(expected.begin(), expected.end()))
    return refuse(op) << "its replica_groups do not follow axes of the mesh";
  return Group{*mesh, axes};
}

static FailureOr<Combiner> getCombiner(Operation *op) {
  if (std::optional<Combiner> combiner = hlo::matchCombiner(op->getRegion(0)))
    return *combiner;
  Type type = getElementTypeOrSelf(op->getOperand(0));
  if (failed(scalarize(op->getRegion(0), {type, type}, type)))
    return failure();
  if (std::optional<Combiner> combiner = matchCombiner(op->getRegion(0)))
    return *combiner;
  return refuse(op)
         << "it must reduce by sum, product, max, min or a bitwise op";
}

/// Replaces each result of `op` with what `build` makes of its operand.
static LogicalResult
replaceEach(RewriterBase &rewriter, Operation *op,
            function_ref<Value(const Group &, Value, Type)> build) {
  FailureOr<Group> group = Group::get(op);
  if (failed(group))
    return failure();
  SmallVector<Value> results;
  for (auto [input, type] :
       llvm::zip_equal(op->getOperands(), op->getResultTypes())) {
    if (getTensorType(input).getRank() !=
            getTensorType(op->getOperand(0)).getRank() &&
        op->getNumRegions() == 0)
      return refuseMalformed(op);
    results.push_back(group->axes.empty() ? input : build(*group, input, type));
  }
  rewriter.replaceOp(op, results);
  return success();
}

LogicalResult Importer::importAllReduce(Operation *op) {
  FailureOr<Combiner> combiner = getCombiner(op);
  if (failed(combiner))
    return failure();
  return replaceEach(rewriter, op, [&](const Group &group, Value input, Type) {
    return AllReduceOp::create(rewriter, op->getLoc(), input, group.mesh,
                               group.axes, *combiner);
  });
}

LogicalResult Importer::importAllGather(Operation *op) {
  auto dim = getDimension(op, "all_gather_dim", op->getOperand(0));
  if (!dim)
    return refuseMalformed(op);
  return replaceEach(
      rewriter, op, [&](const Group &group, Value input, Type type) {
        return AllGatherOp::create(rewriter, op->getLoc(), type, input,
                                   group.mesh, group.along(*dim, input));
      });
}

LogicalResult Importer::importReduceScatter(Operation *op) {
  auto dim = getDimension(op, "scatter_dimension", op->getOperand(0));
  if (!dim || op->getNumOperands() != 1)
    return refuseMalformed(op);
  FailureOr<Combiner> combiner = getCombiner(op);
  if (failed(combiner))
    return failure();
  return replaceEach(
      rewriter, op, [&](const Group &group, Value input, Type type) {
        return ReduceScatterOp::create(rewriter, op->getLoc(), type, input,
                                       group.mesh, group.along(*dim, input),
                                       *combiner);
      });
}

LogicalResult Importer::importAllToAll(Operation *op) {
  auto split = getDimension(op, "split_dimension", op->getOperand(0));
  auto concat = getDimension(op, "concat_dimension", op->getOperand(0));
  if (!split || !concat)
    return refuseMalformed(op);
  Location loc = op->getLoc();
  auto build = [&](const Group &group, Value input, Type type) -> Value {
    SmallVector<int64_t> shape(getTensorType(input).getShape());
    int64_t size = getGroupSize(group.axes);
    if (*split != *concat || shape[*split] % size != 0 ||
        llvm::is_contained(shape, 0))
      return AllToAllOp::create(rewriter, loc, type, input, group.mesh,
                                group.along(*concat, input),
                                group.along(*split, input));
    // Ours needs two dimensions, so a new one takes the arriving blocks.
    shape.insert(shape.begin() + *split, 1);
    Value sent = buildReshape(rewriter, loc, input, shape);
    shape[*split] = size;
    shape[*split + 1] /= size;
    Value received = AllToAllOp::create(
        rewriter, loc, getTensorType(input).clone(shape), sent, group.mesh,
        group.along(*split, sent), group.along(*split + 1, sent));
    return buildReshape(rewriter, loc, received,
                        getTensorType(input).getShape());
  };
  return replaceEach(rewriter, op, build);
}

/// The indices along some axes that receive from each distance, modulo the
/// number of devices along them.
using Receivers = std::map<int64_t, std::set<int64_t>>;

/// Returns nothing unless all groups along `axes` exchange in the same way.
static std::optional<Receivers> getReceivers(const Mesh &mesh, AxisSpan axes,
                                             ArrayRef<int64_t> pairs) {
  int64_t size = getGroupSize(axes), count = 0;
  Receivers receivers;
  for (size_t i = 0; i < pairs.size(); i += 2) {
    int64_t from = mesh.getIndexInGroup(pairs[i], axes);
    int64_t to = mesh.getIndexInGroup(pairs[i + 1], axes);
    count += receivers[(to - from + size) % size].insert(to).second ? 2 : 0;
  }
  if (count * (mesh.getNumDevices() / size) != std::ssize(pairs))
    return std::nullopt;
  return receivers;
}

/// `received` on the devices whose index is among `indices`, else `otherwise`.
static Value buildKeepOn(OpBuilder &builder, Location loc, const Group &group,
                         const std::set<int64_t> &indices, Value received,
                         Value otherwise) {
  Value own = AxisIndexOp::create(builder, loc, group.mesh, group.axes), keeps;
  for (int64_t index : indices) {
    Value isIt = arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq,
                                       own, buildIndex(builder, loc, index));
    keeps = keeps ? arith::OrIOp::create(builder, loc, keeps, isIt) : isIt;
  }
  return buildMap(builder, loc, getElementTypeOrSelf(received),
                  {received, otherwise}, [&](OpBuilder &body, ValueRange both) {
                    return arith::SelectOp::create(body, loc, keeps, both[0],
                                                   both[1]);
                  });
}

/// One shift for each distance that occurs; a ring or a pipeline has one.
static Value buildPermutation(OpBuilder &builder, Location loc,
                              const Group &group, const Receivers &receivers,
                              Value input) {
  int64_t size = getGroupSize(group.axes);
  auto shift = [&](int64_t distance, bool wrap) -> Value {
    if (distance == 0)
      return input;
    return PermuteOp::create(builder, loc, input, group.mesh, group.axes,
                             group.axes, distance, wrap);
  };
  if (receivers.size() == 1) {
    const auto &[distance, indices] = *receivers.begin();
    int64_t count = std::ssize(indices);
    if (count == size)
      return shift(distance, /*wrap=*/true);
    if (count == size - distance && *indices.begin() == distance)
      return shift(distance, /*wrap=*/false);
    if (count == distance && *indices.rbegin() == distance - 1)
      return shift(distance - size, /*wrap=*/false);
  }
  Value result =
      buildFilled(builder, loc, tensor::getMixedSizes(builder, loc, input),
                  buildZero(builder, loc, getElementTypeOrSelf(input)));
  for (const auto &[distance, indices] : receivers)
    result = buildKeepOn(builder, loc, group, indices,
                         shift(distance, /*wrap=*/true), result);
  return result;
}

LogicalResult Importer::importPermute(Operation *op) {
  FailureOr<MeshOp> mesh = getMeshAround(op);
  if (failed(mesh))
    return failure();
  const Mesh &grid = mesh->getMesh();
  SmallVector<int64_t> pairs = getIntegers(op, "source_target_pairs");
  if (op->getNumOperands() != 1 || pairs.size() % 2 != 0 ||
      !llvm::all_of(pairs, [&](int64_t id) {
        return id >= 0 && id < grid.getNumDevices();
      }))
    return refuseMalformed(op);

  AxisList crossed;
  for (unsigned index = 0; index < grid.getAxes().size(); ++index) {
    AxisList axis{grid.getAxis(index)};
    if (llvm::any_of(llvm::seq(pairs.size() / 2), [&](size_t pair) {
          return grid.getIndexInGroup(pairs[2 * pair], axis) !=
                 grid.getIndexInGroup(pairs[2 * pair + 1], axis);
        }))
      crossed.push_back(axis.front());
  }
  for (const AxisList &axes : {crossed, getManualAxesAround(op)}) {
    std::optional<Receivers> receivers = getReceivers(grid, axes, pairs);
    if (!receivers || !coversAxes(axes, crossed))
      continue;
    rewriter.replaceOp(op,
                       buildPermutation(rewriter, op->getLoc(), {*mesh, axes},
                                        *receivers, op->getOperand(0)));
    return success();
  }
  return refuse(op)
         << "its pairs must be the same along axes that are not manual";
}

/// The only user of `tensor`, if that is such a step from it.
static std::optional<std::pair<Value, int64_t>>
matchUser(Value tensor, ScalarStep::Kind kind) {
  if (!tensor.hasOneUse() || tensor.user_begin()->getNumResults() != 1)
    return std::nullopt;
  Value result = tensor.user_begin()->getResult(0);
  std::optional<ScalarStep> step = matchScalarStep(result);
  if (!step || step->input != tensor || step->kind != kind)
    return std::nullopt;
  return std::pair(result, step->constant);
}

/// JAX spells the index along an axis as `id / stride % size`. Taken literally,
/// that would seem to vary along all axes.
LogicalResult Importer::importPartitionId(Operation *op) {
  FailureOr<MeshOp> mesh = getMeshAround(op);
  if (failed(mesh))
    return failure();
  const Mesh &grid = mesh->getMesh();
  Location loc = op->getLoc();
  Value id = op->getResult(0);
  if (getTensorType(id).getRank() != 0 || !getElementTypeOrSelf(id).isInteger())
    return refuseMalformed(op);
  auto buildIndexAlong = [&](AxisSpan axes) {
    Value index = axes.empty()
                      ? buildIndex(rewriter, loc, 0)
                      : AxisIndexOp::create(rewriter, loc, *mesh, axes);
    return buildIndexTensor(rewriter, loc, index, id.getType());
  };

  if (auto quotient = matchUser(id, ScalarStep::Kind::Quotient)) {
    if (auto remainder =
            matchUser(quotient->first, ScalarStep::Kind::Remainder)) {
      auto [index, size] = *remainder;
      std::optional<AxisRef> axis = findAxis(grid, quotient->second, size);
      if (size == 1)
        rewriter.replaceAllUsesWith(index, buildIndexAlong({}));
      else if (axis && axis->size == size)
        rewriter.replaceAllUsesWith(index, buildIndexAlong(AxisList{*axis}));
    }
  }
  AxisList all;
  for (unsigned index = 0; index < grid.getAxes().size(); ++index)
    all.push_back(grid.getAxis(index));
  rewriter.replaceOp(op, buildIndexAlong(all));
  return success();
}
