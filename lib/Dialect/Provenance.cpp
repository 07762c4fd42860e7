//===- Provenance.cpp - Notes in locations --------------------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Dialect/Provenance.h"
#include "meshwright/Sharding/Machine.h"

using namespace mlir;
using namespace mlir::mw;

#include "meshwright/Dialect/ProvenanceEnums.cpp.inc"

LogicalResult DecisionAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   StringAttr, bool, RankedTensorType type,
                                   ShardingAttr sharding, ArrayAttr origins) {
  if (std::ssize(sharding.getDims()) != type.getRank())
    return emitError() << "the sharding must have the rank of " << type;
  if (!llvm::all_of(origins, llvm::IsaPred<OriginAttr>))
    return emitError() << "each origin must be a #mw.origin";
  return success();
}

StringRef mw::getMachineName(ModuleOp module) {
  if (auto name = module->getAttrOfType<StringAttr>(machineAttrName))
    return name;
  return meshwright::Machine::defaultPreset;
}

void mw::setMachineName(ModuleOp module, StringRef name) {
  if (name == StringRef(meshwright::Machine::defaultPreset))
    module->removeAttr(machineAttrName);
  else
    module->setAttr(machineAttrName,
                    StringAttr::get(module.getContext(), name));
}
