//===- Objective.cpp - The time and memory of each choice -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Time is what `mw-report` counts: kernels and collectives. Memory follows the
// lives of the tensors, their resharded copies and their gradients. It leaves
// out some temporaries of collectives and gradient rules, so a plan is compiled
// before it is taken to fit.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/Objective.h"
#include "Analysis/AttentionPrices.h"
#include "Analysis/OpCosts.h"
#include "Analysis/TrainingStep.h"
#include "Analysis/Trips.h"
#include "Transforms/Plan/AutoShard/TensorTerms.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;
using namespace meshwright::solver;

/// Too little to outweigh anything, but of equally fast plans it picks the one
/// that splits more.
static constexpr double secondsPerByteHeld = 1e-18;

namespace {
enum class WorkKind : uint8_t { Kernels, RingSends, ManualRegion, Halos };

class ProblemBuilder {
public:
  ProblemBuilder(Space &space, const meshwright::Machine &machine,
                 const Economy &economy, double maxPlans)
      : space(space), program(space.program), machine(machine),
        economy(economy), remakes(program, economy),
        terms(space, machine, maxPlans) {}

  std::optional<Objective> build() &&;

private:
  void addWork(const Step &step);
  void addAttention(const Step &step, AttentionOpInterface op);
  /// Adds a cost with an entry for each split of `step`. Tied steps with the
  /// same `kind` of cost share its table.
  void addForSplits(const Step &step, WorkKind kind,
                    function_ref<double(const FactorAxes &)> getEntry);
  void addScalarGradients();
  void addSource(const Tensor &tensor);
  void addState(const Tensor &parameter, const Term &bytes);
  void addFlow(const Flow &flow);
  void addReshard(const Flow &flow, Port from, Port to, Time sourceEnd,
                  const Use &use, unsigned numRepeats);
  /// Whether `tensor` and its gradient only pass from one op of a kernel to the
  /// next.
  bool isFused(const Tensor &tensor) const {
    const Step *maker = program.makers.lookup(&tensor).first;
    return maker && program.backward.steps[maker->index].isFused;
  }
  /// The same, for a tensor that is needed until `end`, and so may be saved.
  bool isFused(const Tensor &tensor, Time end) const {
    return isFused(tensor) && end <= program.getEnd() / 2;
  }
  unsigned countRepeats(const Flow &flow, const Use &use) const;

  /// Adds `scale` times `term` for each run of `block`.
  void addCost(Term term, double scale, Block *block, bool mayHide = false);
  void addUsage(Term term, Time begin, Time end, double scale = 1);
  /// The same, except during `gap`.
  void addUsageAround(Interval gap, const Term &term, Time begin, Time end);
  /// The size of a sum of gradients of `type`, over that of one.
  double getSumScale(RankedTensorType type) const;

  Space &space;
  const Program &program;
  const meshwright::Machine &machine;
  const Economy &economy;
  Remakes remakes;
  TensorTerms terms;
  Problem problem;
  std::vector<Objective::Place> places;
  std::map<std::tuple<const Step *, WorkKind, bool, bool>, Table> workTables;
  /// Tied layers add to the same terms.
  DenseMap<std::tuple<Variable, Variable, const void *, Region *, int>, size_t>
      costNumbers;
  DenseMap<std::tuple<Variable, Variable, const void *, uint64_t>, size_t>
      usageNumbers;
  /// Until when each tensor lives in the layout in which it was made.
  DenseMap<const Tensor *, Time> sourceEnds;
  /// When each tensor's gradient first exists in that layout.
  DenseMap<const Tensor *, Time> gradientBegins;
};
} // namespace

//===----------------------------------------------------------------------===//
// Costs and usages
//===----------------------------------------------------------------------===//

void ProblemBuilder::addCost(Term term, double scale, Block *block,
                             bool mayHide) {
  Runs::OfBlock place = program.runs.get(block);
  scale *= place.count * place.weight;
  if (scale == 0)
    return;
  auto [number, isNew] = costNumbers.try_emplace(
      {term.first, term.second, term.table.get(), place.branch, mayHide},
      problem.costs.size());
  if (isNew) {
    problem.costs.emplace_back(std::move(term)).scale = 0;
    places.push_back({place, mayHide});
  }
  problem.costs[number->second].scale += scale;
}

