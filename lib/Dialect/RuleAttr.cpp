//===- RuleAttr.cpp - A sharding rule as an attribute ---------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/OpaqueOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::mw;
using Delimiter = AsmParser::Delimiter;

static constexpr std::array<std::pair<FactorKind, StringLiteral>, 3> kindWords =
    {{{FactorKind::Reduced, "reduced"},
      {FactorKind::Indexed, "indexed"},
      {FactorKind::Unsplittable, "whole"}}};

static constexpr std::array<std::pair<int64_t Window::*, StringLiteral>, 4>
    windowWords = {{{&Window::stride, "stride"},
                    {&Window::offset, "offset"},
                    {&Window::span, "span"},
                    {&Window::dilation, "dilation"}}};

static auto getDims(ArrayAttr tensor) {
  return llvm::map_range(
      tensor.getAsRange<DenseI64ArrayAttr>(),
      [](DenseI64ArrayAttr dim) { return dim.asArrayRef(); });
}

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

/// A tensor's factors by name, since they are declared only afterwards.
using NamedDims = SmallVector<SmallVector<StringRef, 1>, 4>;

/// Parses what follows the opening bracket.
static ParseResult parseWindow(AsmParser &parser, OperandWindow &read) {
  if (parser.parseKeyword("of") || parser.parseInteger(read.extent))
    return failure();
  bool hasMore = succeeded(parser.parseOptionalComma());
  for (auto [field, word] : windowWords) {
    if (!hasMore || failed(parser.parseOptionalKeyword(word)))
      continue;
    if (parser.parseInteger(read.window.*field))
      return failure();
    hasMore = succeeded(parser.parseOptionalComma());
  }
  return parser.parseGreater();
}

static void printWindow(raw_ostream &os, const OperandWindow &read) {
  os << "<of " << read.extent;
  for (auto [field, word] : windowWords)
    if (read.window.*field != Window().*field)
      os << ", " << word << ' ' << read.window.*field;
  os << '>';
}

static ParseResult parseTensors(AsmParser &parser,
                                SmallVectorImpl<NamedDims> &tensors,
                                SmallVectorImpl<OperandWindow> &windows) {
  auto parseDim = [&]() -> ParseResult {
    SmallVectorImpl<StringRef> &names = tensors.back().emplace_back();
    if (succeeded(parser.parseOptionalStar()))
      return success();
    do {
      if (parser.parseKeyword(&names.emplace_back()))
        return failure();
    } while (succeeded(parser.parseOptionalStar()));
    if (failed(parser.parseOptionalLess()))
      return success();
    return parseWindow(parser, windows.emplace_back(tensors.size() - 1,
                                                    tensors.back().size() - 1));
  };
  return parser.parseCommaSeparatedList(Delimiter::Paren, [&] {
    tensors.emplace_back();
    return parser.parseCommaSeparatedList(Delimiter::Square, parseDim);
  });
}

static ParseResult parseFactor(AsmParser &parser,
                               SmallVectorImpl<Factor> &factors,
                               llvm::StringMap<int64_t> &numbers) {
  StringRef name;
  Factor factor{0, FactorKind::Parallel};
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseKeyword(&name) || parser.parseEqual() ||
      parser.parseInteger(factor.size))
    return failure();
  if (!numbers.try_emplace(name, factors.size()).second)
    return parser.emitError(loc, "the factor '")
           << name << "' is declared twice";
  for (auto [kind, word] : kindWords)
    if (factor.kind == FactorKind::Parallel &&
        succeeded(parser.parseOptionalKeyword(word)))
      factor.kind = kind;
  factor.evenOnly = succeeded(parser.parseOptionalKeyword("even"));
  factors.push_back(factor);
  return success();
}

