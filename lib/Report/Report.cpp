//===- Report.cpp - Gathering what the report says ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Report/Report.h"
#include "Dialect/StepSettings.h"
#include "Report/Pipeline.h"
#include "meshwright/Dialect/Annotations.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::report;

static Collective describeCollective(const Activity &activity,
                                     const Traffic &traffic, MeshOp mesh) {
  auto op = dyn_cast<CollectiveOpInterface>(activity.op);
  Collective collective{op ? op->getName().stripDialect() : "send",
                        traffic.axes,
                        traffic.bufferBytes,
                        activity.count,
                        activity.count * traffic.bytesSent,
                        activity.count * activity.seconds,
                        describePlace(activity.op->getLoc()),
                        op ? explainCollective(op)
                           : explainMessage(activity.op)};
  if (TransitionAttr moves = op ? op.getTransitionAttr() : nullptr)
    collective.move = {moves.getShape(), mesh.resolve(moves.getSource()),
                       mesh.resolve(moves.getTarget())};
  return collective;
}

/// Repeats differ only in the numbers within their names and places.
static void groupRepeats(MutableArrayRef<Collective> collectives) {
  using Key =
      std::tuple<StringRef, AxisList, double, Layout, Layout, std::string>;
  std::map<Key, size_t> groups;
  for (Collective &collective : collectives) {
    std::string words = llvm::join(collective.causes, "");
    llvm::erase_if(words, llvm::isDigit);
    Move move = collective.move.value_or(Move());
    Key key(collective.kind, collective.axes, collective.bufferBytes,
            move.source, move.target, words);
    collective.group = groups.try_emplace(key, groups.size()).first->second;
  }
}

/// No verifier reads locations, so a note may speak of some other mesh.
static bool isOnMesh(ShardingAttr sharding, MeshOp mesh) {
  auto exists = [&](AxisRefAttr axis) {
    std::optional<AxisRef> whole = mesh.getMesh().findAxis(axis.getName());
    return whole && whole->size % axis.getPreSize() == 0 &&
           whole->size / axis.getPreSize() % axis.getSize().value_or(1) == 0;
  };
  return sharding.getMesh() == mesh.getSymbolRef() &&
         llvm::all_of(sharding.getUnreduced(), exists) &&
         llvm::all_of(sharding.getDims(), [&](DimShardingAttr dim) {
           return llvm::all_of(dim.getAxes(), exists);
         });
}

/// Every op that partitioning or differentiation derives from another has its
/// location, so a decision is listed where it is first seen.
static std::vector<ShardedValue> collectValues(FunctionOpInterface function,
                                               MeshOp mesh) {
  std::vector<ShardedValue> values;
  DenseSet<Location> seen;
  auto add = [&](DecisionAttr decision, Location loc) {
    if (seen.insert(loc).second && isOnMesh(decision.getSharding(), mesh))
      values.push_back(
          {decision, mesh.resolve(decision.getSharding()), describePlace(loc)});
  };
  Operation *root = getDispatch(function) ? function->getParentOp() : function;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    forEachDecision(op->getLoc(), add);
    for (Region &region : op->getRegions())
      for (BlockArgument argument : region.getArguments())
        forEachDecision(argument.getLoc(), add);
  });
  return values;
}

static std::vector<Parameter> collectParameters(FunctionOpInterface function) {
  std::vector<Parameter> parameters;
  for (auto [index, type] : llvm::enumerate(function.getArgumentTypes())) {
    if (!function.getArgAttr(index, MWDialect::paramAttrName))
      continue;
    auto name =
        function.getArgAttrOfType<StringAttr>(index, MWDialect::nameAttrName);
    parameters.push_back({name ? name.str() : "arg" + std::to_string(index),
                          getGlobalArgument(function, index),
                          getTensorBytes(type),
                          getArgumentRanks(function, index)});
  }
  return parameters;
}

/// Unless the front end has counted them, token ids are the largest matrix of
/// integers that is no parameter.
static double countTokens(FunctionOpInterface function) {
  if (std::optional<double> counted = StepSettings::get(function).numTokens)
    return *counted;
  double tokens = 0;
  for (unsigned index : llvm::seq(function.getNumArguments())) {
    auto type =
        dyn_cast<RankedTensorType>(getGlobalArgument(function, index).type);
    if (type && type.getRank() == 2 && type.getElementType().isInteger() &&
        type.getElementTypeBitWidth() > CHAR_BIT &&
        !function.getArgAttr(index, MWDialect::paramAttrName))
      tokens = std::max<double>(tokens, getVolume(type.getShape()));
  }
  return tokens;
}

static std::optional<PlayedPipeline>
playIfPipelined(FunctionOpInterface function,
                const meshwright::Machine &machine) {
  if (DispatchOp dispatch = getDispatch(function))
    return playPipeline(dispatch, machine);
  return std::nullopt;
}

static MemoryUse describeMemory(FunctionOpInterface function) {
  if (getDispatch(function))
    function = cast<FunctionOpInterface>(
        estimateMemory(function).peakOp->getParentOp());
  return estimateMemory(function, classifyTensors(function));
}

Report::Report(FunctionOpInterface function, std::string machineName,
               meshwright::Machine machine)
    : function(function), functionName(function.getName()),
      mesh(getPartitionMesh(function).getMesh()),
      machineName(std::move(machineName)), machine(std::move(machine)),
      pipeline(playIfPipelined(function, this->machine)),
      step(estimateStep(function, this->machine)),
      simulation(pipeline ? pipeline->simulation
                          : simulateStep(function, this->machine, step)),
      memory(describeMemory(function)), tokens(countTokens(function)),
      parameters(collectParameters(function)),
      search(SearchSummary::read(function->getAttr(SearchSummary::attrName))) {
  double useful = StepSettings::get(function).modelFlops /
                  static_cast<double>(mesh.getNumDevices());
  if (simulation.seconds > 0)
    mfu = (useful > 0 ? useful : step.matmulFlops) / this->machine.flops /
          simulation.seconds;

  MeshOp meshOp = getPartitionMesh(function);
  for (const Activity &activity : step.activities)
    if (activity.traffic)
      collectives.push_back(
          describeCollective(activity, *activity.traffic, meshOp));
  groupRepeats(collectives);
  values = collectValues(function, meshOp);
}
