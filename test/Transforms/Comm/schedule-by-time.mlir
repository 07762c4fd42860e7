// RUN: mw-opt %s --mw-schedule-comm --mw-report=file=%t.json | FileCheck %s
// RUN: FileCheck %s --check-prefix=TIME < %t.json
// RUN: mw-opt %s --mw-schedule-comm=memory-limit=450000000 --mw-report=file=%t.tight.json | FileCheck %s --check-prefix=TIGHT
// RUN: %python -c "import json; assert json.load(open(r'%t.tight.json'))['peak_bytes'] <= 450000000"

// All five weights would fit into one bucket, and the first product would wait for them all.
// It takes as long as three gathers, so the first goes alone, and the launches then grow.
// CHECK: mw.all_gather %arg1
// CHECK: mw.start %arg2, %arg3{{(, %arg4)?}} :
// CHECK: linalg.matmul
// CHECK: mw.wait

// Of the gathers, only the first is exposed, apart from what the others cost the products.
// TIME: "communication_s": 0.001{{[0-2]}}
// TIME: "exposed_communication_s": 0.0003

// The later products leave no room for another weight.
// TIGHT: mw.all_gather %arg3
// TIGHT-NEXT: linalg.matmul

mw.mesh @mesh = <["x"=8]>
!x = tensor<8192x6144xbf16>
!s = tensor<768x6144xbf16>
!w = tensor<6144x6144xbf16>
func.func @main(%x: !x, %a: !s, %b: !s, %c: !s, %d: !s, %e: !s) -> !x attributes {mw.partitioned = @mesh} {
  %0 = mw.all_gather %a @mesh [{"x"}, {}] : !s -> !w
  %1 = linalg.matmul ins(%x, %0 : !x, !w) outs(%x : !x) -> !x
  %2 = mw.all_gather %b @mesh [{"x"}, {}] : !s -> !w
  %3 = linalg.matmul ins(%1, %2 : !x, !w) outs(%x : !x) -> !x
  %4 = mw.all_gather %c @mesh [{"x"}, {}] : !s -> !w
  %5 = linalg.matmul ins(%3, %4 : !x, !w) outs(%x : !x) -> !x
  %6 = mw.all_gather %d @mesh [{"x"}, {}] : !s -> !w
  %7 = linalg.matmul ins(%5, %6 : !x, !w) outs(%x : !x) -> !x
  %8 = mw.all_gather %e @mesh [{"x"}, {}] : !s -> !w
  %9 = linalg.matmul ins(%7, %8 : !x, !w) outs(%x : !x) -> !x
  return %9 : !x
}