void ProblemBuilder::addUsage(Term term, Time begin, Time end, double scale) {
  if (begin >= end || scale == 0)
    return;
  // What is kept between the passes is then paid for by recomputing more.
  if (program.settings.recompute == Recomputation::Auto &&
      economy.recompute == Recomputation::Full && begin < program.forwardEnd &&
      program.forwardEnd < end)
    addCost(term, scale * program.backward.secondsPerSavedByte, program.passes);
  term.scale = scale;
  auto [number, isNew] =
      usageNumbers.try_emplace({term.first, term.second, term.table.get(),
                                llvm::bit_cast<uint64_t>(scale)},
                               problem.usages.size());
  if (isNew)
    problem.usages.push_back({std::move(term), {}});
  problem.usages[number->second].intervals.push_back({begin, end});
}

void ProblemBuilder::addUsageAround(Interval gap, const Term &term, Time begin,
                                    Time end) {
  if (gap.begin >= gap.end)
    return addUsage(term, begin, end);
  addUsage(term, begin, std::min(end, gap.begin));
  addUsage(term, std::max(begin, gap.end), end);
}

double ProblemBuilder::getSumScale(RankedTensorType type) const {
  Type own = type.getElementType();
  return getElementBytes(program.settings.getSumType(own)) /
         getElementBytes(own);
}

//===----------------------------------------------------------------------===//
// The program
//===----------------------------------------------------------------------===//

void ProblemBuilder::addForSplits(
    const Step &step, WorkKind kind,
    function_ref<double(const FactorAxes &)> getEntry) {
  Table &table =
      workTables[{program.originals.lookup(&step), kind,
                  program.backward.hasGradient(step), remakes.isRemade(step)}];
  if (!table) {
    auto entries = llvm::map_range(space.getSplits(step), getEntry);
    table = makeTable({entries.begin(), entries.end()});
  }
  addCost({space.getVariable(step), Term::none, table}, 1, step.op->getBlock(),
          /*mayHide=*/kind == WorkKind::RingSends);
}

void ProblemBuilder::addAttention(const Step &step, AttentionOpInterface op) {
  AttentionPrices::Passes passes{
      1.0 + program.backward.steps[step.index].numCopies +
          (remakes.isRemade(step) ? 1 : 0),
      program.backward.hasGradient(step) ? 1.0 : 0};
  if (op.isBackward())
    passes = {.backward = 1};
  auto getPrice = [&](const FactorAxes &axes) {
    size_t choice = &axes - space.getSplits(step).data();
    return AttentionPrices(op, axes, passes, space.times.costs, machine)
        .getPrice(op.getRing() || choice >= space.getFirstRing(step));
  };
  addForSplits(step, WorkKind::Kernels,
               [&](const FactorAxes &axes) { return getPrice(axes).seconds; });
  addForSplits(step, WorkKind::RingSends, [&](const FactorAxes &axes) {
    return getPrice(axes).hiddenSeconds;
  });
}

/// The share of the bytes in the tensors of `step` that one device has.
static double getByteShare(const Step &step, const FactorAxes &axes) {
  double whole = 0, local = 0;
  auto add = [&](const Tensor *tensor, const DimRules &dims) {
    if (!tensor)
      return;
    double bytes = getTensorBytes(tensor->type);
    whole += bytes;
    for (const DimRule &dim : dims)
      for (unsigned factor : dim.factors)
        if (int64_t size = step.rule.factors[factor].size; size > 0)
          bytes *= static_cast<double>(meshwright::getBlockExtent(
                       size, getGroupSize(axes[factor]))) /
                   static_cast<double>(size);
    local += bytes;
  };
  for (auto [tensor, operand] : llvm::zip(step.operands, step.rule.operands))
    add(tensor, operand.dims);
  for (auto [tensor, result] : llvm::zip(step.results, step.rule.results))
    add(tensor, result.dims);
  return whole > 0 ? local / whole : 1;
}

