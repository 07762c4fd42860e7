//===- Pipeline.cpp - The phase's passes, in order ------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Transforms/Partition.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::mw;

void mw::buildPartitionPipeline(OpPassManager &pm) {
  pm.addPass(createInsertReshards());
  pm.addPass(createInsertCommActions());
  pm.addPass(createPartition());
}
