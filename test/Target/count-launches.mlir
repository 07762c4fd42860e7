// RUN: mw-opt %s --mw-pipeline --mw-count-launches -o /dev/null | FileCheck %s

// Twice a product and an addition, each of which reads two matrices and writes
// one. Then a maximum in two rounds: 32 lanes of 128 terms, and one thread.
// CHECK: {"bytes":24576,"kind":"half-precision product"
// CHECK-NEXT: {"bytes":24576,"kind":"kernel","threads":4096,"trips":1}
// CHECK-NEXT: {"bytes":24576,"kind":"half-precision product"
// CHECK-NEXT: {"bytes":24576,"kind":"kernel","threads":4096,"trips":1}
// CHECK-NEXT: {"bytes":8320,"kind":"kernel","threads":32,"trips":128}
// CHECK-NEXT: {"bytes":132,"kind":"kernel","threads":1,"trips":32}
mw.mesh @mesh = <["x"=1]>
!matrix = tensor<64x64xbf16>
func.func @main(%a: !matrix, %b: !matrix, %c: !matrix) -> tensor<f32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %sum = scf.for %i = %c0 to %c2 step %c1 iter_args(%t = %c) -> !matrix {
    %next = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%t : !matrix) -> !matrix
    scf.yield %next : !matrix
  }
  %wide = arith.extf %sum : !matrix to tensor<64x64xf32>
  %lowest = arith.constant dense<-1.0> : tensor<f32>
  %0 = linalg.reduce { arith.maximumf } ins(%wide : tensor<64x64xf32>) outs(%lowest : tensor<f32>) dimensions = [0, 1]
  return %0 : tensor<f32>
}
