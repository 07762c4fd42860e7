// RUN: mw-opt %s --mw-outline-kernels=devices=8 --verify-roundtrip | FileCheck %s

// CHECK-LABEL: @main
// CHECK: call @[[ZERO:.*]](%arg0)
// CHECK-NEXT: call @[[ZERO]](%arg1)
// CHECK-NEXT: call @[[ONE:.*]](%arg1)
// CHECK-NEXT: call @[[LARGE:.*]](%arg2)
// CHECK-NEXT: memref.copy %arg0, %arg1
// CHECK-NEXT: call @[[COPY:.*]](%arg3, %arg0)
func.func @main(%a: memref<4xf32>, %b: memref<4xf32>, %large: memref<1000x1000xf32>, %strided: memref<4xf32, strided<[2]>>) {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  linalg.fill ins(%zero : f32) outs(%a : memref<4xf32>)
  linalg.fill ins(%zero : f32) outs(%b : memref<4xf32>)
  linalg.fill ins(%one : f32) outs(%b : memref<4xf32>)
  linalg.fill ins(%one : f32) outs(%large : memref<1000x1000xf32>)
  memref.copy %a, %b : memref<4xf32> to memref<4xf32>
  memref.copy %strided, %a : memref<4xf32, strided<[2]>> to memref<4xf32>
  return
}

// CHECK: @[[ZERO]]({{.*}}) attributes {llvm.bareptr} {
// CHECK-NEXT: arith.constant 0.0
// CHECK: @[[ONE]]({{.*}}) attributes {llvm.bareptr} {
// CHECK-NEXT: arith.constant 1.0
// CHECK: @[[LARGE]]({{.*}}) attributes {llvm.bareptr, passthrough = ["hot"]} {
// CHECK: @[[COPY]](%arg0: memref<4xf32, strided<[2]>>, %arg1: memref<4xf32>) {
// CHECK-NEXT: linalg.copy
