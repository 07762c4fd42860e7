// Buffers are freed: 1,000 trips that each make three of 4,000 bytes never hold
// more than a few.

// RUN: mw-run %s --traffic /dev/stdout | FileCheck %s

// CHECK: "ncclAllReduce": 1000
// CHECK: "peak_bytes": {{1[0-9]{4}$}}

mw.mesh @mesh = <["x"=2]>

func.func private @step(%t: tensor<1000xf32>) -> tensor<1000xf32> {
  %0 = mw.all_reduce sum %t @mesh {"x"} : tensor<1000xf32>
  %1 = mw.broadcast %0 @mesh {"x"} : tensor<1000xf32>
  return %1 : tensor<1000xf32>
}

func.func @main(%t: tensor<1000xf32>) -> tensor<1000xf32> attributes {mw.partitioned = @mesh} {
  %0 = affine.for %i = 0 to 1000 iter_args(%v = %t) -> tensor<1000xf32> {
    %1 = func.call @step(%v) : (tensor<1000xf32>) -> tensor<1000xf32>
    %2 = mw.permute %1 @mesh {"x"} to {"x"} shift 1 wrap : tensor<1000xf32>
    affine.yield %2 : tensor<1000xf32>
  }
  return %0 : tensor<1000xf32>
}