/// What a step takes apart from reshards: its kernels, the collectives of a
/// manual region, and halos.
void ProblemBuilder::addWork(const Step &step) {
  if (auto attention = dyn_cast<AttentionOpInterface>(step.op))
    return addAttention(step, attention);

  const ShardingRule &rule = step.rule;
  auto getShare = [&](const FactorAxes &axes) {
    return propagation::getLocalWork(rule, axes) /
           propagation::getLocalWork(rule, FactorAxes(rule.factors.size()));
  };
  const Backward::OfStep &work = program.backward.steps[step.index];
  size_t numRemade = remakes.isRemade(step) ? work.numForwardKernels : 0;
  if (!work.kernels.empty())
    addForSplits(step, WorkKind::Kernels, [&](const FactorAxes &axes) {
      double byteShare = getByteShare(step, axes), seconds = 0;
      for (auto [index, whole] : llvm::enumerate(work.kernels)) {
        meshwright::KernelWork local = whole;
        local.flops *= local.flops > 0 ? getShare(axes) : 0;
        local.bytes *= byteShare;
        seconds += (index < numRemade ? 2 : 1) * machine.estimateSeconds(local);
      }
      return seconds;
    });
  if (!work.traffic.empty())
    addForSplits(step, WorkKind::ManualRegion, [&](const FactorAxes &axes) {
      double seconds = 0;
      for (const Traffic &each : work.traffic)
        seconds += space.times.costs.estimateSeconds(
            each.kind, each.axes, each.bytesSent * getShare(axes));
      return seconds;
    });

  auto windows = program.windows.lookup(&step);
  if (windows.empty())
    return;
  addForSplits(step, WorkKind::Halos, [&](const FactorAxes &axes) {
    double seconds = 0;
    for (const propagation::PricedWindow &window : windows) {
      bool returns =
          program.backward.withGradient.contains(step.operands[window.operand]);
      seconds += (returns ? 2 : 1) *
                 propagation::getHaloCost(space.times.costs, step, window, axes)
                     .seconds;
    }
    return seconds;
  });
}

/// A scalar's gradient is summed where the scalar is made, over the axes that
/// split its users.
void ProblemBuilder::addScalarGradients() {
  using Read = std::pair<const Step *, const OperandRule *>;
  llvm::MapVector<Value, SmallVector<Read, 1>> readsByScalar;
  for (const Step *step : program.originals.keys())
    if (!step->isTransfer && program.backward.hasGradient(*step))
      for (auto [tensor, operand] :
           llvm::zip_equal(step->operands, step->rule.operands))
        if (!tensor && program.backward.active.contains(operand.use->get()))
          readsByScalar[operand.use->get()].emplace_back(step, &operand);

  constexpr auto kind = meshwright::CollectiveKind::AllReduce;
  for (auto &[scalar, reads] : readsByScalar) {
    for (auto [step, operand] : reads) {
      std::vector<double> seconds;
      for (const FactorAxes &axes : space.getSplits(*step)) {
        AxisList removed = step->rule.getRemovedAxes(*operand, axes);
        seconds.push_back(space.times.costs.estimateSeconds(
            kind, removed,
            getAmountSent(kind, getGroupSize(removed),
                          getElementBytes(scalar.getType()))));
      }
      // Users that are split alike share one sum, so each pays its part.
      addCost(
          {space.getVariable(*step), Term::none, makeTable(std::move(seconds))},
          1 / static_cast<double>(reads.size()), scalar.getParentBlock());
    }
  }
}

/// How often the backward pass repeats a reshard of `flow` for `use`. It makes
/// the block that holds the reshard again once for each op around it, at most.
unsigned ProblemBuilder::countRepeats(const Flow &flow, const Use &use) const {
  const Backward::OfStep &step = program.backward.steps[use.step->index];
  if (!step.remadeSlots[use.getSlot()])
    return 0;
  unsigned depth = 0;
  for (Operation *op = Value(flow.value).getParentBlock()->getParentOp();
       op != program.function; op = op->getParentOp())
    ++depth;
  return std::min(depth, std::max(step.numCopies, 1U));
}

