//===- Import.h - The import phase ------------------------------*- C++ -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_IMPORT_H
#define MESHWRIGHT_TRANSFORMS_IMPORT_H

#include "meshwright/Transforms/Layouts.h"
#include "meshwright/Transforms/PipelineOptions.h"

namespace mlir::mw {

#define GEN_PASS_DECL_IMPORT
#define GEN_PASS_DECL_IMPORTSTABLEHLO
#define GEN_PASS_DECL_PREPARE
#define GEN_PASS_DECL_RAISEATTENTION
#define GEN_PASS_DECL_UNROLLLAYERS
#include "meshwright/Transforms/Import/Passes.h.inc"

/// From a program as its author or a framework wrote it to global functions
/// whose ops split well.
void buildImportPipeline(OpPassManager &pm, const PipelineOptions &options);

/// Adds stand-ins for the dialects that `mw-import` reads, with which their
/// generic form parses. A host that links the real ones registers those
/// first; the pass reads them as well.
void registerForeignDialects(DialectRegistry &registry);

} // namespace mlir::mw

#endif // MESHWRIGHT_TRANSFORMS_IMPORT_H
