// RUN: mw-opt %s --split-input-file --mw-lower-to-nccl --verify-diagnostics

mw.mesh @mesh = <["x"=2]>
func.func @on_tensors(%t: tensor<4xf32>) {
  // expected-error @below {{is still on tensors; run mw-bufferize first}}
  %0 = mw.broadcast %t @mesh {"x"} : tensor<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @drops_nan(%a: memref<4xf32>, %b: memref<4xf32>) {
  // expected-error @below {{is not one that NCCL has for elements of type 'f32'}}
  mw.nccl.all_reduce max %a into %b @mesh {"x"} : memref<4xf32>, memref<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
// expected-error @below {{the name @ncclAllReduce is needed for a C function}}
func.func @ncclAllReduce(%a: memref<4xf32>, %b: memref<4xf32>) {
  mw.nccl.all_reduce sum %a into %b @mesh {"x"} : memref<4xf32>, memref<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @gaps(%a: memref<4xf32, strided<[2]>>, %b: memref<4xf32>) {
  // expected-error @below {{needs contiguous buffers}}
  mw.nccl.all_reduce sum %a into %b @mesh {"x"} : memref<4xf32, strided<[2]>>, memref<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @sizes(%a: memref<4xf32>, %b: memref<7xf32>) {
  // expected-error @below {{cannot turn 4 elements into 7 in a group of 2}}
  mw.nccl.all_gather %a into %b @mesh {"x"} : memref<4xf32>, memref<7xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @root(%a: memref<4xf32>, %b: memref<4xf32>) {
  // expected-error @below {{has root 2, but the group has 2 devices}}
  mw.nccl.broadcast %a into %b @mesh {"x"} root 2 : memref<4xf32>, memref<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @axes(%a: memref<4xf32>, %b: memref<4xf32>) {
  // expected-error @below {{must name the same axes in both of its lists}}
  mw.nccl.permute %a into %b @mesh {"x"} to {"y"} shift 0 : memref<4xf32>, memref<4xf32>
  return
}
