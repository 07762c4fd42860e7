//===- Passes.td - Pipeline stages -------------------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_TRANSFORMS_STAGES_PASSES_TD
#define MESHWRIGHT_TRANSFORMS_STAGES_PASSES_TD

include "meshwright/Transforms/PassBase.td"

def DescribeStages : MW_Pass<"mw-describe-stages"> {
  let summary = "Records how a program is to be pipelined";
  let description = [{
    Runs before all other passes. Checks the options against the mesh, and writes
    them into the module's `mw.stages`. Planning then leaves the axis alone, and
    the other passes of this phase, which do nothing without it, make the stages.

    ```mlir
    module attributes {mw.stages = {axis = "pp", schedule = "1f1b",
        ranks = 4, stages = 4, microbatches = 8, ties = array<i64: -1, 0, 1>}}
    ```

    `ties` has, for each result, the argument whose ranks must get it, or -1. A
    schedule from a file is there as its text.
  }];
  let options = [
    Option<"axis", "axis", "std::string", "\"\"",
           "The mesh's axis that the pipeline runs along">,
    Option<"schedule", "schedule", "std::string", "\"1f1b\"",
           "The name of a schedule, or a CSV file">,
    Option<"stagesPerRank", "stages-per-rank", "int64_t", "0",
           "The chunks of an interleaved schedule">,
    Option<"microbatches", "microbatches", "int64_t", "1",
           "The number of micro-batches, unless the program or the file says">,
    Option<"grad", "grad", "bool", "false",
           "A later pass will add the backward pass">];
}

def CutStages : MW_Pass<"mw-cut-stages"> {
  let summary = "Cuts one device's program into the stages of a pipeline";
  let description = [{
    Expects a partitioned `@main`, with both passes if it trains. Chooses where to
    cut the forward pass, by playing the schedule, and puts each op of the backward
    pass with the part that it belongs to. A stage ends after each
    `mw.barrier {mw.cut}`.

    The body of the loop over micro-batches becomes a list of passes, each between
    a `mw.begin_pass` and a `mw.end_pass`. A function without that loop gets one of
    a single trip. Cheap ops on weights or data are copied to each stage that
    needs them, and a weight that several stages use has a total in each.
  }];
  let dependentDialects = tensorDialects;
}

def SplitRanks : MW_Pass<"mw-split-ranks"> {
  let summary = "Gives each rank of a pipeline a function of its own";
  let description = [{
    Expects the output of `mw-cut-stages`, or a function with no such loop whose
    arguments say in `mw.ranks` where they are, as an optimizer's do. Each rank gets
    its stages, and the part of the other ops that their weights and gradients
    need. `mw.send` and `mw.receive` carry the rest, and `@main` becomes a
    `mw.dispatch`.
  }];
  let dependentDialects = tensorDialects # ["::mlir::func::FuncDialect"];
}

def OutlinePasses : MW_Pass<"mw-outline-passes"> {
  let summary = "Makes a function of each pass of each stage";
  let description = [{
    Expects the output of `mw-split-ranks`, and turns each rank's loop into a
    `mw.pipeline`. Where the schedule asks, a backward pass becomes two: the
    products that only a weight's gradient needs, and all the rest before them.
  }];
  let dependentDialects = tensorDialects # ["::mlir::func::FuncDialect"];
}

#endif // MESHWRIGHT_TRANSFORMS_STAGES_PASSES_TD
