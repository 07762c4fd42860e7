//===- Search.cpp - Finds the shardings of one function -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Plan/AutoShard/Search.h"
#include "Dialect/StageSettings.h"
#include "Solver/Solver.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Common/Rewrites.h"
#include "Transforms/Common/Signature.h"
#include "Transforms/Plan/AutoShard/Objective.h"
#include "meshwright/Dialect/Annotations.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::search;
namespace solver = meshwright::solver;

/// In table entries: the size up to which layers stay apart and reshapes may
/// cut axes, and the size from which axes are searched a few at a time.
static constexpr double smallSearch = 4e6, largeSearch = 6e7;
/// They also are if their reshards need more plans than this.
static constexpr double manyPlans = 2e4;
/// And one at a time, once a turn of two needs more than this.
static constexpr double manyPlansInTurn = 1e6;

namespace {

/// The problem of where to put some of the atoms.
struct Round {
  std::shared_ptr<Space> space;
  Objective objective;
  Economy economy;
};

/// A solution, with what came of compiling it.
struct Plan {
  std::shared_ptr<Space> space;
  Assignment choices;
  /// Without overlap, and what the solver's problem takes overlap to save.
  double seconds, hiddenSeconds;
  /// As the solver's problem counts it.
  double modelledPeak;
  Footprint footprint;
  Economy economy;
};

class Searcher {
public:
  Searcher(Program &program, const meshwright::Machine &machine,
           const Options &options)
      : program(program), machine(machine), options(options),
        memoryLimit(options.memoryLimit == noMemoryLimit
                        ? machine.memory
                        : toCapacity(options.memoryLimit)),
        parameterLimit(toCapacity(options.parameterLimit)),
        economies(listEconomies(program)) {
    if (std::optional<AxisRef> axis = findStageAxis(program.mesh))
      numRanks = static_cast<double>(axis->size);
  }

  FailureOr<Outcome> run();
  bool tryPropagation(FunctionOpInterface copy, Outcome &outcome) const;

private:
  /// A capacity must be positive, and half a byte holds as little as none.
  static double toCapacity(auto bytes) {
    return std::max(static_cast<double>(bytes), 0.5);
  }
  bool isWithin(size_t numAtoms, double entries) const {
    return estimateTableEntries(program, numAtoms) <= entries * options.effort;
  }
  std::optional<Round> buildRound(AxisSpan free, double maxPlans,
                                  bool isThorough = false);
  void select(Round &round, const Economy &economy, double exposure);
  LogicalResult tryWithLittleRoom(Round &round, double exposure);
  // These return a lower bound.
  FailureOr<double> searchRound(Round &round);
  FailureOr<double> searchEconomies(Round &round, double exposure);
  FailureOr<double> searchWithinLimits(Round &round, bool isLastResort);
  FailureOr<double> searchByTurns(AxisList atoms);
  double getWorkBound() const;
  solver::Solution solve(const solver::Problem &problem, Assignment start,
                         double effort);
  FailureOr<Plan> compile(const Round &round, Assignment choices);

  /// The larger of the shares of the two limits that a plan takes.
  double getLoad(const Footprint &footprint) const {
    return std::max(footprint.peakBytes / memoryLimit,
                    footprint.parameterBytes / parameterLimit);
  }
  double getLoad(const Plan &plan) const { return getLoad(plan.footprint); }

  Program &program;
  const meshwright::Machine &machine;
  const Options &options;
  double memoryLimit, parameterLimit;
  /// The problem is that of all stages together, and the ranks of a pipeline
  /// share its time and its memory. Trials tell what the busiest really takes.
  double numRanks = 1;
  SmallVector<Economy> economies;
  ReshardTimes::Plans plans;
  /// The fastest that fits, or else the closest.
  std::optional<Plan> best;
  /// The solver's cost for the cheapest that fits, since the exposure was set.
  double leastCost = solver::forbidden;
  bool takesTurns = false;
  Progress progress{program.function.getContext()};
};

} // namespace

