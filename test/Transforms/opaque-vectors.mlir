// An engine may send what NCCL cannot, also in the plans that the search tries.
// RUN: mw-opt %s --mw-pipeline="auto legalize=false memory-limit=4096" \
// RUN:   --mw-report=file=%t.json | FileCheck %s
// RUN: FileCheck %s --check-prefix=JSON < %t.json

// Three quarters of a block of 2 x 4 entries, each of 6 bytes.
// JSON: "bytes_sent": 36,

mw.mesh @mesh = <["x"=4]>

// CHECK: mw.all_to_all {{.*}} -> tensor<8x1xvector<3xbf16>>
func.func @main(%x: tensor<8x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) {
  %rows = mw.opaque "spread"(%x) rule <([t, *]) -> ([t, *]) {t = 8}> {flops = 1.0e12}
      : (tensor<8x4xf32>) -> tensor<8x4xvector<3xbf16>>
  %sums = mw.opaque "sum"(%rows) rule <([*, e]) -> ([e]) {e = 4}> {flops = 1.0e12}
      : (tensor<8x4xvector<3xbf16>>) -> tensor<4xf32>
  return %sums : tensor<4xf32>
}
