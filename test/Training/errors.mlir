// RUN: split-file %s %t
// DEFINE: %{case} =
// DEFINE: %{run} = cat %t/model.mlir %t/%{case}.mlir > %t/program.mlir && \
// DEFINE:   not mw-run %t/program.mlir --steps 1 2>&1 | FileCheck %s --check-prefix=%{case}

//--- model.mlir
mw.mesh @mesh = <["x"=2]>

#split = #mw.sharding<@mesh, [{"x"}]>
#whole = #mw.sharding<@mesh, [{}]>
!v = tensor<4xf32>

func.func @main(%w: !v {mw.param, mw.sharding = #split}) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.dot ins(%w, %w : !v, !v) outs(%zero : tensor<f32>) -> tensor<f32>
  return %loss : tensor<f32>
}

//--- ARGUMENTS.mlir
// REDEFINE: %{case} = ARGUMENTS
// RUN: %{run}
// ARGUMENTS: program.mlir:{{[0-9:]+}} error: @update has 1 arguments, but must take the 1 parameters of @main, their gradients, and then any state
func.func @update(%w: !v) -> !v {
  return %w : !v
}

//--- RESULTS.mlir
// REDEFINE: %{case} = RESULTS
// RUN: %{run}
// RESULTS: program.mlir:{{[0-9:]+}} error: @update has 1 results, but must return the 1 parameters and then the 1 values of its state
func.func @update(%w: !v, %g: !v, %state: !v) -> !v {
  return %w : !v
}

//--- TYPE.mlir
// REDEFINE: %{case} = TYPE
// RUN: %{run}
// TYPE: program.mlir:{{[0-9:]+}} error: argument 1 of @update, the gradient of parameter 0, has type tensor<4xf64>, but must have type tensor<4xf32>
// TYPE: program.mlir:{{[0-9:]+}} note: the parameter is declared here
func.func @update(%w: !v, %g: tensor<4xf64>) -> !v {
  return %w : !v
}

//--- STATE-TYPE.mlir
// REDEFINE: %{case} = STATE-TYPE
// RUN: %{run}
// STATE-TYPE: program.mlir:{{[0-9:]+}} error: result 1 of @update, the next value of argument 2, has type tensor<4xf32>, but must have type i32
// STATE-TYPE: program.mlir:{{[0-9:]+}} note: the argument is declared here
func.func @update(%w: !v, %g: !v, %n: i32) -> (!v, !v) {
  return %w, %g : !v, !v
}

//--- SHARDING.mlir
// REDEFINE: %{case} = SHARDING
// RUN: %{run}
// SHARDING: program.mlir:{{[0-9:]+}} error: argument 0 of @update, parameter 0, is sharded as [{}], but must be sharded as [{"x"}]
func.func @update(%w: !v {mw.sharding = #whole}, %g: !v) -> !v {
  return %w : !v
}

//--- STATE-SHARDING.mlir
// REDEFINE: %{case} = STATE-SHARDING
// RUN: %{run}
// STATE-SHARDING: program.mlir:{{[0-9:]+}} error: result 1 of @update, the next value of argument 2, is sharded as [{"x"}], but must be sharded as [{}]
func.func @update(%w: !v, %g: !v, %m: !v {mw.sharding = #whole})
    -> (!v, !v {mw.sharding = #split}) {
  return %w, %m : !v, !v
}

//--- MESH.mlir
// REDEFINE: %{case} = MESH
// RUN: %{run}
// MESH: program.mlir:{{[0-9:]+}} error: @update runs on mesh @other, but @main on @mesh
mw.mesh @other = <["y"=4]>
func.func @update(%w: !v, %g: !v) -> !v attributes {mw.partitioned = @other} {
  return %w : !v
}

//--- NAME.mlir
// REDEFINE: %{case} = NAME
// RUN: %{run}
// NAME: program.mlir:{{[0-9:]+}} error: the name 'losses' is taken
func.func @update(%w: !v, %g: !v, %m: !v {mw.name = "losses"}) -> (!v, !v) {
  return %w, %m : !v, !v
}

//--- DYNAMIC.mlir
// REDEFINE: %{case} = DYNAMIC
// RUN: %{run}
// DYNAMIC: program.mlir:{{[0-9:]+}} error: 'state0' changes from step to step, so its shape must be static
func.func @update(%w: !v, %g: !v, %m: tensor<?xf32>) -> (!v, tensor<?xf32>) {
  return %w, %m : !v, tensor<?xf32>
}

//--- CALL.mlir
// REDEFINE: %{case} = CALL
// RUN: %{run}
// CALL: program.mlir:{{[0-9:]+}} error: @main is called by the training loop, so nothing else may use it
func.func @update(%w: !v, %g: !v) -> !v {
  %loss = call @main(%w) : (!v) -> tensor<f32>
  return %w : !v
}

//--- BODY.mlir
// REDEFINE: %{case} = BODY
// RUN: %{run}
// BODY: program.mlir:{{[0-9:]+}} error: @update has no body
func.func private @update(!v, !v) -> !v