/// Until `sourceEnd`, the tensor of `from` is there for `to` to share.
void ProblemBuilder::addReshard(const Flow &flow, Port from, Port to,
                                Time sourceEnd, const Use &use,
                                unsigned numRepeats) {
  RankedTensorType type = flow.tensor->type;
  Block *block = Value(flow.value).getParentBlock();
  Time begin = program.getReshardTime(flow, use), end = remakes.getEnd(use);
  bool isWeight = program.weights.contains(flow.tensor);
  bool isInMicrobatch = block == program.passes;
  bool isHoisted = isWeight && isInMicrobatch && economy.gathersOnce;
  OpOperand *total = getRunningTotal(use.step->op);
  bool isDeferred = economy.reducesOnce && isInMicrobatch &&
                    program.finalSteps.contains(use.step) &&
                    (!total || total->get() != flow.value);
  Interval gap = remakes.getGap(*flow.tensor);
  bool isRepeated =
      begin < gap.begin && gap.begin < gap.end && gap.end < end &&
      (isWeight ? economy.regathers : economy.recompute == Recomputation::Full);

  // What has left the loop over micro-batches has nothing to hide behind.
  bool isGradient = program.finalSteps.contains(use.step);
  bool isOnce = isHoisted || isDeferred;
  addCost(terms.getSeconds(type, from, to, /*isBackward=*/false),
          isOnce ? 1 / program.numMicrobatches
                 : 1 + std::max<unsigned>(numRepeats, isRepeated),
          block, isInMicrobatch && !isOnce && (isWeight || isGradient));
  addUsage(terms.getScratchBytes(type, from, to, /*isBackward=*/false), begin,
           begin + 1);
  Term copy = terms.getCopyBytes(type, from, to);
  if (isDeferred)
    addUsage(terms.getCopyBytes(type, to, from), 0, program.getEnd(),
             getSumScale(type));
  if (use.hasGradient) {
    isOnce = isWeight && isInMicrobatch && economy.reducesOnce;
    addCost(terms.getSeconds(type, from, to, /*isBackward=*/true),
            isOnce ? 1 / program.numMicrobatches : 1, block,
            isInMicrobatch && !isOnce && isWeight);
    if (isOnce)
      addUsage(copy, 0, program.getEnd(), getSumScale(type));
    Time backward = program.getBackwardTime(*use.step) + 1;
    addUsage(terms.getScratchBytes(type, from, to, /*isBackward=*/true),
             backward, backward + 1);
  }

  if (isHoisted)
    return addUsage(copy, 0, program.getEnd());
  addUsageAround(gap, copy, end, use.copyEnd);
  Time alone = std::max(begin, sourceEnd);
  addUsageAround(isRepeated ? gap : Interval(), copy, begin,
                 std::min(end, sourceEnd));
  addUsageAround(gap,
                 isFused(*flow.tensor, end) ? copy : terms.getBytes(type, to),
                 alone, end);
  // The copy is kept in place of what it was made from.
  if (!isRepeated && begin < gap.begin)
    addUsage(copy, std::max(alone, gap.begin), std::min(end, gap.end));
}

void ProblemBuilder::addFlow(const Flow &flow) {
  const Tensor &tensor = *flow.tensor;
  if (tensor.origin == Tensor::Origin::Constant) {
    // Any other operand of this kind becomes the result.
    for (const Use &use : flow.uses)
      if (OperandRole role = use.step->rule.operands[use.operands.front()].role;
          role == OperandRole::Read || role == OperandRole::Linear)
        addUsage(terms.getBytes(tensor.type, space.getPort(use)),
                 Program::getReshardTime(*use.step), use.end);
    return;
  }

  Port from = space.getSource(tensor);
  Time sourceEnd = sourceEnds.at(&tensor);
  if (std::optional<Port> hub = space.getHub(flow)) {
    Use all = flow.uses.front();
    unsigned numRepeats = 0;
    for (const Use &use : flow.uses) {
      numRepeats = std::max(numRepeats, countRepeats(flow, use));
      all.hasGradient |= use.hasGradient;
      all.end = std::max(all.end, remakes.getEnd(use));
      all.copyEnd = std::max(all.copyEnd, use.copyEnd);
    }
    addReshard(flow, from, *hub, sourceEnd, all, numRepeats);
    // The uses' gradients add up in the layout of the hub.
    if (all.hasGradient) {
      Time summed = program.getBackwardTime(*all.step) + 2;
      addUsage(terms.getBytes(tensor.type, *hub),
               std::exchange(gradientBegins[&tensor], summed), summed);
    }
    std::tie(from, sourceEnd) = std::pair(*hub, all.end);
  }
  for (const Use &use : flow.uses) {
    Port to = space.getPort(use);
    addReshard(flow, from, to, sourceEnd, use, countRepeats(flow, use));
    Time backward = program.getBackwardTime(*use.step);
    if (use.hasGradient && !Program::isView(*use.step) && !isFused(tensor))
      addUsage(terms.getBytes(tensor.type, to), backward, backward + 2);
  }
}

