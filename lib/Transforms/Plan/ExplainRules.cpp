//===- ExplainRules.cpp - Shows each op's sharding rule -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Analysis/Sites.h"
#include "meshwright/Transforms/Plan.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::mw {
#define GEN_PASS_DEF_EXPLAINRULES
#include "meshwright/Transforms/Plan/Passes.h.inc"
} // namespace mlir::mw

using namespace mlir;
using namespace mlir::mw;

static void explain(Computation &&site) {
  std::string text;
  llvm::raw_string_ostream(text) << site.rule;
  emitRemark(site.op->getLoc())
      << site.op->getName() << ": " << (site.hasRule ? text : "no rule");
}

namespace {
struct ExplainRulesPass : mw::impl::ExplainRulesBase<ExplainRulesPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<FunctionOpInterface>())
      forEachSite(function, explain, [](Transfer &&) {});
    markAllAnalysesPreserved();
  }
};
} // namespace
