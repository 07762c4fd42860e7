//===- Plugin.cpp - Meshwright for a stock mlir-opt -----------------------===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "meshwright/Driver/Registration.h"
#include "meshwright/Transforms/Import.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

#include <mutex>

using namespace mlir;

/// The library may be loaded as both kinds of plugin.
static void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, mw::registerMeshwrightPasses);
}

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Meshwright", MESHWRIGHT_VERSION,
          [](DialectRegistry *registry) {
            mw::registerForeignDialects(*registry);
            mw::registerMeshwright(*registry);
            registerPassesOnce();
          }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Meshwright", MESHWRIGHT_VERSION,
          registerPassesOnce};
}
