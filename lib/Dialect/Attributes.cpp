//===- Attributes.cpp - Syntax of the attributes --------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/Dialect.h"
#include "meshwright/Dialect/OpaqueOps.h"
#include "meshwright/Dialect/Provenance.h"
#include "meshwright/Sharding/Topology.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::mw;

namespace meshwright {
// Attribute storage finds this by argument-dependent lookup.
// NOLINTNEXTLINE(readability-identifier-naming)
static llvm::hash_code hash_value(const Mesh &mesh) {
  llvm::hash_code hash = llvm::hash_combine_range(mesh.getDeviceIds());
  for (const MeshAxis &axis : mesh.getAxes())
    hash = llvm::hash_combine(hash, axis.name, axis.size);
  return hash;
}
} // namespace meshwright

#include "meshwright/Dialect/Enums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "meshwright/Dialect/Attributes.cpp.inc"

void MWDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "meshwright/Dialect/Attributes.cpp.inc"
      >();
}

using Delimiter = AsmParser::Delimiter;

/// Parses an attribute of a known kind, written without its `#mw.` prefix.
template <typename AttrT>
static ParseResult parseBare(AsmParser &parser, AttrT &result) {
  result = cast_or_null<AttrT>(AttrT::parse(parser, Type()));
  return success(result != nullptr);
}

template <typename AttrT>
static ParseResult parseList(AsmParser &parser, Delimiter delimiter,
                             SmallVectorImpl<AttrT> &list) {
  return parser.parseCommaSeparatedList(
      delimiter, [&] { return parseBare(parser, list.emplace_back()); });
}

template <typename AttrT>
static void printList(AsmPrinter &printer, StringRef open, ArrayRef<AttrT> list,
                      StringRef close) {
  printer << open;
  llvm::interleaveComma(list, printer,
                        [&](AttrT attr) { attr.print(printer); });
  printer << close;
}

//===----------------------------------------------------------------------===//
// MeshAttr
//===----------------------------------------------------------------------===//

/// Parses `dp=2, tp=4`.
static FailureOr<Mesh> parseTopology(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  meshwright::TopologySizes sizes;
  auto parseSize = [&]() -> ParseResult {
    SMLoc nameLoc = parser.getCurrentLocation();
    StringRef name;
    int64_t size = 0;
    if (parser.parseKeyword(&name) || parser.parseEqual() ||
        parser.parseInteger(size))
      return failure();
    if (meshwright::Status status = sizes.set(name, size); !status)
      return parser.emitError(nameLoc, status.getError().message);
    return success();
  };
  if (parser.parseCommaSeparatedList(parseSize))
    return failure();
  auto topology = meshwright::Topology::create(sizes);
  if (!topology)
    return parser.emitError(loc, topology.getError().message);
  return topology->getMesh();
}

/// Parses `"name"={"x", "y"}` into `mesh`.
static ParseResult parseGroup(AsmParser &parser, Mesh &mesh) {
  SMLoc loc = parser.getCurrentLocation();
  meshwright::MeshGroup group;
  AxisListAttr list;
  if (parser.parseString(&group.name) || parser.parseEqual() ||
      parseBare(parser, list))
    return failure();
  for (AxisRefAttr axis : list.getAxes()) {
    std::optional<AxisRef> whole = mesh.findAxis(axis.getName());
    if (!whole)
      return parser.emitError(loc, "group \"")
             << group.name << "\" uses the unknown axis \"" << axis.getName()
             << "\"";
    group.axes.push_back(
        {whole->axis, axis.getPreSize(), axis.getSize().value_or(whole->size)});
  }
  if (meshwright::Status status = mesh.addGroup(std::move(group)); !status)
    return parser.emitError(loc, status.getError().message);
  return success();
}

/// Parses the axes, and then the device order and the groups, if given.
static FailureOr<Mesh> parseGrid(AsmParser &parser, SMLoc loc) {
  std::vector<meshwright::MeshAxis> axes;
  std::vector<int64_t> deviceIds;
  auto parseAxis = [&] {
    meshwright::MeshAxis &axis = axes.emplace_back();
    return failure(parser.parseString(&axis.name) || parser.parseEqual() ||
                   parser.parseInteger(axis.size));
  };
  auto parseId = [&] { return parser.parseInteger(deviceIds.emplace_back()); };
  if (parser.parseCommaSeparatedList(Delimiter::Square, parseAxis))
    return failure();
  bool hasMore = succeeded(parser.parseOptionalComma());
  if (hasMore && succeeded(parser.parseOptionalKeyword("device_ids"))) {
    if (parser.parseEqual() || parser.parseLSquare() ||
        parser.parseCommaSeparatedList(parseId) || parser.parseRSquare())
      return failure();
    hasMore = succeeded(parser.parseOptionalComma());
  }

  meshwright::Result<Mesh> mesh =
      Mesh::create(std::move(axes), std::move(deviceIds));
  if (!mesh)
    return parser.emitError(loc, mesh.getError().message);
  if (hasMore && (parser.parseKeyword("groups", " or 'device_ids'") ||
                  parser.parseEqual() ||
                  parser.parseCommaSeparatedList(Delimiter::Braces, [&] {
                    return parseGroup(parser, *mesh);
                  })))
    return failure();
  return std::move(*mesh);
}

