//===- ControlFlow.cpp - Loops and branches as StableHLO ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Export/Exporter.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::mw;

Exporter::Values Exporter::exportFor(scf::ForOp loop, ValueRange operands) {
  Value end = operands[1], step = operands[2];
  Values inits = {operands.front()};
  llvm::append_range(inits, operands.drop_front(loop.getNumControlOperands()));
  Operation *op =
      builder.createOp("while", ValueRange(inits).getTypes(), inits, {}, 2);
  builder.fill(op->getRegion(0), op->getResultTypes(), [&](ValueRange carried) {
    return Values{builder.compare("LT", carried.front(), end)};
  });
  builder.fill(op->getRegion(1), op->getResultTypes(), [&](ValueRange carried) {
    Values next = exportBlock(*loop.getBody(), carried);
    next.insert(next.begin(), builder.binary("add", carried.front(), step));
    return next;
  });
  return op->getResults().drop_front();
}

/// StableHLO's condition only decides, and passes nothing on.
std::optional<Exporter::Values> Exporter::exportWhile(scf::WhileOp loop,
                                                      ValueRange operands) {
  Block &condition = *loop.getBeforeBody();
  Operation *op =
      builder.createOp("while", operands.getTypes(), operands, {}, 2);
  bool passesOn =
      llvm::equal(loop.getConditionOp().getArgs(), condition.getArguments());
  // What is resharded on its way to the body is then made again, by each user.
  auto getPassedOn = [&](ValueRange carried) {
    if (passesOn)
      return Values(carried);
    Values values = exportBlock(condition, carried);
    return isBroken ? values : Values(llvm::drop_begin(values));
  };
  if (!passesOn && !isMemoryEffectFree(loop))
    return std::nullopt;
  builder.fill(op->getRegion(0), op->getResultTypes(), [&](ValueRange carried) {
    return Values(
        ArrayRef<Value>(exportBlock(condition, carried)).take_front());
  });
  builder.fill(op->getRegion(1), op->getResultTypes(), [&](ValueRange carried) {
    return exportBlock(*loop.getAfterBody(), getPassedOn(carried));
  });
  return getPassedOn(op->getResults());
}

/// An index out of range takes the last branch.
Exporter::Values Exporter::exportSwitch(scf::IndexSwitchOp branch,
                                        Value index) {
  ArrayRef<int64_t> cases = branch.getCases();
  Value chosen = builder.position(std::ssize(cases));
  for (auto [number, value] : llvm::enumerate(cases))
    chosen =
        builder.select(builder.compare("EQ", index, builder.position(value)),
                       builder.position(static_cast<int64_t>(number)), chosen);
  auto types = llvm::map_to_vector(branch.getResultTypes(),
                                   [&](Type type) { return convert(type); });
  Operation *op = builder.createOp(
      "case", types, builder.convert(chosen, builder.getI32Type()), {},
      cases.size() + 1);
  for (auto [number, region] : llvm::enumerate(op->getRegions())) {
    Block &source = number < cases.size() ? branch.getCaseBlock(number)
                                          : branch.getDefaultBlock();
    builder.fill(region, {},
                 [&](ValueRange) { return exportBlock(source, {}); });
  }
  return op->getResults();
}
