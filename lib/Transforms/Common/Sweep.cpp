//===- Sweep.cpp - The reverse sweep --------------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Common/Sweep.h"
#include "Analysis/Activity.h"
#include "Analysis/TrainingStep.h"
#include "Gradients/Cotangents.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::mw;

namespace {

/// The values that a sweep, and those nested in it, find cotangents for.
struct Activity {
  DenseSet<Value> values;
  /// Where the sweep ends, if not at the block's boundary.
  Value seed;
};

/// Keeps the cotangents of one block. Subclasses say where primals come from.
class Sweep : public ReverseSweep {
public:
  Sweep(Block &block, const OpBuilder &at,
        std::shared_ptr<const Activity> activity);
  ~Sweep() override { marker->erase(); }
  Sweep(const Sweep &) = delete;
  Sweep &operator=(const Sweep &) = delete;

  OpBuilder &getBuilder() final { return builder; }
  bool isActive(Value value) const final {
    return activity->values.contains(value);
  }
  Value getPrimal(Value value) final;
  Value takeCotangent(Value value) final;
  Value takeAccumulator(Value value) final;
  SmallVector<CotangentTerm, 1> takeTerms(Value value) final;
  void accumulate(CotangentTerm term) final;
  std::unique_ptr<ReverseSweep> enter(Block &nested, const OpBuilder &at,
                                      PrimalSource source, Value seed) final;
  LogicalResult run() final;
  SmallVector<CotangentTerm> takeRemainingTerms() final;

  /// Notes an error that was emitted where no result could report it.
  virtual void setFailed() { hasFailed = true; }

protected:
  /// The primal of `value`, or null if its op is to be recomputed.
  virtual Value findPrimal(OpBuilder &at, Value value) = 0;

  /// Copies `op` into the backward pass, with all that it needs.
  Operation *recompute(Operation *op);

  Block &block;
  SpecialRule special;

private:
  bool hasCotangent(Operation *op) const;

  OpBuilder builder;
  /// Stands before what the current rule builds, and primals go before it. That
  /// way they dominate even the regions of ops that the rule has created.
  Operation *marker;
  std::shared_ptr<const Activity> activity;
  IRMapping primals;
  llvm::MapVector<Value, SmallVector<CotangentTerm, 1>> terms;
  bool hasFailed = false;
};

class NestedSweep final : public Sweep {
public:
  NestedSweep(Block &block, const OpBuilder &at,
              std::shared_ptr<const Activity> activity, Sweep &parent,
              PrimalSource source)
      : Sweep(block, at, std::move(activity)), parent(parent),
        source(std::move(source)) {}

  Operation *getPrimalOp(Operation *op) override { return recompute(op); }
  void setFailed() override { parent.setFailed(); }

private:
  Value findPrimal(OpBuilder &at, Value value) override {
    if (Value supplied = source ? source(at, value) : nullptr)
      return supplied;
    return value.getParentBlock() == &block ? nullptr : parent.getPrimal(value);
  }

  Sweep &parent;
  PrimalSource source;
};

class FunctionSweep final : public Sweep {
public:
  FunctionSweep(Block &body, const OpBuilder &at,
                std::shared_ptr<const Activity> activity, SpecialRule rule)
      : Sweep(body, at, std::move(activity)) {
    special = std::move(rule);
  }

  Operation *getPrimalOp(Operation *op) override { return op; }

private:
  Value findPrimal(OpBuilder &, Value value) override { return value; }
};

} // namespace

Sweep::Sweep(Block &block, const OpBuilder &at,
             std::shared_ptr<const Activity> activity)
    : block(block), builder(at),
      marker(UnrealizedConversionCastOp::create(
          builder, builder.getUnknownLoc(), TypeRange(), ValueRange())),
      activity(std::move(activity)) {}

std::unique_ptr<ReverseSweep> Sweep::enter(Block &nested, const OpBuilder &at,
                                           PrimalSource source, Value seed) {
  std::shared_ptr<const Activity> nestedActivity = activity;
  if (seed) {
    auto narrowed = std::make_shared<Activity>();
    narrowed->seed = seed;
    for (Value value : Dependencies(nested).findDependents(seed))
      if (isActive(value))
        narrowed->values.insert(value);
    nestedActivity = std::move(narrowed);
  }
  return std::make_unique<NestedSweep>(nested, at, std::move(nestedActivity),
                                       *this, std::move(source));
}

