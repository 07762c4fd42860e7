// RUN: mw-opt %s --mw-pipeline=gather-limit=63 --verify-diagnostics
// RUN: mw-opt %s --mw-pipeline --mw-report="file=/dev/null gather-limit=63" --verify-diagnostics
// RUN: mw-opt %s --mw-pipeline=gather-limit=64 --mw-report="file=/dev/null gather-limit=64" -o /dev/null

// The report is still written, as it is what explains the error.
// RUN: rm -f %t.json
// RUN: not mw-opt %s --mw-pipeline --mw-report="file=%t.json gather-limit=0" 2>&1 | FileCheck %s
// RUN: grep all_gather %t.json

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%small: tensor<4x4xf32> {mw.name = "small", mw.sharding = #mw.sharding<@mesh, [{}, {"x"}]>},
                %large: tensor<64x64xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {"y"}]>})
    -> (tensor<4x4xf32>, tensor<64x64xf32>) {
  // CHECK: gather-limit.mlir:[[@LINE+3]]:8: error: a whole
  // expected-error @+2 {{a whole 'tensor<4x4xf32>' is gathered, whose 64 bytes exceed the gather limit of 63}}
  // expected-note @+1 {{it gathers argument "small" over "x" because mw.reshard at}}
  %0 = mw.reshard %small <@mesh, [{}, {}]> : tensor<4x4xf32>
  // This one stays split over "y".
  %1 = mw.reshard %large <@mesh, [{}, {"y"}]> : tensor<64x64xf32>
  return %0, %1 : tensor<4x4xf32>, tensor<64x64xf32>
}
