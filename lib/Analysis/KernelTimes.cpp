//===- KernelTimes.cpp - The kernels that ops become ----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/KernelTimes.h"
#include "Analysis/NcclForms.h"
#include "Dialect/StepSettings.h"
#include "meshwright/Dialect/AsyncOps.h"
#include "meshwright/Dialect/ManualOps.h"
#include "meshwright/Dialect/PipelineOps.h"
#include "meshwright/Dialect/RaggedOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::mw;
using meshwright::KernelWork;
using meshwright::Precision;

static Precision getPrecision(Type type) {
  if (auto complex = dyn_cast_or_null<ComplexType>(type))
    type = complex.getElementType();
  if (!type)
    return Precision::F32;
  if (type.isBF16())
    return Precision::BF16;
  double bytes = getElementBytes(type);
  return bytes > 4   ? Precision::F64
         : bytes > 2 ? Precision::F32
         : bytes > 1 ? Precision::F16
                     : Precision::F8;
}

static KernelWork toKernelWork(const OpWork &work) {
  return {work.flops, getPrecision(work.flopType),
          work.bytesRead + work.bytesWritten, work.headSize, work.keysPerQuery};
}

KernelWork mw::getKernelWork(Operation *op) {
  return toKernelWork(getWork(op));
}

/// Whether the results of `op` stand for its operands.
static bool isView(Operation *op) {
  return isa<ReshardOp, ShardingConstraintOp, ToGlobalOp, ToLocalOp>(op) ||
         (op->getNumResults() > 0 && getViewed(op->getOpResult(0)));
}

/// Whether `op` makes a new tensor of operands that it needs in memory.
static bool copiesOperands(Operation *op) {
  return isa<tensor::ConcatOp, tensor::InsertSliceOp, tensor::PadOp>(op);
}

/// Whether no kernel can take in the op that makes an operand of `user`.
static bool stopsFusion(Operation *user) {
  return copiesOperands(user) ||
         (user->getNumResults() > 0 && getViewed(user->getOpResult(0)));
}

