//===- Json.h - The report as JSON ------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_REPORT_JSON_H
#define MESHWRIGHT_LIB_REPORT_JSON_H

#include "Report/Report.h"
#include "llvm/Support/JSON.h"

namespace mlir::mw::report {

/// Writes the report as one object.
void writeJson(const Report &report, llvm::json::OStream &json);

/// Names in the IR are bytes, and JSON takes only UTF-8.
inline std::string toUTF8(StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

/// A whole number becomes an integer, and an overflow the largest number.
llvm::json::Value toNumber(double value);

} // namespace mlir::mw::report

#endif // MESHWRIGHT_LIB_REPORT_JSON_H
