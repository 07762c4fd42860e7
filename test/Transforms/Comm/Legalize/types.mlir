// RUN: mw-opt %s --split-input-file --mw-legalize-comm --verify-diagnostics --verify-roundtrip | FileCheck %s

mw.mesh @mesh = <["x"=4]>

// Whole bytes move as they are, and a complex sum is a sum of its parts.
// CHECK-LABEL: @unchanged
// CHECK-NOT: linalg
// CHECK: return
func.func @unchanged(%a: tensor<2xi16>, %b: tensor<2xf8E5M2>, %c: tensor<2xcomplex<f32>>, %d: tensor<2xui32>, %e: tensor<2xbf16>) {
  %0 = mw.broadcast %a @mesh {"x"} : tensor<2xi16>
  %1 = mw.all_gather %b @mesh [{"x"}] : tensor<2xf8E5M2> -> tensor<8xf8E5M2>
  %2 = mw.all_reduce sum %c @mesh {"x"} : tensor<2xcomplex<f32>>
  %3 = mw.all_reduce umax %d @mesh {"x"} : tensor<2xui32>
  %4 = mw.all_reduce product %e @mesh {"x"} : tensor<2xbf16>
  return
}

// CHECK-LABEL: @moved_in_whole_bytes
// CHECK: mw.broadcast {{.*}} : tensor<2xi8>
// CHECK: mw.broadcast {{.*}} : tensor<2xi32>
// CHECK: mw.broadcast {{.*}} : tensor<2xi64>
// CHECK: arith.bitcast %{{.*}} : f4E2M1FN to i4
// CHECK: mw.broadcast {{.*}} : tensor<2xi8>
func.func @moved_in_whole_bytes(%a: tensor<2xi1>, %b: tensor<2xi24>, %c: tensor<2xindex>, %d: tensor<2xf4E2M1FN>) {
  %0 = mw.broadcast %a @mesh {"x"} : tensor<2xi1>
  %1 = mw.broadcast %b @mesh {"x"} : tensor<2xi24>
  %2 = mw.broadcast %c @mesh {"x"} : tensor<2xindex>
  %3 = mw.broadcast %d @mesh {"x"} : tensor<2xf4E2M1FN>
  return
}

// CHECK-LABEL: @bits
// CHECK: mw.all_reduce umin {{.*}} : tensor<2xi8>
// CHECK: mw.all_reduce umax {{.*}} : tensor<2xi8>
// CHECK: mw.all_reduce sum {{.*}} : tensor<2xi8>
func.func @bits(%t: tensor<2xi1>) {
  %0 = mw.all_reduce and %t @mesh {"x"} : tensor<2xi1>
  %1 = mw.all_reduce or %t @mesh {"x"} : tensor<2xi1>
  %2 = mw.all_reduce xor %t @mesh {"x"} : tensor<2xi1>
  return
}

// CHECK-LABEL: @widened
// CHECK: arith.extsi %{{.*}} : i16 to i32
// CHECK: mw.all_reduce max %{{.*}} moves <[2] <@mesh, [{}], unreduced=max{"x"}> -> <@mesh, [{}]>> : tensor<2xi32>
// CHECK: arith.extui %{{.*}} : i16 to i32
// CHECK: mw.all_reduce umax {{.*}} : tensor<2xi32>
// CHECK: arith.extf %{{.*}} : f8E4M3FN to f32
// CHECK: mw.all_reduce sum {{.*}} : tensor<2xf32>
func.func @widened(%a: tensor<2xi16>, %b: tensor<2xui16>, %c: tensor<2xf8E4M3FN>) {
  %0 = mw.all_reduce max %a @mesh {"x"} moves <[2] <@mesh, [{}], unreduced=max{"x"}> -> <@mesh, [{}]>> : tensor<2xi16>
  %1 = mw.all_reduce umax %b @mesh {"x"} : tensor<2xui16>
  %2 = mw.all_reduce sum %c @mesh {"x"} : tensor<2xf8E4M3FN>
  return
}

// CHECK-LABEL: @nan_wins_or_loses
// CHECK: %[[IS_NAN:.*]] = arith.cmpf uno
// CHECK: arith.select %[[IS_NAN]], %c2147483647_i32
// CHECK: mw.all_reduce max {{.*}} : tensor<2xi32>
// CHECK: arith.select %{{.*}}, %c-2147483648_i32
// CHECK: mw.all_reduce max {{.*}} : tensor<2xi32>
// CHECK: arith.select %{{.*}}, %c-9223372036854775808_i64
// CHECK: mw.all_reduce min {{.*}} : tensor<2xi64>
func.func @nan_wins_or_loses(%a: tensor<2xf32>, %b: tensor<2xf64>) {
  %0 = mw.all_reduce max %a @mesh {"x"} : tensor<2xf32>
  %1 = mw.all_reduce maxnum %a @mesh {"x"} : tensor<2xf32>
  %2 = mw.all_reduce min %b @mesh {"x"} : tensor<2xf64>
  return
}

// CHECK-LABEL: @reduced_locally
// CHECK: mw.all_gather %{{.*}} @mesh [{"x"}, {}] : tensor<1x8xi32> -> tensor<4x8xi32>
// CHECK: linalg.reduce
// CHECK: arith.xori
// CHECK: mw.all_to_all {{.*}} : tensor<4x1x2xcomplex<f32>> -> tensor<1x4x2xcomplex<f32>>
// CHECK: linalg.reduce
// CHECK: complex.mul
func.func @reduced_locally(%a: tensor<8xi32>, %b: tensor<8xcomplex<f32>>) {
  %0 = mw.all_reduce xor %a @mesh {"x"} moves <[8] <@mesh, [{}], unreduced=xor{"x"}> -> <@mesh, [{}]>> : tensor<8xi32>
  %1 = mw.reduce_scatter product %b @mesh [{"x"}] : tensor<8xcomplex<f32>> -> tensor<2xcomplex<f32>>
  return
}

// -----

mw.mesh @mesh = <["x"=4]>

func.func @unknown(%t: tensor<2xvector<3xf32>>) {
  // expected-error @below {{cannot send elements of type 'vector<3xf32>'}}
  %0 = mw.broadcast %t @mesh {"x"} : tensor<2xvector<3xf32>>
  return
}
