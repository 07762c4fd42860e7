// RUN: mw-opt %s --mw-lower-to-nccl --verify-roundtrip | FileCheck %s

// CHECK-DAG: llvm.func @ncclAllReduce(!llvm.ptr, !llvm.ptr, i64, i32, i32, !llvm.ptr, !llvm.ptr) -> i32
// CHECK-DAG: constant @[[SITE:.*]]("mw.all_reduce at model.py:7:3\00")
// CHECK-DAG: constant @[[X:.*]](dense<[4, 2]> : tensor<2xi64>)
// CHECK-DAG: constant @[[YX:.*]](dense<[1, 4, 4, 2]> : tensor<4xi64>)
// CHECK-DAG: constant @mw_device_ids(dense<[7, 6, 5, 4, 3, 2, 1, 0]> : tensor<8xi64>)
mw.mesh @mesh = <["x"=2, "y"=4], device_ids=[7, 6, 5, 4, 3, 2, 1, 0]>

// CHECK-LABEL: func.func @all_reduce
// CHECK: %[[STREAM:.*]] = llvm.call @mwrtStream()
// CHECK: %[[COMM:.*]] = llvm.call @mwrtCommunicator
// CHECK: %[[TEXT:.*]] = llvm.mlir.addressof @[[SITE]]
// CHECK-NEXT: llvm.call @mwrtSetSite(%[[TEXT]])
// CHECK: %[[STATUS:.*]] = llvm.call @ncclAllReduce(%{{.*}}, %{{.*}}, %c6_i64, %c3_i32, %c2_i32, %[[COMM]], %[[STREAM]])
// CHECK-NEXT: llvm.call @mwrtCheck(%[[STATUS]])
// CHECK-NEXT: llvm.call @mwrtWait(%[[STREAM]])
func.func @all_reduce(%in: memref<2x3xi32>, %out: memref<2x3xi32>) {
  mw.nccl.all_reduce umax %in into %out @mesh {"x"} : memref<2x3xi32>, memref<2x3xi32> loc("model.py":7:3)
  return
}

// A type that NCCL lacks counts as bytes, and a complex number as two reals.
// CHECK-LABEL: func.func @counts
// CHECK: llvm.call @ncclAllGather(%{{.*}}, %{{.*}}, %c6_i64, %c1_i32,
// CHECK: llvm.call @ncclReduceScatter(%{{.*}}, %{{.*}}, %c4_i64, %c7_i32, %c0_i32,
// CHECK: llvm.call @ncclAlltoAll(%{{.*}}, %{{.*}}, %c12_i64, %c1_i32{{[_0-9]*}},
// CHECK: llvm.call @ncclBroadcast(%{{.*}}, %{{.*}}, %c48_i64, %c1_i32{{[_0-9]*}}, %c5_i32,
func.func @counts(%part: memref<3xi16>, %whole: memref<24xi16>, %other: memref<24xi16>,
                  %sums: memref<4xcomplex<f32>>, %sum: memref<2xcomplex<f32>>) {
  mw.nccl.all_gather %part into %whole @mesh {"y", "x"} : memref<3xi16>, memref<24xi16>
  mw.nccl.reduce_scatter sum %sums into %sum @mesh {"x"} : memref<4xcomplex<f32>>, memref<2xcomplex<f32>>
  mw.nccl.all_to_all %whole into %other @mesh {"y"} : memref<24xi16>, memref<24xi16>
  mw.nccl.broadcast %whole into %other @mesh {"y", "x"} root 5 : memref<24xi16>, memref<24xi16>
  return
}

// CHECK-LABEL: func.func @shift
// CHECK: %[[STARTED:.*]] = llvm.call @ncclGroupStart()
// CHECK-NEXT: llvm.call @mwrtCheck(%[[STARTED]])
// CHECK: scf.if
// CHECK: llvm.call @ncclSend
// CHECK-NEXT: llvm.call @mwrtCheck
// CHECK: scf.if
// CHECK: llvm.call @ncclRecv
// CHECK-NEXT: llvm.call @mwrtCheck
// CHECK-NEXT: } else {
// CHECK: linalg.fill {{.*}} outs(%arg1
// CHECK: %[[ENDED:.*]] = llvm.call @ncclGroupEnd()
// CHECK-NEXT: llvm.call @mwrtCheck(%[[ENDED]])
// CHECK-NEXT: llvm.call @mwrtWait
func.func @shift(%in: memref<?xf32>, %out: memref<?xf32>) {
  mw.nccl.permute %in into %out @mesh {"y"} to {"y"} shift 1 : memref<?xf32>, memref<?xf32>
  return
}

// The callee's communicator is made first, by every device, and in the order of
// the module rather than that of this function.
// CHECK-LABEL: func.func @conditional_call
// CHECK: llvm.mlir.addressof @[[X]] :
// CHECK: llvm.call @mwrtCommunicator
// CHECK: llvm.mlir.addressof @[[YX]] :
// CHECK: llvm.call @mwrtCommunicator
// CHECK: llvm.call @ncclBroadcast
// CHECK: scf.if
func.func @conditional_call(%in: memref<2x3xi32>, %out: memref<2x3xi32>, %condition: i1) {
  mw.nccl.broadcast %in into %out @mesh {"y", "x"} root 0 : memref<2x3xi32>, memref<2x3xi32>
  scf.if %condition {
    func.call @all_reduce(%in, %out) : (memref<2x3xi32>, memref<2x3xi32>) -> ()
  }
  return
}

// CHECK-LABEL: func.func @position
// CHECK: %[[ID:.*]] = llvm.call @mwrtPosition
// CHECK: %[[POSITION:.*]] = arith.index_cast %[[ID]]
// CHECK: %[[ROW:.*]] = arith.divui %[[POSITION]], %c2
// CHECK: arith.remui %[[ROW]], %c2
func.func @position() -> index {
  %0 = mw.axis_index @mesh {"y":(1)2}
  return %0 : index
}