solver::Solution Searcher::solve(const solver::Problem &problem,
                                 Assignment start, double effort) {
  constexpr double workPerSolve = 6e9;
  solver::Options settings;
  auto scale = [&](double work) {
    return static_cast<solver::Work>(std::min(work * effort, 1e18));
  };
  settings.maxWork = scale(workPerSolve);
  settings.minWork = scale(static_cast<double>(settings.minWork));
  settings.start = std::move(start);
  settings.onProgress = [&](const solver::Solution &solution) {
    if (!progress.isDue())
      return;
    InFlightDiagnostic remark = progress.remark()
                                << "@" << program.function.getName() << ": ";
    if (!solution.fits())
      remark << "no plan fits yet";
    else if (takesTurns)
      remark << llvm::formatv("{0:e2} s a step", solution.cost);
    else
      remark << llvm::formatv("{0:e2} s a step, within {1:p1} of the best",
                              solution.cost, solution.getGap());
  };
  return solver::solve(problem, settings);
}

/// The last time of a profile is not one of the program's.
static double getPeak(ArrayRef<double> profile) {
  return profile.size() > 1 ? *llvm::max_element(profile.drop_back()) : 0;
}

/// Also keeps the plan if it is the best so far.
FailureOr<Plan> Searcher::compile(const Round &round, Assignment choices) {
  const auto &[space, objective, economy] = round;
  IRMapping copies;
  OwningOpRef<Operation *> module =
      program.function->getParentOp()->clone(copies);
  space->annotate(choices, copies);
  auto copy =
      cast<FunctionOpInterface>(copies.lookup(program.function.getOperation()));
  economy.getSettings(program.settings, memoryLimit).attachTo(copy);
  FailureOr<Footprint> footprint = compileTrial(copy, machine, options);
  if (failed(footprint))
    return failure();

  Plan plan{space,
            choices,
            economy.isFlexible && numRanks == 1
                ? footprint->estimatedSeconds
                : objective.getSeconds(choices, program.runs),
            objective.getHiddenSeconds(choices),
            getPeak(objective.problem.getProfile(choices)),
            *footprint,
            economy};
  auto getRank = [&](const Plan &ranked) {
    return std::pair(std::max(getLoad(ranked), 1.0), ranked.footprint.seconds);
  };
  if (!best || getRank(plan) < getRank(*best))
    best = plan;
  if (getLoad(plan) <= 1)
    leastCost = std::min(leastCost, plan.seconds - plan.hiddenSeconds);
  return plan;
}

/// The problem's memory is a little off from the compiled program's, so this
/// looks for the capacity at which the two meet. If nothing fits the limit, it
/// looks for the least capacity that something does fit, unless a leaner
/// economy is still to come.
FailureOr<double> Searcher::searchWithinLimits(Round &round,
                                               bool isLastResort) {
  solver::Problem &problem = round.objective.problem;
  constexpr unsigned maxAttempts = 7;
  constexpr double closeEnough = 0.99, hopelessEffort = 0.1;
  problem.capacities.back() = parameterLimit;
  bool isHopeless = false;
  double capacity = numRanks * memoryLimit, low = 0, high = solver::forbidden;
  double bound = solver::forbidden;
  Assignment start;
  for (unsigned attempt = 0; attempt < maxAttempts; ++attempt) {
    std::fill(problem.capacities.begin(), problem.capacities.end() - 1,
              toCapacity(capacity));
    solver::Solution solution = solve(
        problem, start, options.effort * (isHopeless ? hopelessEffort : 1));
    bound = std::min(bound, solution.bound);
    if (!isLastResort && !solution.fits())
      break;
    FailureOr<Plan> plan = compile(round, solution.choices);
    if (failed(plan))
      return failure();
    // Such a plan has been made to use the room that there is.
    if (round.economy.isFlexible && getLoad(*plan) <= 1)
      break;

    double fitted =
        plan->modelledPeak * memoryLimit / plan->footprint.peakBytes;
    if (getLoad(*plan) <= 1) {
      low = std::max(capacity, plan->modelledPeak);
      start = plan->choices;
      isHopeless = false;
    } else {
      high = std::min(high, plan->modelledPeak);
      if (!solution.fits())
        low = capacity;
      isHopeless |= attempt == 0 && !solution.fits();
    }
    capacity = !isHopeless && low < fitted && fitted < high ? fitted
                                                            : (low + high) / 2;
    if (low >= closeEnough * std::min(capacity, high) ||
        capacity == solver::forbidden)
      break;
  }
  return bound;
}

