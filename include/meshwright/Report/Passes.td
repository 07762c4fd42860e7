//===- Passes.td - The report's pass -----------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_REPORT_PASSES_TD
#define MESHWRIGHT_REPORT_PASSES_TD

include "mlir/Pass/PassBase.td"

def ReportPass : Pass<"mw-report", "::mlir::ModuleOp"> {
  let summary = "Reports what one device sends, computes and holds, and why";
  let description = [{
    Expects the output of `mw-pipeline`, and leaves it unchanged. Reports the
    totals of one step, each collective with its cause, and each value with its
    sharding and the annotations that led to it.

    With no `file`, prints a table on stderr. A name that ends in `.html` gives
    one self-contained page, and any other gives JSON.
  }];
  let options = [
    Option<"file", "file", "std::string", /*default=*/"",
           "Where to write the report">,
    Option<"function", "function", "std::string", /*default=*/"",
           "The function to report on; by default the only one, or main">,
    Option<"machine", "machine", "std::string", /*default=*/"",
           "A preset or a machine file; by default the pipeline's">,
    Option<"gatherLimit", "gather-limit", "uint64_t", /*default=*/"UINT64_MAX",
           "After reporting, fail if a larger tensor is gathered whole">];
}

#endif // MESHWRIGHT_REPORT_PASSES_TD
