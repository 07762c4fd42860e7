// RUN: mw-opt %s --mw-split-collectives --mw-report -o %t.mlir 2>&1 | FileCheck %s --check-prefix=SENT
// RUN: FileCheck %s < %t.mlir
// RUN: mw-opt %s --mw-report -o /dev/null 2>&1 | FileCheck %s --check-prefix=SENT

// A limit that leaves no room for a copy.
// RUN: mw-opt %s --mw-split-collectives=memory-limit=60000000 | not grep expand_shape.*4096

// The numbers, with FSDP over four nodes of two devices.
// RUN: mw-opt %S/Inputs/fsdp.mlir --mw-pipeline="grad regather machine=%S/Inputs/pairs.json" \
// RUN:   | mw-opt --mw-verify-spmd | FileCheck %s --check-prefix=FSDP
// RUN: mw-run %S/Inputs/fsdp.mlir --grad --regather --machine=%S/Inputs/pairs.json --check
// FSDP-DAG: mw.all_gather {{.*}}{"x":(1)4}
// FSDP-DAG: mw.all_gather {{.*}}{"x":(4)2}
// FSDP-DAG: mw.reduce_scatter {{.*}}{"x":(1)4}

// SENT: sent 17.2 GB
mw.mesh @mesh = <["x"=512]>
func.func @main(%small: tensor<2x4096xf32>, %whole: tensor<3x51200xf32>, %uneven: tensor<2xf32>, %large: tensor<8388608xf32>)
    -> (tensor<1024x4096xf32>, tensor<3x100xf32>, tensor<1000xf32>, tensor<4294967296xf32>) attributes {mw.partitioned = @mesh} {
  // CHECK:      %[[A:.*]] = mw.all_gather %arg0 @mesh [{"x":(1)64}, {}] {{.*}} -> tensor<128x4096xf32>
  // CHECK-NEXT: %[[B:.*]] = tensor.expand_shape %[[A]] {{.*}} into tensor<64x2x4096xf32>
  // CHECK-NEXT: %[[C:.*]] = mw.all_gather %[[B]] @mesh [{}, {"x":(64)8}, {}] {{.*}} -> tensor<64x16x4096xf32>
  // CHECK-NEXT: tensor.collapse_shape %[[C]]
  %0 = mw.all_gather %small @mesh [{"x"}, {}] : tensor<2x4096xf32> -> tensor<1024x4096xf32>
  %used = math.exp %0 : tensor<1024x4096xf32>

  // CHECK:      mw.reduce_scatter sum {{.*}} [{}, {}, {"x":(64)8}] : tensor<3x64x800xf32> -> tensor<3x64x100xf32>
  // CHECK-NEXT: tensor.collapse_shape
  // CHECK-NEXT: mw.reduce_scatter sum {{.*}} [{}, {"x":(1)64}] : tensor<3x6400xf32> -> tensor<3x100xf32>
  %1 = mw.reduce_scatter sum %whole @mesh [{}, {"x"}] : tensor<3x51200xf32> -> tensor<3x100xf32>

  // CHECK-NEXT: mw.all_gather %arg2 @mesh [{"x"}]
  %2 = mw.all_gather %uneven @mesh [{"x"}] : tensor<2xf32> -> tensor<1000xf32>

  // One ring has twice the bandwidth of two in turn.
  // CHECK-NEXT: mw.all_gather %arg3 @mesh [{"x"}]
  %3 = mw.all_gather %large @mesh [{"x"}] : tensor<8388608xf32> -> tensor<4294967296xf32>
  return %used, %1, %2, %3 : tensor<1024x4096xf32>, tensor<3x100xf32>, tensor<1000xf32>, tensor<4294967296xf32>
}