std::optional<Round> Searcher::buildRound(AxisSpan free, double maxPlans,
                                          bool isThorough) {
  auto space = std::make_shared<Space>(
      program, machine, plans,
      best ? best->space->getArrangements(best->choices) : Arrangements(), free,
      isThorough);
  std::optional<Objective> objective =
      buildObjective(*space, machine, economies.front(), maxPlans);
  if (!objective)
    return std::nullopt;
  return Round{std::move(space), std::move(*objective), economies.front()};
}

void Searcher::select(Round &round, const Economy &economy, double exposure) {
  if (economy.isFlexible || round.economy.isFlexible)
    round.objective =
        *buildObjective(*round.space, machine, economy, solver::forbidden);
  round.economy = economy;
  round.objective.setExposure(exposure);
}

/// A collective holds its buffers for as long as it overlaps. The problem does
/// not count that, and so fills the memory that hiding them would take. A plan
/// can then leave more room, or expect to hide less.
LogicalResult Searcher::tryWithLittleRoom(Round &round, double exposure) {
  constexpr double roomyLoad = 0.9, effort = 0.2;
  if (getLoad(*best) <= roomyLoad)
    return success();
  double capacity =
      best->modelledPeak * memoryLimit / best->footprint.peakBytes;
  for (auto [load, share] :
       {std::pair(roomyLoad, exposure), std::pair(1.0, std::sqrt(exposure))}) {
    select(round, economies.front(), share);
    solver::Problem &problem = round.objective.problem;
    llvm::fill(problem.capacities,
               toCapacity(load * std::min(capacity, numRanks * memoryLimit)));
    problem.capacities.back() = parameterLimit;
    solver::Solution solution = solve(problem, {}, effort * options.effort);
    if (solution.fits() && failed(compile(round, std::move(solution.choices))))
      return failure();
  }
  return success();
}

/// How much of its collectives a plan can hide depends on all its choices. So
/// this first takes them to be hidden. If the simulator finds that those of the
/// best plan are not, it solves again as if none were.
FailureOr<double> Searcher::searchRound(Round &round) {
  // Even hidden, a collective takes memory and launches, and the first is late.
  constexpr double leastExposure = 0.1, worthAnotherSolve = 0.02;
  double exposure =
      options.later.overlaps ? std::max(machine.overlapCost, leastExposure) : 1;
  FailureOr<double> bound = searchEconomies(round, exposure);
  if (succeeded(bound) && getLoad(*best) <= 1 && best->space == round.space &&
      best->hiddenSeconds - best->footprint.hiddenSeconds >
          worthAnotherSolve * best->footprint.seconds) {
    if (failed(tryWithLittleRoom(round, exposure)))
      return failure();
    bound = searchEconomies(round, 1);
  }
  if (failed(bound) || leastCost == solver::forbidden)
    return bound;
  // The simulator's choice is no slower than the solver's, and so inherits its
  // distance from the bound.
  return best->seconds - std::max(leastCost - *bound, 0.0);
}

