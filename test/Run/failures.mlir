// A program that goes wrong ends in a message that gives the place, and never
// in a signal, which `not` would not accept.

// RUN: split-file --leading-lines %s %t
// RUN: %python %S/Inputs/tensor_files.py %t/inputs t:F32:4:1,2,3,4 u:F32:3:1,2,3 \
// RUN:   zero:I64::0 four:I64::4 minus_one:I64::-1 lowest:I64::-9223372036854775808
// DEFINE: %{name} =
// DEFINE: %{run} = cat %t/%{name} %t/mesh > %t/program.mlir \
// DEFINE:   && not mw-run %t/program.mlir --no-verify --inputs %t/inputs --output %t/outputs 2>&1 | FileCheck %t/%{name} \
// DEFINE:   && not test -e %t/outputs

//--- lookup
// REDEFINE: %{name} = lookup
// RUN: %{run}
func.func @main(%t: tensor<4xf32> {mw.name = "t"}, %i: index {mw.name = "minus_one"}) -> tensor<2xf32> {
  %0 = tensor.generate {
  ^bb0(%j: index):
    %k = arith.addi %i, %j : index
    // CHECK: program.mlir:[[@LINE+1]]:10: index out of range
    %1 = tensor.extract %t[%k] : tensor<4xf32>
    tensor.yield %1 : f32
  } : tensor<2xf32>
  return %0 : tensor<2xf32>
}

//--- slice
// REDEFINE: %{name} = slice
// RUN: %{run}
func.func @main(%t: tensor<4xf32> {mw.name = "t"}, %i: index {mw.name = "four"}) -> tensor<2xf32> {
  // CHECK: program.mlir:[[@LINE+1]]:8: slice out of range
  %0 = tensor.extract_slice %t[%i] [2] [1] : tensor<4xf32> to tensor<2xf32>
  return %0 : tensor<2xf32>
}

//--- constant-slice
// REDEFINE: %{name} = constant-slice
// RUN: %{run}
func.func @main(%t: tensor<4xf32> {mw.name = "t"}, %u: tensor<3xf32> {mw.name = "u"}) -> tensor<4xf32> {
  %c2 = arith.constant 2 : index
  // CHECK: program.mlir:[[@LINE+1]]:8: slice out of range
  %0 = tensor.insert_slice %u into %t[%c2] [3] [1] : tensor<3xf32> into tensor<4xf32>
  return %0 : tensor<4xf32>
}

//--- shapes
// REDEFINE: %{name} = shapes
// RUN: %{run}
func.func @main(%t: tensor<?xf32> {mw.name = "t"}, %u: tensor<?xf32> {mw.name = "u"}) -> tensor<?xf32> {
  // CHECK: program.mlir:[[@LINE+1]]:8: shapes do not match
  %0 = arith.addf %t, %u : tensor<?xf32>
  return %0 : tensor<?xf32>
}

