// Counts go first. The matmul hides the tokens, and nothing is gathered.
// RUN: mw-opt %s | mw-opt --mw-pipeline | FileCheck %s --check-prefix=VARIABLE --implicit-check-not=all_gather
// VARIABLE:      mw.all_to_all {{.*}} -> tensor<1x2x1xi32>
// VARIABLE:      %[[TOKENS:[0-9]+]]:3 = mw.start
// VARIABLE:      mw.ragged_all_to_all {{.*}} : tensor<2x2x256xf32>, tensor<2xi32>
// VARIABLE:      linalg.matmul
// VARIABLE:      mw.wait %[[TOKENS]]
// VARIABLE:      mw.ragged_all_to_all {{.*}} : tensor<2x2x256xf32>, tensor<2xi32>

// RUN: mw-opt %s --mw-nccl-pipeline | FileCheck %s --check-prefix=NCCL
// NCCL:      llvm.call @ncclAlltoAll
// NCCL:      scf.for
// NCCL:      llvm.call @ncclSend
// NCCL:      llvm.call @ncclRecv
// NCCL:      llvm.call @mwrtRecord
// NCCL:      linalg.matmul
// NCCL:      llvm.call @mwrtWaitFor

// RUN: mw-opt %s --mw-pipeline --mw-report -o /dev/null 2>&1 | FileCheck %s --check-prefix=REPORT
// REPORT: the exchange counts as if every block were full
// REPORT: ragged_all_to_all over {"ep"}
// REPORT-NEXT: is asked for by name

// With a capacity, no size or path depends on the data.
// RUN: sed 's/over @mesh {"ep"}/& capacity 4/' %s > %t.fixed
// RUN: mw-opt %t.fixed --mw-pipeline | FileCheck %s --check-prefix=FIXED --implicit-check-not=ragged --implicit-check-not=scf.
// FIXED: mw.start
// FIXED: linalg.matmul
// FIXED: mw.wait

// One token crosses, once for its two experts. There go 4 bytes of counts, and
// its 1,024 with 16 for ids and weights. A fixed block has two tokens, both ways.
// RUN: %tensor-files %t.in arg0:I32:4x2:2,3,0,1,2,3,-1,2
// RUN: mw-run %s --inputs %t.in --check --traffic %t.json && FileCheck %s --check-prefix=SENT -DBYTES=1044 < %t.json
// RUN: mw-run %t.fixed --inputs %t.in --check --traffic %t.json && FileCheck %s --check-prefix=SENT -DBYTES=4128 < %t.json
// SENT: "bytes_sent": [[BYTES]],

// RUN: %tensor-files %t.high arg0:I32:4x2:0,1,0,1,0,4,0,1
// RUN: %tensor-files %t.low arg0:I32:4x2:0,1,0,1,0,-2,0,1
// RUN: not mw-run %s --inputs %t.high 2>&1 | FileCheck %s --check-prefix=ID
// RUN: not mw-run %t.fixed --inputs %t.low 2>&1 | FileCheck %s --check-prefix=ID
// ID: device 1: {{.*}}: an expert's id is neither -1 nor from 0 to 3

// RUN: %tensor-files %t.crowd arg0:I32:4x2:0,0,0,0,0,1,0,1
// RUN: not mw-run %t.fixed --inputs %t.crowd 2>&1 | FileCheck %s --check-prefix=CAPACITY
// CAPACITY: device 0: {{.*}}: an expert has more slots than its capacity of 4
// RUN: sed 's/capacity 4/& per_peer 1/' %t.fixed | not mw-run - --inputs %t.in 2>&1 | FileCheck %s --check-prefix=PEER
// PEER: device 1: {{.*}}: a device has more tokens for one peer than the 1 of 'per_peer'
// RUN: sed 's/16x256/14x256/' %s | not mw-run - --inputs %t.crowd 2>&1 | FileCheck %s --check-prefix=ROWS
// ROWS: device 0: {{.*}}: a device has more slots than its 7 rows

// RUN: not mw-opt %s --mw-prepare 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: run mw-lower-experts first

mw.mesh @mesh = <topology ep=2>
!x = tensor<4x256xf32>
!rows = tensor<16x256xf32>

func.func @main(%ids: tensor<4x2xi32>) -> !x {
  %x = arith.constant dense<3.0> : !x
  %weights = arith.constant dense<0.5> : tensor<4x2xf32>
  %0 = mw.moe.dispatch_start %x, %ids, %weights experts 4 over @mesh {"ep"} : !x, tensor<4x2xi32>, tensor<4x2xf32>
  %ones = arith.constant dense<1.0> : tensor<256x256xf32>
  %other = linalg.matmul ins(%x, %ones : !x, tensor<256x256xf32>) outs(%x : !x) -> !x
  %rows, %1 = mw.moe.dispatch_finish %0 : !rows
  %2 = mw.moe.combine_start %rows by %1 : !rows
  %y = mw.moe.combine_finish %2 : !x
  %sum = arith.addf %y, %other : !x
  return %sum : !x
}