std::unique_ptr<ReverseSweep> mw::createFunctionSweep(Block &body,
                                                      const OpBuilder &at,
                                                      DenseSet<Value> active,
                                                      SpecialRule special) {
  return std::make_unique<FunctionSweep>(
      body, at,
      std::make_shared<Activity>(Activity{std::move(active), nullptr}),
      std::move(special));
}

//===----------------------------------------------------------------------===//
// Primals
//===----------------------------------------------------------------------===//

Operation *Sweep::recompute(Operation *root) {
  OpBuilder at(marker);
  // A worklist, since a chain of ops may be deeper than the stack.
  SmallVector<Operation *> stack = {root};
  while (!stack.empty()) {
    Operation *op = stack.back();
    size_t depth = stack.size();
    auto require = [&](OpOperand *use) {
      Value value = use->get();
      if (primals.contains(value))
        return;
      if (Value primal = findPrimal(at, value))
        primals.map(value, primal);
      else
        stack.push_back(value.getDefiningOp());
    };
    for (OpOperand &use : op->getOpOperands())
      require(&use);
    visitUsedValuesDefinedAbove(op->getRegions(), require);
    if (stack.size() > depth)
      continue;

    stack.pop_back();
    if (primals.contains(op))
      continue;
    if (!isRepeatable(op)) {
      op->emitOpError("may have side effects, so the backward pass cannot "
                      "compute it again; move it out of the enclosing region");
      setFailed();
    }
    at.clone(*op, primals);
  }
  return primals.lookup(root);
}

Value Sweep::getPrimal(Value value) {
  if (primals.contains(value))
    return primals.lookup(value);
  OpBuilder at(marker);
  if (Value primal = findPrimal(at, value))
    primals.map(value, primal);
  else
    recompute(value.getDefiningOp());
  return primals.lookup(value);
}

//===----------------------------------------------------------------------===//
// Cotangents
//===----------------------------------------------------------------------===//

SmallVector<CotangentTerm, 1> Sweep::takeTerms(Value value) {
  auto *found = terms.find(value);
  if (found == terms.end())
    return {};
  return std::exchange(found->second, {});
}

Value Sweep::takeCotangent(Value value) {
  Value sum;
  for (const CotangentTerm &term : takeTerms(value))
    sum = buildSum(builder, value.getLoc(), sum, completeTerm(builder, term));
  return sum;
}

Value Sweep::takeAccumulator(Value value) {
  Value complete;
  for (CotangentTerm &term : takeTerms(value)) {
    if (term.isComplete())
      complete = term.value;
    else
      accumulate(std::move(term));
  }
  return complete;
}

void Sweep::accumulate(CotangentTerm term) {
  if (!term.value || !isActive(term.primal))
    return;
  SmallVector<CotangentTerm, 1> &known = terms[term.primal];
  for (CotangentTerm &other : known) {
    if (other.addsTo(term)) {
      other.value =
          buildSum(builder, term.primal.getLoc(), other.value, term.value);
      return;
    }
  }
  known.push_back(std::move(term));
}

SmallVector<CotangentTerm> Sweep::takeRemainingTerms() {
  SmallVector<CotangentTerm> remaining;
  for (auto &[primal, known] : terms.takeVector())
    llvm::append_range(remaining, known);
  return remaining;
}

//===----------------------------------------------------------------------===//
// The sweep
//===----------------------------------------------------------------------===//

/// Whether `op` has a cotangent to pass on.
bool Sweep::hasCotangent(Operation *op) const {
  return llvm::any_of(op->getResults(), [&](Value result) {
    const auto *found = terms.find(result);
    return result != activity->seed && found != terms.end() &&
           !found->second.empty();
  });
}

static LogicalResult reportNoGradient(Operation *op) {
  InFlightDiagnostic error = op->emitOpError(
      "has no gradient, but lies between a parameter and the loss");
  error.attachNote() << "give it one with 'mw.custom_gradient', or cut the "
                        "path with 'mw.stop_gradient'";
  return error;
}

LogicalResult Sweep::run() {
  // Rules add ops to a function's own block, and may replace their op.
  SmallVector<Operation *> ops(llvm::make_pointer_range(block));
  for (Operation *op : llvm::reverse(ops)) {
    if (!hasCotangent(op))
      continue;
    auto differentiable = dyn_cast<GradientOpInterface>(op);
    if (!differentiable)
      return reportNoGradient(op);
    marker->moveBefore(builder.getBlock(), builder.getInsertionPoint());
    std::optional<LogicalResult> done =
        special ? special(op, *this) : std::nullopt;
    if (failed(done ? *done : differentiable.buildGradient(*this)) || hasFailed)
      return failure();
  }
  return success();
}
