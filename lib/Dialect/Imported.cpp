//===- Imported.cpp - The mark on a framework's functions -----------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Imported.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::mw;

bool mw::isForeignName(StringRef name) {
  return name.contains('.') &&
         llvm::is_contained(foreignDialects, name.split('.').first);
}

static bool isMark(StringRef name) {
  // These two only name values, and stay in IR that is edited by hand.
  if (name == "jax.arg_info" || name == "jax.result_info")
    return false;
  // These leave attributes behind, but no op that is imported.
  static constexpr StringLiteral prefixes[] = {
      "jax.", "onnx.", "onnx-mlir.", "tf.", "tf_saved_model.", "tfl.", "xla."};
  return isForeignName(name) || name == importedAttrName ||
         llvm::any_of(prefixes, [&](StringRef prefix) {
           return name.starts_with(prefix);
         });
}

std::optional<StringRef> mw::findFrameworkMark(ModuleOp module) {
  std::optional<StringRef> mark;
  auto note = [&](StringRef name) {
    if (!mark && isMark(name))
      mark = name;
  };
  module->walk<WalkOrder::PreOrder>([&](Operation *op) {
    note(op->getName().getStringRef());
    for (NamedAttribute attr : op->getDiscardableAttrs())
      note(attr.getName());
    if (auto function = dyn_cast<FunctionOpInterface>(op)) {
      for (unsigned index : llvm::seq(function.getNumArguments()))
        for (NamedAttribute attr : function.getArgAttrs(index))
          note(attr.getName());
      for (unsigned index : llvm::seq(function.getNumResults()))
        for (NamedAttribute attr : function.getResultAttrs(index))
          note(attr.getName());
    }
    return mark ? WalkResult::interrupt() : WalkResult::advance();
  });
  return mark;
}
