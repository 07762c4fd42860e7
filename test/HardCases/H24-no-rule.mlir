// RUN: mw-run %s --check --print 2>/dev/null | tr -d '[]' | FileCheck %s
// RUN: mw-opt %s --mw-pipeline --verify-diagnostics | FileCheck %s --check-prefix=IR

// CHECK: result0: tensor<4x4xi32> = 12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3{{$}}
// IR: mw.all_gather
// IR: tosa.reverse {{.*}} : (tensor<4x4xi32>) -> tensor<4x4xi32>
// IR: mw.local_slice

mw.mesh @mesh = <["x"=2]>
#rows = #mw.sharding<@mesh, [{"x"}, {}]>

func.func @main() -> (tensor<4x4xi32> {mw.sharding = #rows}) {
  %t = arith.constant {mw.sharding = #rows} dense<[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11], [12, 13, 14, 15]]> : tensor<4x4xi32>
  // expected-remark @below {{'tosa.reverse' has no sharding rule, so every device runs it whole; gathering 'tensor<4x4xi32>' from [{"x"}, {}] sends 32 bytes from each device}}
  %0 = tosa.reverse %t {axis = 0 : i32} : (tensor<4x4xi32>) -> tensor<4x4xi32>
  return %0 : tensor<4x4xi32>
}
