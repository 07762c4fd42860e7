//===- Bands.cpp - Masks that hide distant keys ---------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A comparison of positions that depends only on the distance from the query to
// the key changes its answer at one distance. Between such distances, whatever
// the code makes of the answers is constant. So evaluating it at a few tells
// which keys it hides, however the mask is spelled.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Import/Attention/Attention.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <set>

using namespace mlir;
using namespace mlir::mw;

/// A logit this low has the weight zero, beside any that is not masked.
static constexpr double maskingLogit = -1e9;
/// Sums of a few such positions and offsets do not overflow 32 bits.
static constexpr int64_t maxPosition = int64_t{1} << 28;

namespace {
/// A sum of the two positions and a constant, by their coefficients.
struct Sum {
  int64_t query = 0, key = 0, offset = 0;

  Sum plus(const Sum &other, int64_t sign) const {
    return {query + sign * other.query, key + sign * other.key,
            offset + sign * other.offset};
  }
  int64_t getLeast() const { return std::min({query, key, offset}); }
  bool isSmall() const {
    return std::abs(query) <= 1 && std::abs(key) <= 1 &&
           std::abs(offset) <= maxPosition;
  }
};

class BandFinder {
public:
  explicit BandFinder(Attention &attention) : attention(attention) {}

  Band run();

private:
  /// Empty if it depends on more than the distance.
  using Number = std::optional<double>;

  void findSum(Value value);
  void findDifference(arith::CmpIOp op);
  Number get(Value value);
  Number compute(Operation *op);
  Number getLogit(int64_t at);

  Attention &attention;
  DenseMap<Value, Sum> sums;
  /// Of the two sides of each comparison that depends on the distance alone.
  DenseMap<Operation *, Sum> differences;
  /// The key's position less the query's, and what is known there.
  int64_t distance = 0;
  DenseMap<Value, Number> numbers;
  /// Whether anything but the distance may mask the logit there.
  bool hasOtherMask = false;
};
} // namespace

void BandFinder::findSum(Value value) {
  constexpr unsigned minWidth = 32;
  Type type = value.getType();
  if (!type.isIndex() &&
      !(type.isInteger() && type.getIntOrFloatBitWidth() >= minWidth))
    return;
  Operation *op = value.getDefiningOp();
  auto in = [&](unsigned index) { return sums.at(op->getOperand(index)); };
  std::optional<Sum> sum;
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant))) {
    if (constant.isSignedIntN(minWidth))
      sum = Sum{.offset = constant.getSExtValue()};
  } else if (!op) {
    std::optional<unsigned> loop = attention.code.getLoop(value);
    if (loop == attention.queryLoop || loop == attention.keyLoop)
      sum = loop == attention.keyLoop ? Sum{.key = 1} : Sum{.query = 1};
  } else if (llvm::all_of(op->getOperands(),
                          [&](Value part) { return sums.contains(part); })) {
    if (isa<arith::ExtSIOp, arith::IndexCastOp, arith::TruncIOp>(op))
      sum = in(0);
    else if (isa<arith::AddIOp, arith::SubIOp>(op))
      sum = in(0).plus(in(1), isa<arith::AddIOp>(op) ? 1 : -1);
  }
  if (sum && sum->isSmall())
    sums[value] = *sum;
}

void BandFinder::findDifference(arith::CmpIOp op) {
  if (!sums.contains(op.getLhs()) || !sums.contains(op.getRhs()))
    return;
  Sum lhs = sums.at(op.getLhs()), rhs = sums.at(op.getRhs());
  Sum difference = lhs.plus(rhs, -1);
  bool isUnsigned = op.getPredicate() >= arith::CmpIPredicate::ult;
  if (std::abs(difference.key) == 1 && difference.query == -difference.key &&
      !(isUnsigned && std::min(lhs.getLeast(), rhs.getLeast()) < 0))
    differences[op] = difference;
}

BandFinder::Number BandFinder::get(Value value) {
  Operation *op = value.getDefiningOp();
  hasOtherMask |= attention.code.inputs.contains(value);
  if (op && !numbers.contains(value))
    numbers.try_emplace(value, compute(op));
  return numbers.lookup(value);
}

