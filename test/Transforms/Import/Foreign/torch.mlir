// RUN: mw-opt %s --mw-import | FileCheck %s --implicit-check-not=tm_tensor
// RUN: mw-run %s --check --print | FileCheck %s --check-prefix=VALUES

mw.mesh @mesh = <["x"=2]>

func.func @main() -> (tensor<5xi64>, tensor<5xi64>, tensor<5xi64>, tensor<3x1xi64>, tensor<1x2x1xf32>, tensor<5xi64>) {
  %whole = arith.constant dense<[2, 0, 2, 1, 0]> : tensor<5xi64>
  %keys = mw.reshard %whole <@mesh, [{"x"}]> : tensor<5xi64>
  %places = arith.constant dense<[0, 1, 2, 3, 4]> : tensor<5xi64>
  %total = arith.constant dense<0> : tensor<i64>

  // VALUES: result0: tensor<5xi64> = [2, 2, 4, 5, 5]
  %scan:2 = "tm_tensor.scan"(%keys, %places, %total) <{dimension = 0 : i64, inclusive = true}> ({
  ^bb0(%a: i64, %b: i64):
    %sum = arith.addi %a, %b : i64
    "tm_tensor.yield"(%sum) : (i64) -> ()
  }) : (tensor<5xi64>, tensor<5xi64>, tensor<i64>) -> (tensor<5xi64>, tensor<i64>)

  // Five elements take the rounds of eight.
  // CHECK: arith.constant dense<[1, 3, 1, 7, 2, 1]>
  // VALUES: result1: tensor<5xi64> = [0, 0, 1, 2, 2]
  // VALUES: result2: tensor<5xi64> = [1, 4, 3, 0, 2]
  %sorted:2 = "tm_tensor.sort"(%keys, %places) <{dimension = 0 : i64}> ({
  ^bb0(%a: i64, %b: i64, %i: i64, %j: i64):
    %first = arith.cmpi sle, %a, %b : i64
    "tm_tensor.yield"(%first) : (i1) -> ()
  }) : (tensor<5xi64>, tensor<5xi64>) -> (tensor<5xi64>, tensor<5xi64>)

  // CHECK: mw.scatter sum {{.*}} dest_dims [-1, 1] index_dims [0]
  // VALUES: result3: tensor<3x1xi64> = {{.*}}15{{.*}}13{{.*}}12
  %rows = tensor.expand_shape %places [[0, 1]] output_shape [5, 1] : tensor<5xi64> into tensor<5x1xi64>
  %ids = tensor.expand_shape %keys [[0, 1]] output_shape [5, 1] : tensor<5xi64> into tensor<5x1xi64>
  %tens = arith.constant dense<10> : tensor<3x1xi64>
  %table = "tm_tensor.scatter"(%rows, %ids, %tens) <{dimension_map = array<i64: 0>}> ({
  ^bb0(%update: i64, %old: i64):
    %sum = arith.addi %old, %update : i64
    "tm_tensor.yield"(%sum) : (i64) -> ()
  }) : (tensor<5x1xi64>, tensor<5x1xi64>, tensor<3x1xi64>) -> tensor<3x1xi64>

  // The second query scores 0 and 2 / sqrt(4), and so gives 1 / (1 + e) of the first value.
  // CHECK: linalg.softmax dimension(2)
  // VALUES: result4: tensor<1x2x1xf32> = {{.*}}100{{.*}}26.89
  %q = arith.constant dense<[[[0.0, 0.0, 0.0, 0.0], [1.0, 1.0, 0.0, 0.0]]]> : tensor<1x2x4xf32>
  %v = arith.constant dense<[[[100.0], [0.0]]]> : tensor<1x2x1xf32>
  %causal = arith.constant dense<[[[true, false], [true, true]]]> : tensor<1x2x2xi1>
  %empty = tensor.empty() : tensor<1x2x1xf32>
  %mixed = "tm_tensor.attention"(%q, %q, %v, %causal, %empty)
      : (tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x1xf32>, tensor<1x2x2xi1>, tensor<1x2x1xf32>) -> tensor<1x2x1xf32>

  // NaN is the largest value, whatever the comparison makes of it.
  // VALUES: result5: tensor<5xi64> = [1, 3, 4, 0, 2]
  %scores = arith.constant dense<[2.0, 0x7FC00000, 1.0, 0x7FC00000, 3.0]> : tensor<5xf32>
  %ranked:2 = "tm_tensor.sort"(%scores, %places) <{dimension = 0 : i64}> ({
  ^bb0(%a: f32, %b: f32, %i: i64, %j: i64):
    %first = arith.cmpf oge, %a, %b : f32
    "tm_tensor.yield"(%first) : (i1) -> ()
  }) : (tensor<5xf32>, tensor<5xi64>) -> (tensor<5xf32>, tensor<5xi64>)
  return %scan#0, %sorted#0, %sorted#1, %table, %mixed, %ranked#1
      : tensor<5xi64>, tensor<5xi64>, tensor<5xi64>, tensor<3x1xi64>, tensor<1x2x1xf32>, tensor<5xi64>
}
