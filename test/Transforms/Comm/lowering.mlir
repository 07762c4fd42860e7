// RUN: mw-opt %s --mw-bufferize | mw-opt | FileCheck %s --check-prefix=BUFFERS
// RUN: mw-opt %s --mw-bufferize --mw-lower-to-nccl | FileCheck %s --check-prefix=CALLS
// RUN: mw-opt %s --mw-report=file=%t.json -o /dev/null
// RUN: FileCheck %s --check-prefix=REPORT < %t.json

mw.mesh @mesh = <["x"=2]>

// BUFFERS: mw.nccl.group_start
// BUFFERS-NEXT: mw.nccl.all_reduce sum %[[SENT:.*]] into %[[SUM:.*]] @mesh
// BUFFERS-NEXT: mw.nccl.all_gather %arg0 into %[[WHOLE:.*]] @mesh
// BUFFERS-NEXT: %[[TICKET:.*]] = mw.nccl.group_end
// BUFFERS-NOT: memref.dealloc
// BUFFERS: mw.nccl.wait %[[TICKET]] releases %[[SENT]], %[[SUM]], %arg0, %[[WHOLE]]
// BUFFERS-NEXT: memref.dealloc %[[SENT]]

// CALLS-LABEL: func.func @main
// CALLS: @ncclGroupStart
// CALLS-NOT: @mwrtWait
// CALLS: @ncclAllReduce
// CALLS-NOT: @mwrtWait
// CALLS: @ncclAllGather
// CALLS-NOT: @mwrtWait
// CALLS: @ncclGroupEnd
// CALLS: %[[FIRST:.*]] = {{.*}}@mwrtRecord
// CALLS: @ncclBroadcast
// CALLS: %[[SECOND:.*]] = {{.*}}@mwrtRecord
// CALLS-NEXT: @mwrtWaitFor(%{{.*}}, %[[FIRST]])
// CALLS: @mwrtWaitFor(%{{.*}}, %[[SECOND]])

// What was sent stays live, beside the argument and the three results.
// REPORT-DAG: "bytes_sent": 48
// REPORT-DAG: "launches": 2
// REPORT-DAG: "peak_bytes": 96
func.func @main(%a: tensor<4xf32>) -> (tensor<4xf32>, tensor<8xf32>, tensor<4xf32>) attributes {mw.partitioned = @mesh} {
  %sent = math.exp %a : tensor<4xf32>
  %0:2 = mw.start %sent, %a : (tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>, tensor<8xf32>) {
  ^bb0(%x: tensor<4xf32>, %y: tensor<4xf32>):
    %sum = mw.all_reduce sum %x @mesh {"x"} : tensor<4xf32>
    %whole = mw.all_gather %y @mesh [{"x"}] : tensor<4xf32> -> tensor<8xf32>
    mw.in_flight %sum, %whole : tensor<4xf32>, tensor<8xf32>
  }
  %1 = mw.start %a : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%x: tensor<4xf32>):
    %copy = mw.broadcast %x @mesh {"x"} : tensor<4xf32>
    mw.in_flight %copy : tensor<4xf32>
  }
  %2:2 = mw.wait %0#0, %0#1 releases %sent, %a : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>, tensor<8xf32>
  %3 = mw.wait %1 releases %a : tensor<4xf32> -> tensor<4xf32>
  return %2#0, %2#1, %3 : tensor<4xf32>, tensor<8xf32>, tensor<4xf32>
}