BandFinder::Number BandFinder::compute(Operation *op) {
  if (FloatAttr constant; matchPattern(op, m_Constant(&constant)))
    return constant.getValueAsDouble();
  if (APInt constant; matchPattern(op, m_ConstantInt(&constant)))
    return constant.roundToDouble(/*isSigned=*/constant.getBitWidth() > 1);
  if (auto found = differences.find(op); found != differences.end()) {
    // Both sides are raised, so that an unsigned comparison agrees.
    constexpr int64_t base = 8 * maxPosition;
    int64_t excess = found->second.key * distance + found->second.offset;
    return arith::applyCmpPredicate(cast<arith::CmpIOp>(op).getPredicate(),
                                    APInt(64, base + excess), APInt(64, base));
  }
  if (auto select = dyn_cast<arith::SelectOp>(op))
    if (Number condition = get(select.getCondition()))
      return get(select.getOperand(*condition != 0 ? 1 : 2));

  auto in = llvm::map_to_vector(op->getOperands(),
                                [&](Value operand) { return get(operand); });
  bool isKnown = llvm::all_of(in, [](Number n) { return n.has_value(); });
  bool isFlag = op->getResult(0).getType().isInteger(1);
  auto masks = [](Number number) { return number && *number <= maskingLogit; };
  hasOtherMask |= isa<arith::CmpIOp, arith::SelectOp>(op);
  if (isa<arith::ExtFOp, arith::TruncFOp>(op) ||
      (isa<arith::ExtUIOp, arith::UIToFPOp>(op) && in[0] >= 0.0))
    return in[0];
  if (isa<arith::SelectOp>(op) && masks(in[1]) && masks(in[2]))
    return std::max(in[1], in[2]);
  if (isa<arith::AndIOp>(op) && llvm::is_contained(in, 0.0))
    return 0;
  if (isa<arith::OrIOp>(op) && isFlag && llvm::is_contained(in, 1.0))
    return 1;
  if (isa<arith::AddFOp>(op) && !isKnown && llvm::any_of(in, masks))
    return masks(in[0]) ? in[0] : in[1];
  if (!isKnown)
    return std::nullopt;
  return llvm::TypeSwitch<Operation *, Number>(op)
      .Case([&](arith::AddFOp) { return *in[0] + *in[1]; })
      .Case([&](arith::SubFOp) { return *in[0] - *in[1]; })
      .Case([&](arith::MulFOp) { return *in[0] * *in[1]; })
      .Case([&](arith::AndIOp) { return isFlag ? in[0] : Number(); })
      .Case([&](arith::OrIOp) { return isFlag ? in[0] : Number(); })
      .Case([&](arith::XOrIOp) {
        return isFlag ? Number(in[0] != in[1]) : Number();
      })
      .Case([&](arith::CmpFOp compare) {
        return Number(arith::applyCmpPredicate(
            compare.getPredicate(), APFloat(*in[0]), APFloat(*in[1])));
      })
      .Default(std::nullopt);
}

BandFinder::Number BandFinder::getLogit(int64_t at) {
  distance = at;
  numbers.clear();
  hasOtherMask = false;
  return get(attention.logit);
}

Band BandFinder::run() {
  int64_t numQueries = attention.space.getExtent(attention.queryLoop);
  int64_t numKeys = attention.space.getExtent(attention.keyLoop);
  if (std::max(numQueries, numKeys) > maxPosition)
    return {};
  Block &block = attention.code.getBlock();
  for (Value argument : block.getArguments())
    findSum(argument);
  for (Operation &op : block) {
    findSum(op.getResult(0));
    if (auto compare = dyn_cast<arith::CmpIOp>(op))
      findDifference(compare);
  }

  // In a row that a finite mask hides whole, all keys count after all.
  bool seesItself = !getLogit(0) && !hasOtherMask && numQueries <= numKeys;
  double hidden =
      seesItself ? maskingLogit : -std::numeric_limits<double>::infinity();
  std::set<int64_t> distances = {1 - numQueries, numKeys - 1};
  for (const Sum &difference : llvm::make_second_range(differences))
    for (int64_t step : {-1, 0, 1})
      distances.insert(std::clamp(step - difference.offset * difference.key,
                                  1 - numQueries, numKeys - 1));
  std::erase_if(distances, [&](int64_t at) {
    Number logit = getLogit(at);
    return logit && *logit <= hidden;
  });
  Band band;
  if (!distances.empty() && *distances.rbegin() < numKeys - 1)
    band.ahead = *distances.rbegin();
  if (!distances.empty() && *distances.begin() > 1 - numQueries)
    band.behind = -*distances.begin();
  return band;
}

Band mw::findBand(Attention &attention) { return BandFinder(attention).run(); }
