// RUN: mw-opt %s --mw-import | FileCheck %s
// RUN: mw-run %s --check --print | FileCheck %s --check-prefix=VALUES

sdy.mesh @mesh = <["x"=2]>

#scalar = {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>], iterator_types = []}

// Neither the counter nor the unchanged step is carried, and only the result is unsigned.
// CHECK: scf.for {{.*}} -> (tensor<4xi32>) {
// CHECK-NOT: ui32
// CHECK: scf.index_switch
// CHECK: case 0
// CHECK: default
// CHECK: mw.barrier
// CHECK: unrealized_conversion_cast {{.*}} : tensor<4xi32> to tensor<4xui32>

// VALUES: result0: tensor<4xui32> = [16, 64, 144, 256]
// VALUES: result1: tensor<i32> = 5
func.func @main() -> (tensor<4xui32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}, tensor<i32>) {
  %two = arith.constant dense<2> : tensor<i32>
  %step = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %start = builtin.unrealized_conversion_cast %step : tensor<4xi32> to tensor<4xui32>
  %loop:3 = "stablehlo.while"(%two, %step, %start) ({
  ^bb0(%i: tensor<i32>, %by: tensor<4xi32>, %sum: tensor<4xui32>):
    %five = arith.constant 5 : i32
    %empty = tensor.empty() : tensor<i1>
    %more = linalg.generic #scalar ins(%i : tensor<i32>) outs(%empty : tensor<i1>) {
    ^bb0(%in: i32, %out: i1):
      %less = arith.cmpi slt, %in, %five : i32
      linalg.yield %less : i1
    } -> tensor<i1>
    "stablehlo.return"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>, %by: tensor<4xi32>, %sum: tensor<4xui32>):
    %one = arith.constant 1 : i32
    %empty = tensor.empty() : tensor<i32>
    %next = linalg.generic #scalar ins(%i : tensor<i32>) outs(%empty : tensor<i32>) {
    ^bb0(%in: i32, %out: i32):
      %plus = arith.addi %in, %one : i32
      linalg.yield %plus : i32
    } -> tensor<i32>
    %signless = builtin.unrealized_conversion_cast %sum : tensor<4xui32> to tensor<4xi32>
    %added = arith.addi %signless, %by : tensor<4xi32>
    %unsigned = builtin.unrealized_conversion_cast %added : tensor<4xi32> to tensor<4xui32>
    "stablehlo.return"(%next, %by, %unsigned) : (tensor<i32>, tensor<4xi32>, tensor<4xui32>) -> ()
  }) : (tensor<i32>, tensor<4xi32>, tensor<4xui32>) -> (tensor<i32>, tensor<4xi32>, tensor<4xui32>)

  // An index out of range takes the last branch.
  %chosen = "stablehlo.case"(%loop#0) ({
    "stablehlo.return"(%loop#2) : (tensor<4xui32>) -> ()
  }, {
    %signless = builtin.unrealized_conversion_cast %loop#2 : tensor<4xui32> to tensor<4xi32>
    %square = arith.muli %signless, %signless : tensor<4xi32>
    %unsigned = builtin.unrealized_conversion_cast %square : tensor<4xi32> to tensor<4xui32>
    "stablehlo.return"(%unsigned) : (tensor<4xui32>) -> ()
  }) : (tensor<i32>) -> tensor<4xui32>
  %kept = "stablehlo.optimization_barrier"(%chosen) : (tensor<4xui32>) -> tensor<4xui32>
  return %kept, %loop#0 : tensor<4xui32>, tensor<i32>
}