FailureOr<double> Searcher::searchEconomies(Round &round, double exposure) {
  select(round, economies.front(), exposure);
  leastCost = solver::forbidden;
  solver::Problem &problem = round.objective.problem;
  llvm::fill(problem.capacities, solver::forbidden);
  solver::Solution unlimited = solve(problem, {}, options.effort);
  // The problem's count of memory is seldom off by this much.
  constexpr double hopeless = 1.5;
  if (economies.size() == 1 || getPeak(problem.getProfile(unlimited.choices)) <=
                                   hopeless * numRanks * memoryLimit) {
    FailureOr<Plan> plan = compile(round, std::move(unlimited.choices));
    if (failed(plan))
      return failure();
    if (getLoad(*plan) <= 1)
      return unlimited.bound;
  }

  constexpr double nearBound = 1.01;
  double bound = solver::forbidden;
  for (const Economy &economy : economies) {
    select(round, economy, exposure);
    bool fits = best && getLoad(*best) <= 1;
    FailureOr<double> own = searchWithinLimits(
        round, /*isLastResort=*/!fits && &economy == &economies.back());
    if (failed(own))
      return failure();
    bound = std::min(bound, *own);
    if (leastCost <= nearBound * unlimited.bound)
      break;
  }
  // No problem has counted a plan that recomputes only some layers.
  bool isPartial = program.settings.recompute == Recomputation::Auto &&
                   round.economy.recompute != Recomputation::None;
  return bound < solver::forbidden && !isPartial
             ? std::max(bound, unlimited.bound)
             : unlimited.bound;
}

FailureOr<double> Searcher::searchByTurns(AxisList atoms) {
  takesTurns = true;
  // Innermost first, and round the mesh until each atom has had its turns, or
  // no turn gains anything.
  bool takesPairs = atoms.size() > 2 && isWithin(2, largeSearch);
  std::reverse(atoms.begin(), atoms.end());
  size_t lastGain = 0;
  for (size_t turn = 0;
       turn < 2 * atoms.size() && turn < lastGain + atoms.size(); ++turn) {
    const Space *before = best ? best->space.get() : nullptr;
    std::optional<Round> round;
    if (takesPairs)
      round = buildRound(AxisSpan(atoms).first(2),
                         manyPlansInTurn * options.effort);
    takesPairs = round.has_value();
    if (!round)
      round = buildRound(AxisSpan(atoms).first(1), solver::forbidden);
    if (failed(searchRound(*round)))
      return failure();
    if (best->space.get() != before)
      lastGain = turn;
    std::rotate(atoms.begin(), atoms.begin() + 1, atoms.end());
  }
  // No round has seen all plans.
  return numRanks * getWorkBound();
}

/// The time of perfectly divided kernels.
double Searcher::getWorkBound() const {
  auto devices =
      static_cast<double>(MeshOp(program.mesh).getMesh().getNumDevices());
  double seconds = 0;
  for (const Step *step : program.originals.keys()) {
    Runs::OfBlock runs = program.runs.get(step->op->getBlock());
    for (meshwright::KernelWork work :
         program.backward.steps[step->index].kernels) {
      work.flops /= devices;
      work.bytes /= devices;
      seconds += runs.count * runs.weight * machine.estimateSeconds(work);
    }
  }
  return seconds;
}

/// Turns end in a local optimum, and the problem's figures are not exact, so
/// propagation sometimes does better. Returns whether it has replaced
/// `outcome`.
bool Searcher::tryPropagation(FunctionOpInterface copy,
                              Outcome &outcome) const {
  // A large model's search is not worth slowing for that, unless it has failed.
  if (outcome.summary.tiesLayers && !takesTurns && outcome.fits)
    return false;
  FailureOr<Footprint> footprint = propagateTrial(copy, machine, options);
  if (failed(footprint))
    return false;
  constexpr double worthTaking = 0.99;
  double load = std::max(getLoad(*footprint), 1.0);
  if (std::pair(load, footprint->seconds) >=
      std::pair(std::max(getLoad(outcome.footprint), 1.0),
                worthTaking * outcome.footprint.seconds))
    return false;

  SearchSummary &summary = outcome.summary;
  summary.estimateSeconds = footprint->estimatedSeconds;
  if (!outcome.fits || summary.boundSeconds > summary.estimateSeconds)
    summary.boundSeconds = std::min(getWorkBound(), summary.estimateSeconds);
  outcome.footprint = *footprint;
  outcome.fits = load <= 1;
  return true;
}

