// An option that would do nothing is an error.
// RUN: not mw-opt %s --mw-pipeline=regather 2>&1 | grep "error: the option 'regather' needs 'grad'"
// RUN: not mw-opt %s --mw-pipeline=differentiate-imported 2>&1 | grep "needs 'grad'"
// RUN: not mw-opt %s --mw-nccl-pipeline=effort=2 2>&1 | grep "'effort' needs 'auto'"
// RUN: not mw-run %s --recompute=full 2>&1 | grep "'recompute' needs 'grad', or a backward pass in @main"
// RUN: not mw-run %s --zero=1 2>&1 | grep "'zero' needs arguments that are marked 'mw.param'"
// RUN: not mw-opt %s --mw-pipeline="schedule=false bucket-bytes=1" 2>&1 | grep "'bucket-bytes' needs"
// RUN: not mw-opt %s --mw-pipeline="schedule=false overlap-bytes=1" 2>&1 | grep "'overlap-bytes' needs"
// RUN: not mw-run %s --sequence-parallel 2>&1 | grep "error: found no attention"
// RUN: not mw-run %s --overwrite 2>&1 | grep "error: --overwrite needs --save"
// RUN: not mw-run %s --weights-only 2>&1 | grep "need --load"
// RUN: not mw-run %s --load %t --inputs %t --random-inputs 2>&1 | grep "cannot go with --inputs"
// RUN: not mw-run %s --share-gpu 2>&1 | grep "error: --share-gpu needs"

// RUN: mw-opt %s --mw-pipeline -o %t
// RUN: not mw-opt %t --mw-pipeline=auto 2>&1 | grep "nothing to search"
// RUN: not mw-opt %t --mw-pipeline=sequence-parallel 2>&1 | grep "error: found no attention"
// RUN: not mw-run %t --auto 2>&1 | grep "already partitioned, so 'auto' has nothing to split"
// RUN: not mw-run %t --regather 2>&1 | grep "'regather' needs 'grad'"
// RUN: not mw-run %t --memory-limit=8 2>&1 | grep "exceeds the memory limit of 8"
// RUN: mw-run %t --memory-limit=32

mw.mesh @mesh = <["cp"=2]>
func.func @main(%t: tensor<8xf32> {mw.sharding = #mw.sharding<@mesh, [{"cp"}]>}) -> tensor<8xf32> {
  %0 = math.exp %t : tensor<8xf32>
  return %0 : tensor<8xf32>
}
