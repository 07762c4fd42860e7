//===- Backward.cpp - What the backward pass will need --------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/Backward.h"
#include "Analysis/Activity.h"
#include "Analysis/TrainingStep.h"
#include "Analysis/Trips.h"
#include "Builders/Tensors.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Common/ManualRegions.h"
#include "Transforms/Common/Residuals.h"
#include "meshwright/Dialect/Ops.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;

/// Marks the ops of the forward pass, and the copies that repeat them.
static constexpr StringLiteral forwardMark = "forward";

static bool isInCustomBackward(Operation *op) {
  while (auto custom = op->getParentOfType<CustomGradientOp>()) {
    if (custom.getBackward().isAncestor(op->getParentRegion()))
      return true;
    op = custom;
  }
  return false;
}

static void addWork(Backward::OfStep &step, Operation *op, MeshOp mesh,
                    KernelTimes &kernels) {
  if (std::optional<meshwright::KernelWork> work = kernels.getWork(op))
    step.kernels.push_back(*work);
  if (std::optional<Traffic> traffic = getTraffic(op, mesh))
    step.traffic.push_back(std::move(*traffic));
}

Backward::Backward(const Graph &graph, MeshOp mesh,
                   const meshwright::Machine &machine)
    : machine(machine) {
  KernelTimes kernels(machine);
  for (const Step &step : graph.steps) {
    llvm::SmallBitVector none(step.results.size() + step.operands.size());
    steps.push_back(
        {.savedSlots = none, .remadeSlots = none, .fusedSlots = none});
    // Such an op counts only if differentiation turns out to keep it.
    if (!isInCustomBackward(step.op))
      addWork(steps.back(), step.op, mesh, kernels);
    steps.back().isFused =
        !kernels.getKernels(step.op->getBlock()).isStored(step.op);
    steps.back().numForwardKernels = steps.back().kernels.size();
  }
}

/// The step that `loc` was tagged with. Rules give what they build the location
/// of their op.
static const Step *getStep(Location loc) {
  auto tag = loc->findInstanceOf<OpaqueLoc>();
  return tag ? OpaqueLoc::getUnderlyingLocationOrNull<const Step *>(tag)
             : nullptr;
}

/// Names a value in a way that outlasts the rewriting of its op.
using ValueName = std::pair<const Step *, unsigned>;

static std::optional<ValueName> nameValue(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    if (isa<FunctionOpInterface>(argument.getOwner()->getParentOp()))
      return ValueName(nullptr, argument.getArgNumber());
    return std::nullopt;
  }
  if (const Step *step = getStep(value.getLoc()))
    return ValueName(step, cast<OpResult>(value).getResultNumber());
  return std::nullopt;
}

/// A trip of such a loop runs its own backward pass, as straight code does.
static void inlineOneTrip(scf::ForOp loop) {
  if (!loop->hasAttr(accumulatesAttrName))
    return;
  IRRewriter rewriter(loop);
  SmallVector<Value> arguments = {loop.getLowerBound()};
  llvm::append_range(arguments, loop.getInitArgs());
  Operation *yield = loop.getBody()->getTerminator();
  rewriter.inlineBlockBefore(loop.getBody(), loop, arguments);
  rewriter.replaceOp(loop, yield->getOperands());
  rewriter.eraseOp(yield);
}

/// Tags the copy of each step's op, and returns the names of each step's slots.
static std::vector<SmallVector<std::optional<ValueName>>>
tagSteps(const Graph &graph, Operation *root, const IRMapping &copies) {
  SetVector<Operation *> forwarders;
  for (const Step &step : graph.steps) {
    Operation *copy = copies.lookup(step.op);
    if (isa<ShardingConstraintOp, ReshardOp, BarrierOp>(copy)) {
      forwarders.insert(copy);
    } else if (!step.isTransfer) {
      copy->setLoc(OpaqueLoc::get<const Step *>(&step, copy->getLoc()));
      copy->setDiscardableAttr(forwardMark, UnitAttr::get(copy->getContext()));
    }
  }
  for (Operation *op : forwarders)
    op->replaceAllUsesWith(op->getOperands());
  root->walk(inlineManualRegion);
  root->walk(inlineOneTrip);

  std::vector<SmallVector<std::optional<ValueName>>> names(graph.steps.size());
  for (const Step &step : graph.steps) {
    if (step.isTransfer)
      continue;
    for (Value result : copies.lookup(step.op)->getResults())
      names[step.index].push_back(nameValue(result));
    for (const OperandRule &operand : step.rule.operands)
      names[step.index].push_back(
          nameValue(copies.lookup(operand.use->getOwner())
                        ->getOperand(operand.use->getOperandNumber())));
  }
  for (Operation *op : forwarders)
    op->erase();
  return names;
}

/// Where a manual region was, only shapes and dependencies matter here.
static void replaceBoundary(Operation *op) {
  if (!isa<ToLocalOp, ToGlobalOp>(op))
    return;
  IRRewriter rewriter(op);
  Value value = op->getOperand(0);
  for (auto [dim, from, to] :
       llvm::enumerate(getTensorType(value).getShape(),
                       getTensorType(op->getResult(0)).getShape()))
    value = to > from ? buildPadAlong(rewriter, op->getLoc(), value, dim, 0,
                                      to - from)
                      : buildSliceAlong(rewriter, op->getLoc(), value, dim,
                                        rewriter.getIndexAttr(0), to);
  rewriter.replaceOp(op, value);
}

