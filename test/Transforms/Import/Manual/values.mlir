// RUN: %tensor-files %t arg0:I32:6:1,2,3,4,5,6
// RUN: mw-run %s --inputs %t --print --check | FileCheck %s
// CHECK: result0: tensor<6xi32> = [5, 6, 1, 2, 3, 4]
// CHECK: result1: tensor<2xi32> = [9, 12]
// CHECK: result2: tensor<3xi64> = [0, 1, 2]
// CHECK: result3: tensor<2xi32> = [0, 1]

mw.mesh @mesh = <["y"=2, "x"=3]>

func.func @main(%a: tensor<6xi32>) -> (tensor<6xi32>, tensor<2xi32>, tensor<3xindex>, tensor<2xi32>) {
  %r:4 = mw.manual @mesh {"x"} ins(%a [{"x"}]) outs([{"x"}], [{}], [{"x"}], [{}])
      : (tensor<6xi32>) -> (tensor<6xi32>, tensor<2xi32>, tensor<3xindex>, tensor<2xi32>) {
  ^bb0(%own: tensor<2xi32>):
    %next = mw.permute %own @mesh {"x"} to {"x"} shift 1 wrap : tensor<2xi32>
    %sum = mw.all_reduce sum %own @mesh {"x"} : tensor<2xi32>
    %me = mw.axis_index @mesh {"x"}
    %index = tensor.from_elements %me : tensor<1xindex>
    // Counts every block down until the largest first element is zero.
    %small:2 = scf.while (%v = %own) : (tensor<2xi32>) -> (tensor<2xi32>, tensor<2xi32>) {
      %largest = mw.all_reduce max %v @mesh {"x"} : tensor<2xi32>
      %c0 = arith.constant 0 : index
      %first = tensor.extract %largest[%c0] : tensor<2xi32>
      %zero = arith.constant 0 : i32
      %more = arith.cmpi sgt, %first, %zero : i32
      scf.condition(%more) %v, %largest : tensor<2xi32>, tensor<2xi32>
    } do {
    ^bb0(%v: tensor<2xi32>, %unused: tensor<2xi32>):
      %one = arith.constant dense<1> : tensor<2xi32>
      %less = arith.subi %v, %one : tensor<2xi32>
      scf.yield %less : tensor<2xi32>
    }
    mw.return %next, %sum, %index, %small#1 : tensor<2xi32>, tensor<2xi32>, tensor<1xindex>, tensor<2xi32>
  }
  return %r#0, %r#1, %r#2, %r#3 : tensor<6xi32>, tensor<2xi32>, tensor<3xindex>, tensor<2xi32>
}
