//===- RuntimeCalls.h - Calls from generated code into C --------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_BUILDERS_RUNTIMECALLS_H
#define MESHWRIGHT_LIB_BUILDERS_RUNTIMECALLS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::mw {

/// `loc` for a message at run time: "file:line:column" if it holds one.
std::string describeLocation(Location loc);

Value buildI32(OpBuilder &builder, Location loc, int32_t value);
Value buildI64(OpBuilder &builder, Location loc, int64_t value);

/// An `!llvm.ptr` to the first element of the strided buffer `memref`, whose
/// elements take `elementBytes` each.
Value buildDataPointer(OpBuilder &builder, Location loc, Value memref,
                       int64_t elementBytes);

/// Builds calls to C functions and the constants that they take, declaring each
/// in the module once.
class RuntimeCalls {
public:
  explicit RuntimeCalls(ModuleOp module) : module(module), symbols(module) {}

  /// Calls `name`, whose prototype follows from the arguments. `resultType` is
  /// null for a function that returns nothing, and the result then is too.
  Value call(OpBuilder &builder, Location loc, StringRef name, Type resultType,
             ValueRange arguments);

  /// A pointer to a constant C string.
  Value getString(OpBuilder &builder, Location loc, const Twine &text);

  /// A pointer to a constant array of 64-bit integers.
  Value getArray(OpBuilder &builder, Location loc, StringRef name,
                 ArrayRef<int64_t> values);

  /// Adds the detached `symbol` to the module, renaming it if need be.
  void insert(Operation *symbol);

  /// Fails if a function's name was taken, which has been reported.
  LogicalResult getStatus() const { return failure(hasConflict); }

private:
  Value getConstant(OpBuilder &builder, Location loc, StringRef name, Type type,
                    Attribute value);

  ModuleOp module;
  SymbolTable symbols;
  DenseMap<Attribute, StringAttr> constants;
  bool hasConflict = false;
};

} // namespace mlir::mw

#endif // MESHWRIGHT_LIB_BUILDERS_RUNTIMECALLS_H
