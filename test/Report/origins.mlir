// RUN: mw-opt %s --mw-pipeline --mw-report=file=%t.json -o /dev/null
// RUN: %python %S/Inputs/print_values.py %t.json | FileCheck %s

// A second propagation replaces the notes of the first.
// RUN: mw-opt %s --mw-propagate --mw-pipeline --mw-report=file=%t.json -o /dev/null
// RUN: %python %S/Inputs/print_values.py %t.json | FileCheck %s --check-prefix=TWICE
// TWICE-COUNT-1: {{^}}linalg.matmul
// TWICE-NOT: {{^}}linalg.matmul

// The notes stay out of the printed program.
// RUN: mw-opt %s --mw-pipeline | not grep -E "mw.(decision|origin|cause|machine)"

// "w" is nearer to the product than "x" is, but has "dp" on another factor. "tp"
// travels backwards from the result.
// CHECK:      argument "x" tensor<64x4xf32> [{"dp"}, {}]; dp from argument "x"{{$}}
// CHECK-NEXT: parameter "w" tensor<4x8xf32> [{"dp"}, {"tp"}]; dp from parameter "w"; tp from result 0{{$}}
// CHECK-NEXT: argument 2 tensor<2xf32> [{}]{{$}}
// CHECK-NEXT: math.exp tensor<64x4xf32> [{"dp"}, {}]; dp from argument "x"{{$}}
// CHECK-NEXT: linalg.matmul tensor<64x8xf32> [{"dp"}, {"tp"}]; dp from argument "x"; tp from result 0{{$}}
// CHECK-NOT:  {{.}}
mw.mesh @mesh = <["dp"=2, "tp"=2]>
func.func @main(%x: tensor<64x4xf32> {mw.name = "x", mw.sharding = #mw.sharding<@mesh, [{"dp"}, {}]>},
                %w: tensor<4x8xf32> {mw.name = "w", mw.param, mw.sharding = #mw.sharding<@mesh, [{"dp"}, {?}]>},
                %unused: tensor<2xf32>)
    -> (tensor<64x8xf32> {mw.sharding = #mw.sharding<@mesh, [{?}, {"tp"}]>}) {
  %0 = math.exp %x : tensor<64x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<64x8xf32>
  %1 = linalg.matmul ins(%0, %w : tensor<64x4xf32>, tensor<4x8xf32>) outs(%zeros : tensor<64x8xf32>) -> tensor<64x8xf32>
  return %1 : tensor<64x8xf32>
}
