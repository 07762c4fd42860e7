// RUN: mw-run %s --check --print | tr -d '[]' | FileCheck %s
// RUN: mw-opt %s --mw-pipeline | FileCheck %s --check-prefix=IR

// Positions are global, and two uneven exchanges restore the tensor.
// CHECK: result0: tensor<10x6xi32> = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59{{$}}
// IR: mw.axis_index
// IR-COUNT-2: mw.all_to_all

mw.mesh @mesh = <["x"=4]>

func.func @main() -> tensor<10x6xi32> {
  %iota = tensor.generate {
  ^bb0(%position: index, %head: index):
    %heads = arith.constant 6 : index
    %start = arith.muli %position, %heads : index
    %index = arith.addi %start, %head : index
    %value = arith.index_cast %index : index to i32
    tensor.yield %value : i32
  } : tensor<10x6xi32>
  %0 = mw.sharding_constraint %iota <@mesh, [{"x"}, {}]> : tensor<10x6xi32>
  %1 = mw.reshard %0 <@mesh, [{}, {"x"}]> : tensor<10x6xi32>
  %2 = mw.reshard %1 <@mesh, [{"x"}, {}]> : tensor<10x6xi32>
  return %2 : tensor<10x6xi32>
}
