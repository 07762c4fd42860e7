//===- InsertReshards.cpp - Explicit reshards -----------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Explanations.h"
#include "Transforms/Common/Causes.h"
#include "Transforms/Common/FactorAxes.h"
#include "Transforms/Common/Functions.h"
#include "Transforms/Common/ManualRegions.h"
#include "Transforms/Common/Signature.h"
#include "Transforms/Partition/Repeats.h"
#include "meshwright/Dialect/Annotations.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "meshwright/Transforms/Partition.h"

namespace mlir::mw {
#define GEN_PASS_DEF_INSERTRESHARDS
#include "meshwright/Transforms/Partition/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

namespace {

/// A layout other than its own in which some uses need a value.
struct Demand {
  Layout layout;
  SmallVector<OpOperand *, 2> uses;
  /// The op before which it is made. That is in the value's own block, so a
  /// loop does not repeat the reshard of what it only reads.
  Operation *anchor;
  /// The demand that it is made from, or null for the value itself.
  Demand *source = nullptr;
  Value result = nullptr;
};

class ReshardInserter {
public:
  ReshardInserter(FunctionOpInterface function, MeshOp mesh)
      : function(function), mesh(mesh),
        costs(mesh.getMesh(), *meshwright::Machine::load(std::string(
                                  meshwright::Machine::defaultPreset))) {}

  void run();

private:
  FactorAxes inferSplit(const Computation &site);
  /// Returns whether the op agreed with all its tensors.
  bool visit(const Computation &site);
  void visit(const Transfer &site);
  void remarkOnFallback(const Computation &site);
  /// Returns whether the value has that layout already.
  bool demand(OpOperand *use, Layout layout);
  void planSources(Value value, MutableArrayRef<Demand> demands);

  double getBytes(Value value, const Layout &source, const Layout &target) {
    return getReshardCost(costs, cast<RankedTensorType>(value.getType()),
                          source, target)
        .bytes;
  }

