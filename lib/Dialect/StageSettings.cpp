//===- StageSettings.cpp - How a program is pipelined ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/StageSettings.h"

using namespace mlir;
using namespace mlir::mw;
using pipeline::Schedule;

std::optional<unsigned> StageSettings::getTiedArgument(unsigned result) const {
  if (result >= ties.size() || ties[result] < 0)
    return std::nullopt;
  return ties[result];
}

meshwright::Result<Schedule> StageSettings::makeSchedule() const {
  return Schedule::fromText(schedule, numRanks, numStages, numMicrobatches);
}

std::shared_ptr<const Schedule> StageSettings::getSchedule() const {
  // Every estimate of a rank's memory asks.
  using Key = std::tuple<std::string, int64_t, int64_t, int64_t>;
  thread_local std::pair<Key, std::shared_ptr<const Schedule>> last;
  Key key(schedule, numRanks, numStages, numMicrobatches);
  if (last.first != key)
    last = {key, std::make_shared<Schedule>(std::move(*makeSchedule()))};
  return last.second;
}

std::optional<StageSettings> StageSettings::read(Attribute attr) {
  auto entries = dyn_cast_or_null<DictionaryAttr>(attr);
  if (!entries)
    return std::nullopt;
  auto getCount = [&](StringRef key) -> int64_t {
    auto count = entries.getAs<IntegerAttr>(key);
    return count && count.getType().isSignlessInteger(64) ? count.getInt() : 0;
  };
  auto axis = entries.getAs<StringAttr>("axis");
  auto schedule = entries.getAs<StringAttr>("schedule");
  if (!axis || !schedule)
    return std::nullopt;
  StageSettings settings{axis, schedule, getCount("ranks"), getCount("stages"),
                         getCount("microbatches")};
  if (auto ties = entries.getAs<DenseI64ArrayAttr>("ties"))
    settings.ties = ties;
  if (settings.numRanks < 1 || settings.numStages < 1 ||
      settings.numMicrobatches < 1)
    return std::nullopt;
  return settings;
}

std::optional<StageSettings> StageSettings::get(Operation *op) {
  if (!isa<ModuleOp>(op))
    op = op->getParentOfType<ModuleOp>();
  return op ? read(op->getDiscardableAttr(stagesAttrName)) : std::nullopt;
}

void StageSettings::attachTo(ModuleOp module) const {
  Builder builder(module);
  NamedAttrList entries;
  entries.set("axis", builder.getStringAttr(axis));
  entries.set("schedule", builder.getStringAttr(schedule));
  entries.set("ranks", builder.getI64IntegerAttr(numRanks));
  entries.set("stages", builder.getI64IntegerAttr(numStages));
  entries.set("microbatches", builder.getI64IntegerAttr(numMicrobatches));
  if (!ties.empty())
    entries.set("ties", builder.getDenseI64ArrayAttr(ties));
  module->setDiscardableAttr(stagesAttrName,
                             entries.getDictionary(module.getContext()));
}

std::optional<AxisRef> mw::findStageAxis(MeshOp mesh) {
  std::optional<StageSettings> settings = StageSettings::get(mesh);
  return settings ? mesh.getMesh().findAxis(settings->axis) : std::nullopt;
}

bool mw::usesStageAxis(Operation *op) {
  auto conflicts = [op](FlatSymbolRefAttr name, AxisListAttr axes) {
    if (!StageSettings::get(op))
      return false;
    MeshOp mesh = MeshOp::lookup(op, name);
    std::optional<AxisRef> axis = findStageAxis(mesh);
    return axis && conflictsWithAny(*axis, mesh.resolve(axes));
  };
  if (auto index = dyn_cast<AxisIndexOp>(op))
    return conflicts(index.getMeshAttr(), index.getAxes());
  auto collective = dyn_cast<CollectiveOpInterface>(op);
  return collective &&
         conflicts(collective.getMeshAttr(), collective.getGroupAxes());
}

static LogicalResult verifySettings(Operation *op, Attribute attr) {
  std::optional<StageSettings> settings = StageSettings::read(attr);
  if (!settings || !isa<ModuleOp>(op))
    return emitError(op->getLoc(), "'")
           << stagesAttrName
           << "' must be on a module, and hold what mw-describe-stages writes";
  if (meshwright::Result<Schedule> made = settings->makeSchedule(); !made)
    return emitError(op->getLoc(), made.getError().message);
  return success();
}

static bool isRankAt(Operation *op, int64_t rank) {
  std::optional<StageSettings> settings = StageSettings::get(op);
  return settings && rank >= 0 && rank < settings->numRanks;
}

std::optional<LogicalResult> mw::verifyStageAttribute(Operation *op,
                                                      NamedAttribute attr) {
  if (attr.getName() == stagesAttrName)
    return verifySettings(op, attr.getValue());
  if (attr.getName() == cutAttrName) {
    if (isa<BarrierOp>(op) && isa<UnitAttr>(attr.getValue()))
      return success();
    return op->emitOpError() << attr.getName() << " must be a barrier's unit";
  }
  if (attr.getName() != rankAttrName)
    return std::nullopt;
  auto rank = dyn_cast<IntegerAttr>(attr.getValue());
  if (isa<FunctionOpInterface>(op) && rank &&
      rank.getType().isSignlessInteger(64) && isRankAt(op, rank.getInt()))
    return success();
  return emitError(op->getLoc())
         << attr.getName()
         << " must be on a function, and one of the ranks in '"
         << stagesAttrName << "'";
}

std::optional<LogicalResult>
mw::verifyStageAttribute(Operation *function, NamedAttribute attr,
                         function_ref<InFlightDiagnostic()> emitError) {
  if (attr.getName() == totalAttrName)
    return isa<UnitAttr>(attr.getValue())
               ? success()
               : emitError() << "'" << totalAttrName << "' takes no value";
  if (attr.getName() != ranksAttrName)
    return std::nullopt;
  auto list = dyn_cast<DenseI64ArrayAttr>(attr.getValue());
  ArrayRef<int64_t> ranks = list ? list.asArrayRef() : ArrayRef<int64_t>();
  if (!ranks.empty() &&
      std::ranges::adjacent_find(ranks, std::greater_equal()) == ranks.end() &&
      ranks.front() >= 0 && isRankAt(function, ranks.back()))
    return success();
  return emitError() << "'" << ranksAttrName << "' must list ranks of '"
                     << stagesAttrName << "', in order";
}