static DenseSet<Value> findActiveValues(FunctionOpInterface function) {
  SmallVector<Value> parameters;
  for (BlockArgument argument : function.getArguments())
    if (function.getArgAttr(argument.getArgNumber(), MWDialect::paramAttrName))
      parameters.push_back(argument);
  Block &body = function.front();
  return Dependencies(body).findActive(parameters,
                                       body.getTerminator()->getOperand(0));
}

void Backward::findRemade(FunctionOpInterface function, Operation *forwardEnd,
                          StepFinder addSteps) {
  if (!forwardEnd ||
      StepSettings::get(function).recompute == Recomputation::None)
    return;
  Residuals residuals(function, forwardEnd);
  KernelTimes kernels(machine);
  double seconds = 0, savedBytes = 0;
  for (size_t segment : llvm::seq(residuals.getNumSegments())) {
    for (Recomputation level :
         {Recomputation::Selective, Recomputation::Full}) {
      Residuals::Choice choice = residuals.choose(segment, level);
      double sign = level == Recomputation::Full ? 1 : -1;
      savedBytes -= sign * choice.keptBytes;
      for (Operation *op : choice.remade) {
        seconds += sign * kernels.getSeconds(op);
        addSteps(op, remade[llvm::to_underlying(level)]);
      }
    }
  }
  secondsPerSavedByte =
      savedBytes > 0 ? std::max(seconds / savedBytes, 0.0) : 0;
}

void Backward::analyzeHeld(const Graph &graph, FunctionOpInterface function,
                           Operation *forwardEnd) {
  DenseMap<Operation *, SmallVector<const Step *, 1>> stepsByOp;
  for (const Step &step : graph.steps)
    stepsByOp[forwardEnd->getBlock()->findAncestorOpInBlock(*step.op)]
        .push_back(&step);
  findRemade(function, forwardEnd,
             [&](Operation *op, DenseSet<const Step *> &found) {
               found.insert_range(stepsByOp[op]);
             });
}

LogicalResult Backward::analyze(const Graph &graph,
                                FunctionOpInterface function, MeshOp mesh,
                                std::unique_ptr<Pass> grad) {
  IRMapping copies;
  OwningOpRef<Operation *> module = function->getParentOp()->clone(copies);
  auto names = tagSteps(graph, *module, copies);
  module->walk(replaceBoundary);
  auto pm = PassManager::on<ModuleOp>(function.getContext());
  pm.enableVerifier(false);
  pm.addPass(std::move(grad));
  if (failed(pm.run(*module)))
    return failure();
  active = findActiveValues(function);
  for (const Tensor &tensor : graph.tensors)
    if (!tensor.value || active.contains(tensor.value))
      withGradient.insert(&tensor);

  // The backward pass is all that follows the loss.
  auto copy = cast<FunctionOpInterface>(copies.lookup(function.getOperation()));
  Block &body = copy.front();
  Operation *loss = body.getTerminator()->getOperand(0).getDefiningOp();
  auto isBackward = [&](Operation *op) {
    return op &&
           (!loss || loss->isBeforeInBlock(body.findAncestorOpInBlock(*op)));
  };
  KernelTimes kernels(machine);
  // Where a kernel makes a forward result again, it needs that op's operands.
  DenseSet<Operation *> fused;
  std::function<void(Operation *, const Step *)> markOperands =
      [&](Operation *op, const Step *step) {
        for (Value operand : op->getOperands()) {
          if (auto barrier = operand.getDefiningOp<BarrierOp>())
            operand =
                barrier->getOperand(cast<OpResult>(operand).getResultNumber());
          std::optional<ValueName> name = nameValue(operand);
          if (!name)
            continue;
          Operation *maker = operand.getDefiningOp();
          bool isFused = maker && !isBackward(maker) &&
                         !kernels.getKernels(maker->getBlock()).isStored(maker);
          if (isFused && fused.insert(maker).second)
            markOperands(maker, name->first);
          OfStep &own = steps[step->index];
          auto &slots = isFused             ? own.fusedSlots
                        : isBackward(maker) ? own.remadeSlots
                                            : own.savedSlots;
          for (auto [slot, slotName] : llvm::enumerate(names[step->index]))
            if (slotName == name)
              slots.set(slot);
        }
      };
  walkTensorOps(body.getParentOp(), [&](Operation *op) {
    const Step *step = getStep(op->getLoc());
    if (!step || !isBackward(op))
      return;
    OfStep &backward = steps[step->index];
    addWork(backward, op, mesh, kernels);
    // An elementwise op on tensors has moved into a generic by now.
    if (op->hasAttr(forwardMark) ||
        (isa<linalg::GenericOp>(op) &&
         llvm::any_of(op->getRegion(0).getOps(), [](Operation &nested) {
           return nested.hasAttr(forwardMark);
         }))) {
      backward.remadeSlots.set();
      ++backward.numCopies;
    }
    markOperands(op, step);
  });
  findRemade(copy, findForwardEnd(copy),
             [](Operation *op, DenseSet<const Step *> &found) {
               if (const Step *step = getStep(op->getLoc()))
                 found.insert(step);
             });
  return success();
}