  FunctionOpInterface function;
  MeshOp mesh;
  /// Only its bytes are used, which are the same on every machine.
  meshwright::CostModel costs;
  llvm::MapVector<Value, SmallVector<Demand, 1>> demandsByValue;
  SmallVector<Operation *> forwarders;
};

} // namespace

static bool isTensor(Value value) {
  return isa<RankedTensorType>(value.getType());
}

/// The results fix the parallel factors, and the set of unreduced axes. Which
/// reduced factor takes which of those is left to the operands.
FactorAxes ReshardInserter::inferSplit(const Computation &site) {
  const ShardingRule &rule = site.rule;
  FactorAxes fixed(rule.factors.size());
  AxisList unreduced;
  bool makesTensor =
      site.op->getNumResults() > 0 && isTensor(site.op->getResult(0));
  if (makesTensor) {
    for (auto [value, result] :
         llvm::zip_equal(site.op->getResults(), rule.results)) {
      if (!isTensor(value))
        continue;
      Layout layout = getLayout(value, mesh);
      extendFactorAxes(fixed, rule.project(result.dims, layout));
      if (unreduced.empty() && layout.combiner == result.combiner)
        unreduced = std::move(layout.unreduced);
    }
    // One result may be split where another is unreduced.
    if (rule.results.size() > 1)
      unreduced = subtractAxes(unreduced, meshwright::flattenAxes(fixed));
    if (unreduced.empty()) {
      rule.legalize(fixed);
      return fixed;
    }
  }

  SmallVector<std::pair<const OperandRule *, Layout>> operands;
  SmallVector<FactorAxes> suggestions;
  for (const OperandRule &operand : rule.operands) {
    if (!isTensor(operand.use->get()))
      continue;
    operands.emplace_back(&operand, getLayout(operand.use->get(), mesh));
    FactorAxes &axes =
        suggestions.emplace_back(rule.project(operand, operands.back().second));
    for (auto [factor, list] : llvm::zip_equal(rule.factors, axes))
      if (makesTensor)
        list = factor.leavesUnreduced()
                   ? getFreePrefix(list, subtractAxes(list, unreduced))
                   : AxisList();
  }

  std::optional<std::pair<double, FactorAxes>> best;
  for (const FactorAxes &first : suggestions) {
    FactorAxes axes = fixed;
    extendFactorAxes(axes, first);
    for (const FactorAxes &other : suggestions)
      extendFactorAxes(axes, other);
    assignUnreducedAxes(rule, axes, unreduced);
    rule.legalize(axes);
    double bytes = 0;
    for (auto &[operand, layout] : operands)
      bytes +=
          getBytes(operand->use->get(), layout, rule.getLayout(*operand, axes));
    if (!best || bytes < best->first)
      best = {bytes, std::move(axes)};
  }
  rule.legalize(fixed);
  return best ? best->second : fixed;
}

bool ReshardInserter::demand(OpOperand *use, Layout layout) {
  Value value = use->get();
  if (getLayout(value, mesh) == layout)
    return true;
  SmallVector<Demand, 1> &demands = demandsByValue[value];
  auto *same = llvm::find_if(
      demands, [&](const Demand &other) { return other.layout == layout; });
  Operation *anchor =
      value.getParentBlock()->findAncestorOpInBlock(*use->getOwner());
  if (!anchor)
    anchor = value.getParentBlock()->getTerminator();
  if (same == demands.end()) {
    demands.push_back({std::move(layout), {use}, anchor});
    return false;
  }
  same->uses.push_back(use);
  if (anchor->isBeforeInBlock(same->anchor))
    same->anchor = anchor;
  return false;
}

void ReshardInserter::remarkOnFallback(const Computation &site) {
  InFlightDiagnostic remark =
      emitRemark(site.op->getLoc())
      << "'" << getDisplayName(site.op).getValue()
      << "' has no sharding rule, so every device runs it whole";
  if (StringRef module = getModuleName(site.op->getLoc()); !module.empty())
    remark << " in " << module;
  for (const OperandRule &operand : site.rule.operands) {
    Value value = operand.use->get();
    Layout layout = getLayout(value, mesh);
    double bytes =
        getBytes(value, layout, Layout::getReplicated(layout.dims.size()));
    if (bytes > 0)
      remark << "; gathering " << value.getType() << " from "
             << layout.toString(mesh.getMesh()) << " sends "
             << static_cast<uint64_t>(std::ceil(bytes))
             << " bytes from each device";
  }
}

bool ReshardInserter::visit(const Computation &site) {
  if (!site.hasRule && mesh.getMesh().getNumDevices() > 1)
    remarkOnFallback(site);
  FactorAxes axes = inferSplit(site);
  bool agrees = true;
  for (const OperandRule &operand : site.rule.operands)
    if (isTensor(operand.use->get()))
      agrees &= demand(operand.use, site.rule.getLayout(operand, axes));
  // An op that cannot make a result as recorded makes what it can. Its users
  // come later, and reshard from that.
  for (auto [value, result] :
       llvm::zip_equal(site.op->getResults(), site.rule.results))
    if (isTensor(value))
      if (Layout made = site.rule.getLayout(result, axes);
          made != getLayout(value, mesh)) {
        setSharding(value, mesh.getShardingAttr(made));
        agrees = false;
      }
  return agrees;
}

void ReshardInserter::visit(const Transfer &site) {
  // An existing reshard is a demand like any other, so it can be shared.
  if (isa<ShardingConstraintOp, ReshardOp>(site.op)) {
    forwarders.push_back(site.op);
    if (site.op->use_empty())
      return;
  }
  for (OpOperand *source : site.edge.sources)
    demand(source, site.getLayout(mesh));
}

void ReshardInserter::planSources(Value value,
                                  MutableArrayRef<Demand> demands) {
  // Coarse layouts come first, since finer ones may be mere slices of them.
  llvm::sort(demands, [](const Demand &lhs, const Demand &rhs) {
    return std::pair(getGroupSize(lhs.layout.getVaryingAxes()), lhs.layout) <
           std::pair(getGroupSize(rhs.layout.getVaryingAxes()), rhs.layout);
  });
  Layout own = getLayout(value, mesh);
  for (Demand &current : demands) {
    double least = getBytes(value, own, current.layout);
    for (Demand &earlier : MutableArrayRef(demands.begin(), &current)) {
      double bytes = getBytes(value, earlier.layout, current.layout);
      if (bytes < least)
        std::tie(least, current.source) = std::pair(bytes, &earlier);
    }
  }

  for (Demand &current : llvm::reverse(demands))
    if (current.source &&
        current.anchor->isBeforeInBlock(current.source->anchor))
      current.source->anchor = current.anchor;
}

/// A result that ends up split further, as a gradient does under FSDP, would
/// otherwise be held at its larger size until the function returns.
static void shrinkResultEarly(Value value, const Layout &own, Demand &demand) {
  if (value.getDefiningOp() && value.hasOneUse() &&
      demand.anchor->hasTrait<OpTrait::IsTerminator>() &&
      getGroupSize(demand.layout.getSplitAxes()) >
          getGroupSize(own.getSplitAxes()))
    demand.anchor = value.getDefiningOp()->getNextNode();
}

void ReshardInserter::run() {
  // Transfers wait, as visiting a loop's body may change what it yields.
  SmallVector<Transfer> transfers;
  Repeats repeats;
  DenseSet<Operation *> agreeing;
  forEachSite(
      function,
      [&](Computation &&site) {
        if (visit(site))
          agreeing.insert(site.op);
      },
      [&](Transfer &&site) { transfers.push_back(std::move(site)); },
      [&](Operation *op) { return agreeing.contains(repeats.findFirst(op)); });
  for (const Transfer &site : transfers)
    visit(site);

  // All are planned before any is inserted, which keeps asking for the order of
  // two ops cheap.
  for (auto &[value, demands] : demandsByValue) {
    if (demands.size() > 1)
      planSources(value, demands);
    else
      shrinkResultEarly(value, getLayout(value, mesh), demands.front());
  }
  OpBuilder builder(function.getContext());
  for (auto &[value, demands] : demandsByValue) {
    for (Demand &current : demands) {
      builder.setInsertionPoint(current.anchor);
      current.result =
          ReshardOp::create(builder, getReshardLoc(*current.uses.front()),
                            current.source ? current.source->result : value,
                            mesh.getShardingAttr(current.layout));
      for (OpOperand *use : current.uses)
        use->set(current.result);
    }
  }
  for (Operation *op : forwarders) {
    op->replaceAllUsesWith(op->getOperands());
    op->erase();
  }
}

namespace {
struct InsertReshardsPass : mw::impl::InsertReshardsBase<InsertReshardsPass> {
  void runOnOperation() override {
    auto insert = [](FunctionOpInterface function, MeshOp mesh) {
      dropManualAxes(function, mesh);
      alignChunkShardings(function, mesh);
      ReshardInserter(function, mesh).run();
      return success();
    };
    if (failed(forEachFunctionToShard(getOperation(), insert)))
      signalPassFailure();
  }
};
} // namespace
