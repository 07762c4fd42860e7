// Programs that mw-run turns down before it compiles them.

// RUN: split-file --leading-lines %s %t
// RUN: not mw-run %t/no-mesh 2>&1 | FileCheck %t/no-mesh
// RUN: not mw-run %t/no-main 2>&1 | FileCheck %t/no-main
// RUN: not mw-run %t/no-body 2>&1 | FileCheck %t/no-body
// RUN: not mw-run %t/large-mesh 2>&1 | FileCheck %t/large-mesh
// RUN: not mw-run %t/large-argument 2>&1 | FileCheck %t/large-argument
// RUN: not mw-run %t/large-value 2>&1 | FileCheck %t/large-value
// RUN: not mw-run %t/argument-type 2>&1 | FileCheck %t/argument-type

//--- no-mesh
// CHECK: no-mesh:{{.*}} error: the module has no mesh
func.func @main() {
  return
}

//--- no-main
// CHECK: no-main:{{.*}} error: the module has no function @main
mw.mesh @mesh = <["x"=2]>

//--- no-body
mw.mesh @mesh = <["x"=2]>
// CHECK: no-body:[[@LINE+1]]:1: error: @main has no body
func.func private @main()

//--- large-mesh
// CHECK: large-mesh:[[@LINE+1]]:1: error: mesh @mesh is too large to run here: {{.*}}16384
mw.mesh @mesh = <["x"=128, "y"=128]>
func.func @main() {
  return
}

//--- large-argument
mw.mesh @mesh = <["x"=2]>
// CHECK: large-argument:[[@LINE+1]]:17: error: 'tensor<16777216x16777216xf32>' is too large for memory
func.func @main(%t: tensor<16777216x16777216xf32>) attributes {mw.partitioned = @mesh} {
  return
}

//--- large-value
mw.mesh @mesh = <["x"=2]>
func.func @main(%x: f32) -> tensor<1000000x1000000x1000xf32> {
  // CHECK: large-value:[[@LINE+1]]:8: error: 'tensor<1000000x1000000x1000xf32>' is too large for memory
  %0 = tensor.splat %x : tensor<1000000x1000000x1000xf32>
  return %0 : tensor<1000000x1000000x1000xf32>
}

//--- argument-type
mw.mesh @mesh = <["x"=2]>
// CHECK: argument-type:[[@LINE+1]]:17: error: 'arg0' has type 'tensor<2xcomplex<f32>>', but only
func.func @main(%t: tensor<2xcomplex<f32>>) {
  return
}