Attribute RuleAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<NamedDims> named;
  SmallVector<Factor> factors;
  SmallVector<OperandWindow> windows;
  llvm::StringMap<int64_t> numbers;
  if (parser.parseLess() || parseTensors(parser, named, windows))
    return {};
  size_t numOperands = named.size();
  if (parser.parseArrow() || parseTensors(parser, named, windows) ||
      parser.parseCommaSeparatedList(Delimiter::Braces, [&] {
        return parseFactor(parser, factors, numbers);
      }))
    return {};

  SmallVector<int64_t> linear;
  if (succeeded(parser.parseOptionalKeyword("linear")) &&
      parser.parseCommaSeparatedList(Delimiter::Square, [&] {
        return parser.parseInteger(linear.emplace_back());
      }))
    return {};
  Builder &builder = parser.getBuilder();
  auto combiner = CombinerAttr::get(builder.getContext(), Combiner::Sum);
  if ((succeeded(parser.parseOptionalKeyword("by")) &&
       parser.parseCustomAttributeWithFallback(combiner)) ||
      parser.parseGreater())
    return {};

  SmallVector<ArrayAttr> tensors;
  for (const NamedDims &tensor : named) {
    SmallVector<Attribute> dims;
    for (ArrayRef<StringRef> names : tensor) {
      SmallVector<int64_t> dim;
      for (StringRef name : names) {
        if (!numbers.contains(name)) {
          parser.emitError(loc, "the factor '") << name << "' is not declared";
          return {};
        }
        dim.push_back(numbers.at(name));
      }
      dims.push_back(builder.getDenseI64ArrayAttr(dim));
    }
    tensors.push_back(builder.getArrayAttr(dims));
  }
  return parser.getChecked<RuleAttr>(
      loc, builder.getContext(), ArrayRef<Factor>(factors),
      ArrayRef(tensors).take_front(numOperands),
      ArrayRef(tensors).drop_front(numOperands),
      ArrayRef<OperandWindow>(windows), ArrayRef<int64_t>(linear),
      combiner.getValue());
}

void RuleAttr::print(AsmPrinter &printer) const {
  raw_ostream &os = printer.getStream();
  unsigned numTensors = 0;
  auto printTensor = [&](ArrayAttr tensor) {
    unsigned number = numTensors++, numDims = 0;
    os << '[';
    llvm::interleaveComma(getDims(tensor), os, [&](ArrayRef<int64_t> dim) {
      os << (dim.empty() ? "*" : "");
      llvm::interleave(llvm::map_range(dim, getFactorName), os, " * ");
      if (const OperandWindow *read = findWindow(number, numDims++))
        printWindow(os, *read);
    });
    os << ']';
  };
  os << "<(";
  llvm::interleaveComma(getOperands(), os, printTensor);
  os << ") -> (";
  llvm::interleaveComma(getResults(), os, printTensor);
  os << ") {";
  for (auto [index, factor] : llvm::enumerate(getFactors())) {
    os << (index > 0 ? ", " : "") << getFactorName(index) << " = "
       << factor.size;
    for (auto [kind, word] : kindWords)
      if (kind == factor.kind)
        os << ' ' << word;
    os << (factor.evenOnly ? " even" : "");
  }
  os << '}';
  if (!getLinear().empty()) {
    os << " linear [";
    llvm::interleaveComma(getLinear(), os);
    os << ']';
  }
  if (getCombiner() != Combiner::Sum)
    os << " by " << getName(getCombiner());
  os << '>';
}

//===----------------------------------------------------------------------===//
// Meaning
//===----------------------------------------------------------------------===//

const OperandWindow *RuleAttr::findWindow(unsigned operand,
                                          unsigned dim) const {
  for (const OperandWindow &read : getWindows())
    if (read.operand == operand && read.dim == dim)
      return &read;
  return nullptr;
}

static LogicalResult verifyWindow(function_ref<InFlightDiagnostic()> emitError,
                                  const OperandWindow &read,
                                  ArrayRef<Factor> factors,
                                  ArrayRef<ArrayAttr> operands) {
  ArrayRef<int64_t> dim;
  if (read.operand < operands.size() &&
      read.dim < operands[read.operand].size())
    dim = cast<DenseI64ArrayAttr>(operands[read.operand][read.dim]);
  if (dim.size() != 1)
    return emitError()
           << "a window must be on an operand's dimension with one factor";
  auto [stride, offset, span, dilation] = read.window;
  if (std::min({stride, span, dilation}) < 1 || read.extent < 0)
    return emitError()
           << "a window must have a positive stride, span and dilation";
  auto size = [](int64_t value) { return std::abs(1.0 * value); };
  if (size(stride) * size(factors[dim.front()].size) + size(offset) +
          size(span) + size(dilation) * size(read.extent) >
      0x1p60)
    return emitError() << "a window reaches too far";
  return success();
}