FailureOr<Outcome> Searcher::run() {
  AxisList atoms = findAtoms(program, /*followShapes=*/false);
  AxisList finer = findAtoms(program, /*followShapes=*/true);
  Outcome outcome;
  bool isSmall = isWithin(finer.size(), smallSearch);
  outcome.summary.tiesLayers = !isSmall && program.tieLayers();

  std::optional<Round> round;
  double maxPlans = manyPlans * options.effort;
  if (isSmall)
    round = buildRound(finer, maxPlans / 2, /*isThorough=*/true);
  if (!round && finer != atoms && isWithin(finer.size(), smallSearch))
    round = buildRound(finer, maxPlans);
  // Turns are slow too, and prove nothing, so the last attempt gets more.
  maxPlans *= atoms.size() <= 1 ? solver::forbidden : 3;
  if (!round && (atoms.size() <= 1 || isWithin(atoms.size(), largeSearch)))
    round = buildRound(atoms, maxPlans);
  FailureOr<double> bound = round ? searchRound(*round) : searchByTurns(atoms);
  if (failed(bound))
    return failure();

  outcome.fits = getLoad(*best) <= 1;
  const Plan &plan = *best;
  outcome.footprint = plan.footprint;
  outcome.summary.estimateSeconds = plan.seconds / numRanks;
  outcome.summary.boundSeconds = std::min(*bound, plan.seconds) / numRanks;
  plan.space->annotate(plan.choices, IRMapping());
  if (plan.economy.isFlexible)
    plan.economy.getSettings(program.settings, memoryLimit)
        .attachTo(program.function);
  return outcome;
}

FailureOr<Outcome> search::searchShardings(FunctionOpInterface function,
                                           MeshOp mesh,
                                           const meshwright::Machine &machine,
                                           const Options &options) {
  IRMapping copies;
  OwningOpRef<Operation *> original = function->getParentOp()->clone(copies);
  auto copy = cast<FunctionOpInterface>(copies.lookup(function.getOperation()));
  copies.clear();

  // An op may have to make its result in one layout and reshard it to the one
  // that its annotation asks for, so the annotation becomes a step of its own.
  IRRewriter rewriter(function.getContext());
  DenseMap<Value, ShardingAttr> wishes;
  SmallVector<Operation *> annotated;
  forEachSite(
      function,
      [&](Computation &&site) {
        if (site.op->hasAttr(MWDialect::shardingAttrName))
          annotated.push_back(site.op);
      },
      [](Transfer &&) {});
  for (Operation *op : annotated) {
    for (Value result : op->getResults())
      if (ShardingAttr wish = getSharding(result))
        wishes[result] = wish;
    detachAnnotations(rewriter, op);
  }

  Program program(function, mesh, machine, wishes);
  if (failed(program.analyze(options.grad
                                 ? options.later.createGrad(function.getName())
                                 : nullptr)))
    return failure();
  Searcher searcher(program, machine, options);
  FailureOr<Outcome> outcome = searcher.run();
  if (failed(outcome))
    return failure();

  if (searcher.tryPropagation(copy, *outcome)) {
    function.getFunctionBody().takeBody(copy.getFunctionBody());
    program.settings.attachTo(function);
    setSignature(function, Boundary::getArguments(copy),
                 Boundary::getResults(copy));
  } else {
    for (Value result : wishes.keys()) {
      auto constraint = cast<ShardingConstraintOp>(*result.user_begin());
      if (constraint.getSharding() == getSharding(result))
        rewriter.replaceOp(constraint, result);
    }
  }
  function->setAttr(SearchSummary::attrName,
                    outcome->summary.toAttribute(rewriter));
  return outcome;
}
