//===- Dialects.cpp - Stand-ins for frameworks' dialects ------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Imported.h"
#include "meshwright/Dialect/Ops.h"
#include "meshwright/Transforms/Import.h"
#include "mlir/IR/DialectImplementation.h"

using namespace mlir;
using namespace mlir::mw;

namespace {
/// In the order of `foreignDialects`.
enum class Foreign : uint8_t { Shardy, StableHlo, Chlo, Mhlo, TmTensor, Torch };

/// Takes any op, attribute and type, and knows nothing about them.
template <Foreign Kind>
struct StandIn : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StandIn)

  static constexpr StringLiteral getDialectNamespace() {
    return foreignDialects[llvm::to_underlying(Kind)];
  }

  explicit StandIn(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<StandIn>()) {
    allowUnknownOperations();
    allowUnknownTypes();
  }

  Attribute parseAttribute(DialectAsmParser &parser, Type) const override {
    return OpaqueAttr::get(StringAttr::get(getContext(), getNamespace()),
                           parser.getFullSymbolSpec(),
                           NoneType::get(getContext()));
  }

  std::optional<ParseOpHook>
  getParseOperationHook(StringRef name) const override;
};
} // namespace

static ParseResult parseMesh(OpAsmParser &parser, OperationState &state) {
  parser.getContext()->loadDialect<MWDialect>();
  StringAttr name;
  if (parser.parseSymbolName(name, SymbolTable::getSymbolAttrName(),
                             state.attributes) ||
      parser.parseEqual())
    return failure();
  Attribute mesh = MeshAttr::parse(parser, Type());
  if (!mesh)
    return failure();
  state.addAttribute("mesh", mesh);
  return parser.parseOptionalAttrDict(state.attributes);
}

static ParseResult parseShardingOp(OpAsmParser &parser, OperationState &state) {
  parser.getContext()->loadDialect<MWDialect>();
  OpAsmParser::UnresolvedOperand input;
  if (parser.parseOperand(input))
    return failure();
  Attribute sharding = ShardingAttr::parse(parser, Type());
  Type type;
  if (!sharding || parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonType(type))
    return failure();
  state.addAttribute("sharding", sharding);
  state.addTypes(type);
  return parser.resolveOperand(input, type, state.operands);
}

static ParseResult refuseCustomForm(OpAsmParser &parser, OperationState &) {
  return parser.emitError(
      parser.getNameLoc(),
      "can be read only in generic form; convert the file with "
      "'stablehlo-opt --mlir-print-op-generic FILE' or 'python -m "
      "meshwright.jax FILE', or print the module "
      "with print_generic_op_form=True");
}

/// Shardy's annotations have our own syntax, so their custom form parses too.
template <Foreign Kind>
std::optional<Dialect::ParseOpHook>
StandIn<Kind>::getParseOperationHook(StringRef name) const {
  if (name == "sdy.mesh")
    return ParseOpHook(parseMesh);
  if (name == "sdy.sharding_constraint" || name == "sdy.reshard")
    return ParseOpHook(parseShardingOp);
  return ParseOpHook(refuseCustomForm);
}

template <Foreign... Kinds>
static void insertMissing(DialectRegistry &registry) {
  ((registry.getDialectAllocator(StandIn<Kinds>::getDialectNamespace())
        ? void()
        : registry.insert<StandIn<Kinds>>()),
   ...);
}

void mw::registerForeignDialects(DialectRegistry &registry) {
  insertMissing<Foreign::Shardy, Foreign::StableHlo, Foreign::Chlo,
                Foreign::Mhlo, Foreign::TmTensor, Foreign::Torch>(registry);
}
