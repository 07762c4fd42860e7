//===- Layouts.td - Parallel layouts -----------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_LAYOUTS_TD
#define MESHWRIGHT_TRANSFORMS_LAYOUTS_TD

include "meshwright/Transforms/MemoryOptions.td"
include "mlir/Pass/PassBase.td"

class LayoutPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::mlir::cf::ControlFlowDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect"];
}

def EmulateManual : LayoutPass<"mw-emulate-manual"> {
  let summary = "Runs the devices of each manual region in turn, on one device";
  let description = [{
    Gives `mw.manual` its meaning in the unsharded program. A value that differs
    between devices becomes a tensor with a row for each, an op becomes a loop
    over them, and a collective reads other rows. No comm action is needed for
    the result's gradient, so it is an independent check of them.

    Values that differ must have a static shape with elements, and all devices
    must take the same path to a collective.
  }];
}

def SequenceParallel : LayoutPass<"mw-sequence-parallel"> {
  let summary = "Splits attention along the sequence, as Ulysses and as a ring";
  let description = [{
    Runs `mw-prepare`, and finds each contraction, softmax and contraction that
    has only elementwise ops in between. Outside it, the sequence is split along
    `ring` and then `ulysses`. Inside, `ulysses` splits the heads instead, and
    keys and values travel round `ring` in a `mw.manual`.

    The options name axes or groups. A default that the mesh lacks is left out.
  }];
  let options = [
    Option<"ulysses", "ulysses", "std::string", "\"ulysses\"",
           "The devices that swap the sequence for heads">,
    Option<"ring", "ring", "std::string", "\"cp\"",
           "The devices round which keys and values travel">,
    Option<"heads", "heads", "std::string", "\"tp\"",
           "The devices that split the heads outside attention too">,
    Option<"mesh", "mesh", "std::string", "",
           "The mesh with these names; by default each function's own">];
}

def LowerExperts : LayoutPass<"mw-lower-experts"> {
  let summary = "Replaces the mw.moe ops with Linalg ops and exchanges";
  let description = [{
    Each step of a dispatch becomes a `mw.manual` over its devices. Tokens travel
    by `mw.ragged_all_to_all`, or by `mw.all_to_all` if there is a capacity.

    With `one-device`, rows are looked up in whole tensors instead. Only a
    `mw.moe.table` then still needs manual regions.
  }];
  let options = [
    Option<"oneDevice", "one-device", "bool", "false",
           "Lower for the unsharded program">];
}

def OverlapExchanges : Pass<"mw-overlap-exchanges", "::mlir::ModuleOp"> {
  let summary = "Lets a device compute while its ragged exchanges run";
  let description = [{
    Puts a `mw.ragged_wait` before the first use of a `mw.ragged_all_to_all`, if
    a contraction, a loop or another such exchange lies in between. What is sent
    then lives longer, so a wait that would break the memory limit is left out.
  }];
  let options = memoryOptions;
}

#endif // MESHWRIGHT_TRANSFORMS_LAYOUTS_TD