void ProblemBuilder::addState(const Tensor &parameter, const Term &bytes) {
  Time end = program.getEnd();
  addUsage(bytes, end, end + 1);
  FunctionOpInterface function = program.function;
  if (!isTrained(function, cast<BlockArgument>(parameter.value).getArgNumber()))
    return;
  Type element = parameter.type.getElementType();
  double size = getElementBytes(element);
  addUsage(bytes, 0, end, program.settings.getStateBytes(element) / size);
  addCost(bytes,
          program.settings.getUpdateBytes(element) / size /
              machine.memoryBandwidth,
          &function.front());
  if (program.numMicrobatches > 1 &&
      program.backward.withGradient.contains(&parameter))
    addUsage(bytes, 0, end, getSumScale(parameter.type));
}

void ProblemBuilder::addSource(const Tensor &tensor) {
  Term bytes = terms.getBytes(tensor.type, space.getSource(tensor));
  addCost(bytes, secondsPerByteHeld,
          &FunctionOpInterface(program.function).front());
  Time end = program.getEnd();
  const Step *maker = program.makers.lookup(&tensor).first;
  Time gradientEnd = maker ? program.getBackwardTime(*maker) + 1 : end;
  // A micro-batch adds a parameter's gradient to the sum at once.
  if (maker ? !isFused(tensor) : program.numMicrobatches == 1)
    addUsage(bytes, gradientBegins.lookup_or(&tensor, end), gradientEnd);

  if (!maker) {
    addUsage(bytes, 0, end);
    if (program.isParameter(tensor))
      addState(tensor, bytes);
    return;
  }
  Time begin = Program::getReshardTime(*maker) + 1;
  if (!Program::isView(*maker) && !isFused(tensor, sourceEnds.at(&tensor)))
    addUsageAround(remakes.getGap(tensor), bytes, begin,
                   sourceEnds.at(&tensor));
  // The backward pass of a loop starts each trip from what was carried into it.
  if (maker->isTransfer && isa<LoopLikeOpInterface>(maker->op) &&
      !maker->op->hasAttr(accumulatesAttrName) &&
      program.backward.withGradient.contains(&tensor))
    addUsage(bytes, begin, gradientEnd, getTripCount(maker->op));
}

std::optional<Objective> ProblemBuilder::build() && {
  problem.sizes = space.getSizes();
  problem.capacities.assign(program.getEnd() + 1, forbidden);

  for (const Tensor &tensor : program.graph.tensors) {
    auto [maker, result] = program.makers.lookup(&tensor);
    Time &end = sourceEnds[&tensor] = program.getEnd();
    if (maker && !Program::isView(*maker))
      end = program.backward.steps[maker->index].savedSlots[result]
                ? program.getBackwardTime(*maker) + 1
                : Program::getReshardTime(*maker) + 2;
  }
  for (const Flow &flow : program.flows) {
    Time &end = sourceEnds[flow.tensor];
    end = std::max(end, program.getReshardTime(flow, flow.uses.front()) + 1);
    for (const Use &use : flow.uses)
      if (use.hasGradient)
        gradientBegins[flow.tensor] = program.getBackwardTime(*use.step) + 2;
  }

  for (const Step *step : program.originals.keys())
    if (!step->isTransfer)
      addWork(*step);
  addScalarGradients();
  for (const Flow &flow : program.flows)
    addFlow(flow);
  for (const Tensor &tensor : program.graph.tensors)
    if (tensor.origin != Tensor::Origin::Constant)
      addSource(tensor);
  if (terms.hasGivenUp())
    return std::nullopt;
  terms.fillPricedTables();
  return Objective{std::move(problem), std::move(places)};
}

void Objective::setExposure(double share) {
  for (auto [term, place] : llvm::zip_equal(problem.costs, places))
    if (place.mayHide)
      term.scale *= share / exposure;
  exposure = share;
}

double Objective::getSeconds(const Assignment &choices,
                             const Runs &runs) const {
  DenseMap<Region *, double> seconds;
  for (auto [term, place] : llvm::zip_equal(problem.costs, places))
    seconds[place.runs.branch] += problem.getValue(term, choices) /
                                  place.runs.weight /
                                  (place.mayHide ? exposure : 1);
  return runs.getTotal(std::move(seconds));
}

double Objective::getHiddenSeconds(const Assignment &choices) const {
  double seconds = 0;
  for (auto [term, place] : llvm::zip_equal(problem.costs, places))
    if (place.mayHide)
      seconds += problem.getValue(term, choices) * (1 / exposure - 1);
  return seconds;
}

std::optional<Objective>
search::buildObjective(Space &space, const meshwright::Machine &machine,
                       const Economy &economy, double maxPlans) {
  return ProblemBuilder(space, machine, economy, maxPlans).build();
}