LogicalResult RuleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               ArrayRef<Factor> factors,
                               ArrayRef<ArrayAttr> operands,
                               ArrayRef<ArrayAttr> results,
                               ArrayRef<OperandWindow> windows,
                               ArrayRef<int64_t> linear, Combiner combiner) {
  llvm::SmallBitVector isRead(factors.size());
  for (auto [index, tensor] :
       llvm::enumerate(llvm::concat<const ArrayAttr>(operands, results))) {
    llvm::SmallBitVector isUsed(factors.size());
    for (ArrayRef<int64_t> dim : getDims(tensor)) {
      for (int64_t factor : dim) {
        if (factor < 0 || factor >= std::ssize(factors) || isUsed.test(factor))
          return emitError()
                 << "a tensor can have each factor of the rule only once";
        isUsed.set(factor);
      }
    }
    if (index < operands.size())
      isRead |= isUsed;
  }
  for (auto [index, factor] : llvm::enumerate(factors)) {
    if (factor.size < 0)
      return emitError() << "factor " << index << " has a negative size";
    if (factor.leavesUnreduced() && !isRead.test(index))
      return emitError() << "factor " << index
                         << " is reduced, but no operand has it";
  }
  for (const OperandWindow &read : windows)
    if (failed(verifyWindow(emitError, read, factors, operands)))
      return failure();
  for (int64_t operand : linear)
    if (operand < 0 || operand >= std::ssize(operands))
      return emitError() << "'linear' lists " << operand
                         << ", which is no operand";
  if (!linear.empty() && combiner != Combiner::Sum)
    return emitError() << "a linear op can only reduce by sum";
  return success();
}

LogicalResult RuleAttr::verifyShapes(Operation *op,
                                     ArrayRef<int64_t> numBlocks) const {
  if (getOperands().size() != op->getNumOperands() ||
      getResults().size() != op->getNumResults())
    return op->emitOpError("has a rule for ")
           << getOperands().size() << " operands and " << getResults().size()
           << " results";

  auto fits = [&](ArrayRef<int64_t> dim, int64_t extent,
                  const OperandWindow *read) {
    if (read) {
      int64_t count = numBlocks[dim.front()];
      int64_t block =
          meshwright::getBlockExtent(getFactors()[dim.front()].size, count);
      DeviceRange own{0, block, block};
      return extent == (count == 1 ? read->extent
                                   : own.through(read->window, count).extent);
    }
    double expected = 1;
    for (int64_t factor : dim)
      expected *= static_cast<double>(meshwright::getBlockExtent(
          getFactors()[factor].size, numBlocks[factor]));
    return dim.empty() || expected == static_cast<double>(extent);
  };
  unsigned numTensors = 0;
  auto fitsAll = [&](ArrayAttr tensor, Type type) {
    unsigned number = numTensors++, numDims = 0;
    return llvm::all_of_zip(getDims(tensor), cast<ShapedType>(type).getShape(),
                            [&](ArrayRef<int64_t> dim, int64_t extent) {
                              return fits(dim, extent,
                                          findWindow(number, numDims++));
                            });
  };
  auto check = [&](StringRef what, ArrayRef<ArrayAttr> tensors,
                   TypeRange types) -> LogicalResult {
    for (auto [index, tensor, type] : llvm::enumerate(tensors, types))
      if (!fitsAll(tensor, type))
        return op->emitOpError("has a rule that does not fit ")
               << what << ' ' << index << ", of type " << type;
    return success();
  };
  return success(
      succeeded(check("operand", getOperands(), op->getOperandTypes())) &&
      succeeded(check("result", getResults(), op->getResultTypes())));
}

ShardingRule RuleAttr::bind(Operation *op) const {
  // In place, since moving a rule copies most of it.
  auto fill = [](DimRules &dims, ArrayAttr tensor) {
    for (ArrayRef<int64_t> dim : getDims(tensor))
      llvm::append_range(dims.emplace_back().factors, dim);
  };
  ShardingRule rule;
  llvm::append_range(rule.factors, getFactors());
  for (auto [use, tensor] : llvm::zip_equal(op->getOpOperands(), getOperands()))
    fill(rule.operands.emplace_back(&use).dims, tensor);
  for (const OperandWindow &read : getWindows())
    rule.operands[read.operand].dims[read.dim].window = read.window;
  for (ArrayAttr tensor : getResults()) {
    fill(rule.results.emplace_back().dims, tensor);
    rule.results.back().combiner = getCombiner();
  }
  if (!getLinear().empty())
    rule.addLinearFactor(llvm::to_vector_of<unsigned>(getLinear()));
  return rule;
}
