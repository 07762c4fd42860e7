//===- CustomCalls.cpp - Calls that bring Shardy's rule -------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The rule is read from its text, as in
//
//   #sdy.op_sharding_rule<([ij, k], [k])->([i, j]) {i=2, j=4, k=8}
//                         reduction={k} need_replication={j}, custom>
//
//===----------------------------------------------------------------------===//

#include "Rules/StableHlo/Family.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::mw;
using namespace mlir::mw::hlo;

namespace {
class RuleReader {
public:
  RuleReader(StringRef text, Description &rule) : text(text), rule(rule) {}

  LogicalResult read();

private:
  LogicalResult readSizes();
  LogicalResult readKind(StringRef keyword, FactorKind kind);
  LogicalResult readDim(StringRef names, DimRule &dim);
  template <typename TensorRules>
  LogicalResult readTensors(StringRef lists, TensorRules &tensors);

  StringRef text;
  Description &rule;
  llvm::StringMap<unsigned> factors;
};
} // namespace

/// The entries of the list in braces that follows `keyword`.
static SmallVector<StringRef> findList(StringRef text, StringRef keyword) {
  SmallVector<StringRef> entries;
  llvm::SplitString(
      text.split(keyword).second.split('{').second.split('}').first, entries,
      ", ");
  return entries;
}

LogicalResult RuleReader::readSizes() {
  for (StringRef entry : findList(text, "->")) {
    auto [name, digits] = entry.split('=');
    int64_t size = 0;
    if (digits.getAsInteger(10, size))
      return failure();
    factors[name] = rule.addFactor(size);
    // Unknown code cannot be told to leave padding out.
    rule.factors.back().evenOnly = true;
  }
  return success();
}

LogicalResult RuleReader::readKind(StringRef keyword, FactorKind kind) {
  for (StringRef name : findList(text, keyword)) {
    if (!factors.contains(name))
      return failure();
    rule.factors[factors[name]].kind = kind;
  }
  return success();
}

/// A name is a letter, which `_` and a number may follow.
LogicalResult RuleReader::readDim(StringRef names, DimRule &dim) {
  while (!names.empty() && names != "*") {
    StringRef name = names.take_front(names.find_if(llvm::isAlpha, 1));
    if (!factors.contains(name))
      return failure();
    dim.factors.push_back(factors[name]);
    names = names.drop_front(name.size());
  }
  return success();
}

template <typename TensorRules>
LogicalResult RuleReader::readTensors(StringRef lists, TensorRules &tensors) {
  if (lists.count('[') != tensors.size())
    return failure();
  for (auto &tensor : tensors) {
    StringRef list;
    std::tie(list, lists) = lists.split('[').second.split(']');
    SmallVector<StringRef> dims;
    llvm::SplitString(list, dims, ", ");
    if (dims.size() != tensor.dims.size())
      return failure();
    for (auto [names, dim] : llvm::zip_equal(dims, tensor.dims))
      if (failed(readDim(names, dim)))
        return failure();
  }
  return success();
}

LogicalResult RuleReader::read() {
  auto [operands, results] = text.split("->");
  return failure(
      failed(readSizes()) || failed(readTensors(operands, rule.operands)) ||
      failed(readTensors(results, rule.results)) ||
      failed(readKind("reduction", FactorKind::Reduced)) ||
      failed(readKind("need_replication", FactorKind::Unsplittable)) ||
      failed(readKind("permutation", FactorKind::Unsplittable)));
}

static LogicalResult describeCustomCall(Operation *op, Description &rule) {
  std::string text = getText(op->getAttr("sdy.sharding_rule"));
  if (failed(RuleReader(text, rule).read()))
    return failure();
  // The rule does not say what would complete a result that lacks a factor.
  for (auto [index, factor] : llvm::enumerate(rule.factors))
    for (const ResultRule &result : rule.results)
      if (factor.kind == FactorKind::Parallel && !hasFactor(result.dims, index))
        factor.kind = FactorKind::Unsplittable;
  return success();
}

void hlo::addCustomCalls(OpKinds &kinds) {
  kinds["stablehlo.custom_call"] = {.describe = describeCustomCall,
                                    .minOperands = 0};
}
