// RUN: not mw-opt %s --mw-pipeline="auto memory-limit=1000" 2>&1 | FileCheck %s --check-prefix=LIMIT
// LIMIT: errors.mlir:[[@LINE+29]]:1: error: no plan for @main meets the memory limit of 1000 bytes; the least found is 2048
// RUN: mw-opt %s --mw-pipeline="auto memory-limit=2048" -o /dev/null

// RUN: not mw-opt %s --mw-pipeline="auto memory-limit=2048 optimizer-state=2" 2>&1 | FileCheck %s --check-prefix=STATE
// STATE: the least found is 4096

// A limit also holds without a search.
// RUN: not mw-opt %s --mw-pipeline=memory-limit=2048 2>&1 | FileCheck %s --check-prefix=BY-HAND
// BY-HAND: errors.mlir:[[@LINE+22]]:8: error: @main needs 8192 bytes on each device here, which exceeds the memory limit of 2048

// RUN: sed 's/"memory_bytes": 1e9/"memory_bytes": 100/' %S/Inputs/slow.json > %t.json
// RUN: not mw-opt %s --mw-pipeline="auto machine=%t.json" 2>&1 | FileCheck %s --check-prefix=MACHINE
// MACHINE: error: no plan for @main fits the machine's 100 bytes; the least found is 2048, of which 1024 are parameters.
// MACHINE-SAME: To shrink it, use more devices{{.*}} set 'memory-limit'
// RUN: mw-opt %s --mw-pipeline="auto machine=%t.json memory-limit=2048" --mw-report -o /dev/null

// RUN: not mw-opt %s --mw-pipeline=devices=4 2>&1 | FileCheck %s --check-prefix=TWO-MESHES
// TWO-MESHES: error: the option 'devices' chooses a mesh, but the module has one
// RUN: not mw-opt %s --mw-pipeline=devices=-4 2>&1 | FileCheck %s --check-prefix=DEVICES
// DEVICES: error: 'devices' must be from 1 to
// RUN: not mw-opt %s --mw-pipeline="auto effort=0" 2>&1 | FileCheck %s --check-prefix=EFFORT
// EFFORT: error: 'effort' must be a positive number
// RUN: not mw-opt %s --mw-pipeline="auto optimizer-state=-1" 2>&1 | FileCheck %s --check-prefix=NEGATIVE
// NEGATIVE: error: 'optimizer-state' must not be negative
// RUN: not mw-opt %s --mw-pipeline="auto grad" 2>&1 | FileCheck %s --check-prefix=NO-LOSS
// NO-LOSS: errors.mlir:[[@LINE+4]]:1: error:

mw.mesh @mesh = <["x"=4]>

func.func @main(%w: tensor<32x32xf32> {mw.param}) -> tensor<32x32xf32> {
  %0 = math.tanh %w : tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}