Attribute MeshAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseLess())
    return {};
  FailureOr<Mesh> mesh = succeeded(parser.parseOptionalKeyword("topology"))
                             ? parseTopology(parser)
                             : parseGrid(parser, loc);
  if (failed(mesh) || parser.parseGreater())
    return {};
  return get(parser.getContext(), std::move(*mesh));
}

void MeshAttr::print(AsmPrinter &printer) const {
  printer << "<[";
  llvm::interleaveComma(getValue().getAxes(), printer,
                        [&](const meshwright::MeshAxis &axis) {
                          printer.printString(axis.name);
                          printer << "=" << axis.size;
                        });
  printer << "]";
  if (!getValue().getDeviceIds().empty())
    printer << ", device_ids=[" << ArrayRef(getValue().getDeviceIds()) << "]";
  if (!getValue().getNamedGroups().empty()) {
    printer << ", groups={";
    llvm::interleaveComma(
        getValue().getNamedGroups(), printer,
        [&](const meshwright::MeshGroup &group) {
          printer.printString(group.name);
          printer << "={";
          llvm::interleaveComma(group.axes, printer, [&](const AxisRef &axis) {
            printer.printString(getValue().getAxes()[axis.axis].name);
            if (!getValue().isWholeAxis(axis))
              printer << ":(" << axis.preSize << ")" << axis.size;
          });
          printer << "}";
        });
    printer << "}";
  }
  printer << ">";
}

//===----------------------------------------------------------------------===//
// Axes
//===----------------------------------------------------------------------===//

Attribute AxisRefAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  std::string name;
  int64_t preSize = 1;
  std::optional<int64_t> size;
  if (parser.parseOptionalString(&name)) {
    parser.emitError(loc, "expected the name of a mesh axis, in quotes");
    return {};
  }
  if (succeeded(parser.parseOptionalColon()) &&
      (parser.parseLParen() || parser.parseInteger(preSize) ||
       parser.parseRParen() || parser.parseInteger(size.emplace())))
    return {};
  return parser.getChecked<AxisRefAttr>(loc, parser.getContext(), name, preSize,
                                        size);
}

void AxisRefAttr::print(AsmPrinter &printer) const {
  printer.printString(getName());
  if (std::optional<int64_t> size = getSize())
    printer << ":(" << getPreSize() << ")" << *size;
}

LogicalResult AxisRefAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  StringRef name, int64_t preSize,
                                  std::optional<int64_t> size) {
  if (size ? preSize < 1 || *size < 2 : preSize != 1)
    return emitError() << "a sub-axis of \"" << name
                       << "\" needs a pre-size of at least 1 and a size of at "
                          "least 2";
  return success();
}

Attribute AxisListAttr::parse(AsmParser &parser, Type) {
  SmallVector<AxisRefAttr> axes;
  if (parseList(parser, Delimiter::Braces, axes))
    return {};
  return get(parser.getContext(), axes);
}

void AxisListAttr::print(AsmPrinter &printer) const {
  printList(printer, "{", getAxes(), "}");
}

Attribute AxesPerDimAttr::parse(AsmParser &parser, Type) {
  SmallVector<AxisListAttr> dims;
  if (parseList(parser, Delimiter::Square, dims))
    return {};
  return get(parser.getContext(), dims);
}

void AxesPerDimAttr::print(AsmPrinter &printer) const {
  printList(printer, "[", getDims(), "]");
}

AxisListAttr mw::flatten(AxesPerDimAttr dims) {
  SmallVector<AxisRefAttr> axes;
  for (AxisListAttr dim : dims.getDims())
    llvm::append_range(axes, dim.getAxes());
  return AxisListAttr::get(dims.getContext(), axes);
}

//===----------------------------------------------------------------------===//
// CombinerAttr
//===----------------------------------------------------------------------===//

static ParseResult resolveCombiner(AsmParser &parser, SMLoc loc,
                                   StringRef keyword, Combiner &combiner) {
  std::optional<Combiner> parsed = meshwright::parseCombiner(keyword);
  if (!parsed)
    return parser.emitError(loc, "unknown combiner '")
           << keyword
           << "'; expected sum, product, max, min, maxnum, minnum, umax, umin, "
              "and, or or xor";
  combiner = *parsed;
  return success();
}

Attribute CombinerAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef keyword;
  Combiner combiner = Combiner::Sum;
  if (parser.parseKeyword(&keyword) ||
      resolveCombiner(parser, loc, keyword, combiner))
    return {};
  return get(parser.getContext(), combiner);
}

