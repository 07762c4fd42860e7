// The search equals enumeration, with whole weights allowed and with quarters only.
// DEFINE: %{slow} = %root/test/Transforms/Plan/AutoShard/Inputs/slow.json
// DEFINE: %{enumerate} = %python %root/test/Transforms/Plan/AutoShard/Inputs/enumerate.py %s %t
// RUN: %{enumerate} %{slow} 1 | FileCheck %s --check-prefix=PLANS
// RUN: %{enumerate} %{slow} 4 | FileCheck %s --check-prefix=PLANS
// RUN: %{enumerate} %root/test/Report/Inputs/release-0.1-h100.json 4 | FileCheck %s --check-prefix=PLANS
// PLANS: 361 plans

// RUN: mw-opt %s --mw-prepare --mw-auto-shard=parameter-limit=8192 -o %t.mlir
// RUN: FileCheck %s < %t.mlir
// RUN: mw-run %t.mlir --check
// CHECK-COUNT-2: linalg.matmul {mw.sharding = #mw.sharding<@mesh, [

// RUN: mw-opt %t.mlir --mw-pipeline --mw-report -o /dev/null 2>&1 | FileCheck %s --check-prefix=REPORT
// REPORT: search {{.*}} no plan is over 0.00% faster
// REPORT: 4.1 kB 1 w0: tensor<64x64xf32> as
// REPORT-NEXT: 4.1 kB 1 w1: tensor<64x64xf32> as

// RUN: not mw-opt %s --mw-prepare --mw-auto-shard=parameter-limit=4096 2>&1 | FileCheck %s --check-prefix=TOO-LOW
// TOO-LOW: H20-best-search.mlir:[[@LINE+6]]:1: error: no plan for @main meets the parameter limit of 4096 bytes; the least found is 8192

mw.mesh @mesh = <["x"=2, "y"=2]>
!rows = tensor<4x64xf32>
!weight = tensor<64x64xf32>

func.func @main(%x: !rows {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>},
                %w0: !weight {mw.param, mw.name = "w0"}, %w1: !weight {mw.param, mw.name = "w1"})
    -> (!rows {mw.sharding = #mw.sharding<@mesh, [{}, {}]>}) {
  %zeros = arith.constant dense<0.0> : !rows
  %0 = linalg.matmul ins(%x, %w0 : !rows, !weight) outs(%zeros : !rows) -> !rows
  %1 = linalg.matmul ins(%0, %w1 : !rows, !weight) outs(%zeros : !rows) -> !rows
  return %1 : !rows
}
