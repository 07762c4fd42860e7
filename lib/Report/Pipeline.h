//===- Pipeline.h - A pipeline's part of the report -------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_LIB_REPORT_PIPELINE_H
#define MESHWRIGHT_LIB_REPORT_PIPELINE_H

#include "Report/Report.h"
#include "llvm/Support/JSON.h"

namespace mlir::mw::report {

/// Why a `mw.pass` or a `mw.send` sends.
SmallVector<std::string, 1> explainMessage(Operation *op);

/// Writes `bubble`, and for a pipeline also `schedule`, `stages` and `ranks`.
void writePipeline(const Report &report, llvm::json::OStream &json);

void printPipeline(const Report &report, raw_ostream &os);

/// For each rank, the names of its actions and their times, for the page.
llvm::json::Array describeRankTimelines(const Report &report);

} // namespace mlir::mw::report

#endif // MESHWRIGHT_LIB_REPORT_PIPELINE_H