Kernels::Role Kernels::classify(Operation *op, const OpWork &work) {
  if (work.flops > 0)
    return Role::Product;
  if (sendsData(op) || op->hasTrait<OpTrait::IsTerminator>() ||
      isa<BarrierOp, CallOpInterface, CustomGradientOp, ManualOp,
          RaggedAllToAllOp, RaggedWaitOp, RecomputeOp, RegionBranchOpInterface,
          StartOp, WaitOp>(op) ||
      isa<BeginPassOp, DispatchOp, EndPassOp, PassOp, PipelineOp, ReceiveOp,
          SendOp>(op))
    return Role::Boundary;
  if (isView(op) || isa<tensor::EmptyOp>(op) ||
      op->hasTrait<OpTrait::ConstantLike>() ||
      llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
    return Role::Free;
  if (copiesOperands(op))
    return Role::Sink;
  return getMovement(op).fuses || op->hasTrait<OpTrait::Elementwise>() ||
                 isa<CollectiveOpInterface>(op)
             ? Role::Map
             : Role::Sink;
}

/// The node that computes `value` or what it is a view of, or null.
const Kernels::Node *Kernels::findMaker(Value value) const {
  while (true) {
    auto number = numbers.find(value.getDefiningOp());
    if (number == numbers.end())
      return nullptr;
    const Node &node = nodes[number->second];
    if (node.role != Role::Free || !isView(node.op))
      return &node;
    value = node.op->getOperand(0);
  }
}

/// Whether only nodes for which `holds` is true read the results of `op` and
/// their views.
bool Kernels::allReaders(Operation *op,
                         function_ref<bool(const Node &)> holds) const {
  SmallVector<Operation *> users(op->getUsers());
  while (!users.empty()) {
    auto number = numbers.find(users.pop_back_val());
    if (number == numbers.end())
      return false;
    const Node &user = nodes[number->second];
    if (user.role == Role::Free && isView(user.op))
      llvm::append_range(users, user.op->getUsers());
    else if (!holds(user))
      return false;
  }
  return true;
}

double Kernels::getReadBytes(Value value) const {
  double bytes = getTensorBytes(value.getType());
  const Node *maker = findMaker(value);
  return maker ? std::min(bytes, maker->inlinedBytes.value_or(bytes)) : bytes;
}

static bool isPadded(LocalSliceOp op) {
  return llvm::any_of(llvm::zip_equal(op.getInput().getType().getShape(),
                                      op.getType().getShape()),
                      [](auto extents) {
                        auto [whole, block] = extents;
                        return block > 0 && whole % block != 0;
                      });
}

/// The tensors that `op` uses, or for one that is made again its own sources.
SmallVector<Value> Kernels::findSources(Operation *op) const {
  llvm::SmallSetVector<Value, 8> sources;
  auto add = [&](Value operand) {
    auto number = numbers.find(operand.getDefiningOp());
    if (number != numbers.end() && nodes[number->second].inlinedBytes)
      sources.insert_range(nodes[number->second].sources);
    else if (isa<TensorType>(operand.getType()))
      sources.insert(operand);
  };
  llvm::for_each(op->getOperands(), add);
  visitUsedValuesDefinedAbove(op->getRegions(),
                              [&](OpOperand *use) { add(use->get()); });
  return llvm::to_vector(sources);
}

/// A map that reads less than it writes, as a fill or a broadcast does, is not
/// worth storing. Nor is one that reads hardly more, as the steps of an
/// activation function do, or a transposition or fill that only products read.
void Kernels::inlineCheapMaps() {
  // Beside one tensor, a normalisation reads a few numbers for each row.
  constexpr double slack = 1.125;
  for (Node &node : nodes) {
    if (node.role == Role::Free && node.op->getNumOperands() == 0)
      node.inlinedBytes = 0;
    if (node.role != Role::Map)
      continue;
    // A device's block of an argument is read where it lies.
    if (isa<LocalSliceOp>(node.op) && !findMaker(node.op->getOperand(0)) &&
        allReaders(node.op, [](const Node &user) {
          return user.role != Role::Boundary;
        }))
      node.isStored = isPadded(cast<LocalSliceOp>(node.op));
    double bytes = 0;
    SmallVector<Value> sources = findSources(node.op);
    for (Value source : sources)
      bytes += getReadBytes(source);
    bool isViewed = llvm::any_of(node.op->getUsers(), isView);
    auto takesItIn = [&](const Node &user) {
      if (user.role == Role::Product)
        return bytes == 0 || (getMovement(node.op).rearranges() &&
                              llvm::is_contained(node.op->getUsers(), user.op));
      return (user.role == Role::Map || user.role == Role::Sink) &&
             (bytes == 0 || !copiesOperands(user.op)) &&
             bytes < node.work.bytesWritten * (isViewed ? 1 : slack);
    };
    if (allReaders(node.op, takesItIn)) {
      node.inlinedBytes = bytes;
      if (bytes > 0)
        node.sources.assign(sources.begin(), sources.end());
      node.isStored = false;
    }
  }
}

void Kernels::joinMaps() {
  llvm::IntEqClasses classes(nodes.size());
  unsigned stretch = 0;
  for (auto [number, node] : llvm::enumerate(nodes)) {
    stretch += node.role >= Role::Product;
    node.stretch = stretch;
    if (node.role != Role::Map && node.role != Role::Sink)
      continue;
    SmallVector<const Node *> makers;
    for (Value operand : node.op->getOperands())
      if (const Node *maker = findMaker(operand);
          maker && maker->stretch == stretch)
        makers.push_back(maker);
    for (const Node *maker : makers)
      node.depth =
          std::max(node.depth, maker->depth + (maker->role == Role::Sink));
    for (const Node *maker : makers)
      if (maker->role == Role::Map && maker->depth == node.depth &&
          maker->inlinedBytes != 0)
        classes.join(number, maker - nodes.data());
  }
  for (auto [number, node] : llvm::enumerate(nodes))
    node.kernel = classes.findLeader(number);
  // A map that other kernels make again needs its sources in memory.
  DenseSet<Operation *> madeElsewhere;
  for (Node &node : llvm::reverse(nodes)) {
    if (node.role != Role::Map)
      continue;
    if (llvm::none_of(node.op->getUsers(), stopsFusion) &&
        allReaders(node.op, [&](const Node &user) {
          return user.kernel == node.kernel && !madeElsewhere.contains(user.op);
        }))
      node.isStored = false;
    else if (node.inlinedBytes)
      madeElsewhere.insert(node.op);
  }
}

void Kernels::findLastReaders() {
  DenseMap<unsigned, unsigned> ends;
  for (unsigned number : llvm::reverse(llvm::seq<unsigned>(nodes.size()))) {
    Node &node = nodes[number];
    node.lastReader = ends.try_emplace(node.kernel, number).first->second;
    if (!node.isStored)
      allReaders(node.op, [&](const Node &user) {
        node.lastReader = std::max(node.lastReader, user.lastReader);
        return true;
      });
  }
}

/// The first op of a kernel that reads a tensor pays for it.
void Kernels::shareOutWork() {
  DenseSet<std::pair<unsigned, Value>> read;
  DenseSet<unsigned> launched;
  for (Node &node : nodes) {
    if (node.role == Role::Free || node.role == Role::Boundary ||
        node.inlinedBytes)
      continue;
    double bytes = 0;
    for (Value operand : findSources(node.op)) {
      const Node *maker = findMaker(operand);
      if ((!maker || maker->inlinedBytes || maker->kernel != node.kernel) &&
          read.insert({node.kernel, operand}).second)
        bytes += getReadBytes(operand);
    }
    KernelWork &part = node.part.emplace(toKernelWork(node.work));
    part.bytes = std::min(bytes, node.work.bytesRead) +
                 (node.isStored ? node.work.bytesWritten : 0);
    part.launches = launched.insert(node.kernel).second;
  }
}

/// An eager engine copies what a group of collectives sends into one buffer,
/// and copies the results out of another wherever their blocks are interleaved.
static double getBucketBytes(Operation *op) {
  auto wait = dyn_cast<WaitOp>(op);
  auto start = dyn_cast_or_null<StartOp>(
      wait && wait.getNumResults() > 0 ? wait.getPending()[0].getDefiningOp()
                                       : op);
  if (!start || start.getNumResults() < 2)
    return 0;
  double bytes = 0;
  for (auto [sent, collective] :
       llvm::zip_equal(start.getSent(), start.getCollectives())) {
    if (!wait)
      bytes += getTensorBytes(sent.getType());
    else if (isa<AllGatherOp, AllToAllOp>(collective))
      bytes += getTensorBytes(collective.getResult(0).getType());
  }
  return bytes;
}

Kernels::Kernels(Block &block) {
  size_t numOps = block.getOperations().size();
  nodes.reserve(numOps);
  numbers.reserve(numOps);
  for (Operation &op : block) {
    unsigned number = numbers[&op] = nodes.size();
    OpWork work = mw::getWork(&op);
    // A device's own block of a tensor is all that it reads of it.
    if (isa<LocalSliceOp>(op))
      work.bytesRead = work.bytesWritten;
    nodes.push_back({&op, classify(&op, work), work});
    nodes.back().kernel = number;
  }
  auto function = block.getParent()->getParentOfType<FunctionOpInterface>();
  if (function && StepSettings::get(function).isEager) {
    for (Node &node : nodes)
      node.work.scratchBytes += getBucketBytes(node.op);
  } else {
    inlineCheapMaps();
    joinMaps();
  }
  findLastReaders();
  shareOutWork();
}

std::optional<KernelWork> Kernels::getWork(Operation *op) const {
  return nodes[numbers.at(op)].part;
}

bool Kernels::isStored(Operation *op) const {
  return nodes[numbers.at(op)].isStored;
}

Operation *Kernels::getLastReader(Operation *op) const {
  return nodes[nodes[numbers.at(op)].lastReader].op;
}