void CombinerAttr::print(AsmPrinter &printer) const {
  printer << ' ' << getName(getValue());
}

//===----------------------------------------------------------------------===//
// Shardings
//===----------------------------------------------------------------------===//

Attribute DimShardingAttr::parse(AsmParser &parser, Type) {
  SmallVector<AxisRefAttr> axes;
  bool open = false;
  auto parseEntry = [&]() -> ParseResult {
    if (open)
      return parser.emitError(parser.getCurrentLocation(),
                              "'?' must be the last entry of a dimension");
    open = succeeded(parser.parseOptionalQuestion());
    return open ? ParseResult::success()
                : parseBare(parser, axes.emplace_back());
  };
  if (parser.parseCommaSeparatedList(Delimiter::Braces, parseEntry))
    return {};

  SMLoc loc = parser.getCurrentLocation();
  std::optional<int64_t> priority;
  StringRef keyword;
  if (succeeded(parser.parseOptionalKeyword(&keyword)) &&
      (!keyword.consume_front("p") ||
       keyword.getAsInteger(10, priority.emplace()))) {
    parser.emitError(loc, "expected a priority such as 'p0'");
    return {};
  }
  return get(parser.getContext(), axes, open, priority);
}

void DimShardingAttr::print(AsmPrinter &printer) const {
  StringRef openEnd = getAxes().empty() ? "?}" : ", ?}";
  printList(printer, "{", getAxes(), getOpen() ? openEnd : "}");
  if (std::optional<int64_t> priority = getPriority())
    printer << "p" << *priority;
}

Attribute ShardingAttr::parse(AsmParser &parser, Type) {
  StringAttr mesh;
  SmallVector<DimShardingAttr> dims;
  if (parser.parseLess() || parser.parseSymbolName(mesh) ||
      parser.parseComma() || parseList(parser, Delimiter::Square, dims))
    return {};

  SmallVector<AxisRefAttr> replicated, unreduced;
  Combiner combiner = Combiner::Sum;
  auto parseClause = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    if (replicated.empty() &&
        succeeded(parser.parseOptionalKeyword("replicated")))
      return failure(parser.parseEqual() ||
                     parseList(parser, Delimiter::Braces, replicated));
    if (!unreduced.empty() || parser.parseOptionalKeyword("unreduced"))
      return parser.emitError(
          loc, "expected 'replicated' or 'unreduced', each at most once");
    StringRef keyword;
    return failure(parser.parseEqual() ||
                   (succeeded(parser.parseOptionalKeyword(&keyword)) &&
                    resolveCombiner(parser, loc, keyword, combiner)) ||
                   parseList(parser, Delimiter::Braces, unreduced));
  };
  while (succeeded(parser.parseOptionalComma()))
    if (parseClause())
      return {};
  if (parser.parseGreater())
    return {};
  return get(parser.getContext(), FlatSymbolRefAttr::get(mesh), dims,
             replicated, unreduced,
             unreduced.empty() ? Combiner::Sum : combiner);
}

void ShardingAttr::print(AsmPrinter &printer) const {
  printer << "<" << getMesh();
  printList(printer, ", [", getDims(), "]");
  if (!getReplicated().empty())
    printList(printer, ", replicated={", getReplicated(), "}");
  if (!getUnreduced().empty()) {
    printer << ", unreduced=";
    if (getCombiner() != Combiner::Sum)
      printer << getName(getCombiner());
    printList(printer, "{", getUnreduced(), "}");
  }
  printer << ">";
}

bool ShardingAttr::isClosed() const {
  return llvm::none_of(getDims(),
                       [](DimShardingAttr dim) { return dim.getOpen(); });
}

Attribute TransitionAttr::parse(AsmParser &parser, Type) {
  SmallVector<int64_t> shape;
  auto parseExtent = [&]() -> ParseResult {
    shape.push_back(ShapedType::kDynamic);
    if (succeeded(parser.parseOptionalQuestion()))
      return success();
    SMLoc loc = parser.getCurrentLocation();
    if (parser.parseInteger(shape.back()))
      return failure();
    if (shape.back() < 0)
      return parser.emitError(loc, "an extent cannot be negative");
    return success();
  };
  ShardingAttr source, target;
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(Delimiter::Square, parseExtent) ||
      parseBare(parser, source) || parser.parseArrow() ||
      parseBare(parser, target) || parser.parseGreater())
    return {};
  return get(parser.getContext(), shape, source, target);
}

void TransitionAttr::print(AsmPrinter &printer) const {
  printer << "<[";
  llvm::interleaveComma(getShape(), printer, [&](int64_t extent) {
    if (ShapedType::isDynamic(extent))
      printer << "?";
    else
      printer << extent;
  });
  printer << "] ";
  getSource().print(printer);
  printer << " -> ";
  getTarget().print(printer);
  printer << ">";
}