//--- reshape
// REDEFINE: %{name} = reshape
// RUN: %{run}
func.func @main(%t: tensor<4xf32> {mw.name = "t"}, %n: index {mw.name = "four"}) -> tensor<?x?xf32> {
  %shape = tensor.from_elements %n, %n : tensor<2xindex>
  // CHECK: program.mlir:[[@LINE+1]]:8: a reshape changes the number of elements
  %0 = tensor.reshape %t(%shape) : (tensor<4xf32>, tensor<2xindex>) -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

//--- extent
// REDEFINE: %{name} = extent
// RUN: %{run}
func.func @main(%n: index {mw.name = "minus_one"}) -> tensor<?xindex> {
  // CHECK: program.mlir:[[@LINE+1]]:8: a tensor's extent is negative or too large
  %0 = tensor.splat %n[%n] : tensor<?xindex>
  return %0 : tensor<?xindex>
}

//--- division
// REDEFINE: %{name} = division
// RUN: %{run}
func.func @main(%a: tensor<i64> {mw.name = "four"}, %b: tensor<i64> {mw.name = "zero"}) -> (tensor<i64>, tensor<i64>) {
  %0 = arith.remui %b, %a : tensor<i64>
  // CHECK: program.mlir:[[@LINE+1]]:8: integer division by zero
  %1 = arith.remui %a, %b : tensor<i64>
  return %0, %1 : tensor<i64>, tensor<i64>
}

//--- overflow
// REDEFINE: %{name} = overflow
// RUN: %{run}
func.func @main(%a: i64 {mw.name = "lowest"}, %b: i64 {mw.name = "minus_one"}) -> i64 {
  // CHECK: program.mlir:[[@LINE+1]]:8: integer division overflows
  %0 = arith.divsi %a, %b : i64
  return %0 : i64
}

//--- step
// REDEFINE: %{name} = step
// RUN: %{run}
func.func @main(%zero: index {mw.name = "zero"}, %four: index {mw.name = "four"}) -> index {
  // CHECK: program.mlir:[[@LINE+1]]:8: the step of a loop is not positive
  %0 = scf.for %i = %zero to %four step %zero iter_args(%product = %four) -> index {
    %1 = arith.muli %product, %i : index
    scf.yield %1 : index
  }
  return %0 : index
}

//--- assertion
// REDEFINE: %{name} = assertion
// RUN: %{run}
func.func @main() attributes {mw.partitioned = @mesh} {
  %index = mw.axis_index @mesh {"x"}
  %c0 = arith.constant 0 : index
  %is_first = arith.cmpi eq, %index, %c0 : index
  // CHECK: device 1: {{.*}}program.mlir:[[@LINE+1]]:3: assertion failed: not the first
  cf.assert %is_first, "not the first"
  return
}

//--- recursion
// REDEFINE: %{name} = recursion
// RUN: %{run}
func.func @main() attributes {mw.partitioned = @mesh} {
  // CHECK: program.mlir:[[@LINE+1]]:3: calls are nested too deeply
  call @main() : () -> ()
  return
}

//--- declaration
// REDEFINE: %{name} = declaration
// RUN: %{run}
func.func @main(%t: tensor<4xf32> {mw.name = "t"}) -> tensor<4xf32> {
  // CHECK: program.mlir:[[@LINE+1]]:8: error: cannot run a call to @outside, which has no body
  %0 = call @outside(%t) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
// CHECK: program.mlir:[[@LINE+1]]:1: note: declared here
func.func private @outside(tensor<4xf32>) -> tensor<4xf32>

//--- unsupported
// REDEFINE: %{name} = unsupported
// RUN: %{run}
func.func @main() -> index {
  // CHECK: program.mlir:[[@LINE+1]]:8: error: 'gpu.thread_id' op cannot be compiled for the CPU
  %0 = gpu.thread_id x
  return %0 : index
}

//--- mismatch
// REDEFINE: %{name} = mismatch
// RUN: %{run}
func.func @main(%t: tensor<4xf32> {mw.name = "t"}) -> tensor<4xf32> attributes {mw.partitioned = @mesh} {
  %index = mw.axis_index @mesh {"x"}
  %is_second = arith.index_cast %index : index to i1
  %0 = scf.if %is_second -> tensor<4xf32> {
    // CHECK-DAG: device 1{{.*}}op=prod{{.*}} mw.all_reduce at {{.*}}program.mlir:[[@LINE+1]]:10
    %1 = mw.all_reduce product %t @mesh {"x"} : tensor<4xf32>
    scf.yield %1 : tensor<4xf32>
  } else {
    // CHECK-DAG: device 0{{.*}}op=sum{{.*}} mw.all_reduce at {{.*}}program.mlir:[[@LINE+1]]:10
    %1 = mw.all_reduce sum %t @mesh {"x"} : tensor<4xf32>
    scf.yield %1 : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

//--- stall
// REDEFINE: %{name} = stall
// RUN: %{run}
func.func @main(%t: tensor<4xf32> {mw.name = "t"}) -> tensor<4xf32> attributes {mw.partitioned = @mesh} {
  %index = mw.axis_index @mesh {"x"}
  %is_second = arith.index_cast %index : index to i1
  %0 = scf.if %is_second -> tensor<4xf32> {
    // CHECK: deadlock
    // CHECK-NEXT: device 0: returned
    // CHECK-NEXT: device 1: in ncclBroadcast{{.*}} mw.broadcast at {{.*}}program.mlir:[[@LINE+1]]:10
    %1 = mw.broadcast %t @mesh {"x"} : tensor<4xf32>
    scf.yield %1 : tensor<4xf32>
  } else {
    scf.yield %t : tensor<4xf32>
  }
  return %0 : tensor<4xf32>
}

//--- mesh
mw.mesh @mesh = <["x"=2]>
