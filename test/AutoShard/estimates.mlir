// The search prices a reshard as it will be sent. Each function is annotated so
// that little is left to choose, and the estimate must be the report's.
// RUN: split-file %s %t
// DEFINE: %{name} =
// DEFINE: %{grad} =
// DEFINE: %{check} = mw-opt %t/%{name}.mlir --mw-pipeline="auto %{grad} machine=%S/Inputs/slow.json" \
// DEFINE:   --mw-report=file=%t/%{name}.json -o /dev/null && %python %S/Inputs/check_estimate.py %t/%{name}.json

// REDEFINE: %{name} = wide
// RUN: %{check}
// REDEFINE: %{name} = bitwise
// RUN: %{check}
// REDEFINE: %{grad} = grad
// REDEFINE: %{name} = ties
// RUN: %{check}
// REDEFINE: %{name} = scalar
// RUN: %{check}

//--- wide.mlir
// A maximum of bf16 travels as i32.
mw.mesh @mesh = <["x"=4]>
func.func @main(%a: tensor<512xbf16> {mw.sharding = #mw.sharding<@mesh, [{}], unreduced=max{"x"}>})
    -> (tensor<512xbf16> {mw.sharding = #mw.sharding<@mesh, [{}]>}) {
  return %a : tensor<512xbf16>
}

//--- bitwise.mlir
// NCCL has no bitwise reduction, so every device gathers all the parts.
mw.mesh @mesh = <["x"=8]>
func.func @main(%a: tensor<512xi32> {mw.sharding = #mw.sharding<@mesh, [{}], unreduced=or{"x"}>})
    -> (tensor<512xi32> {mw.sharding = #mw.sharding<@mesh, [{}]>}) {
  return %a : tensor<512xi32>
}

//--- ties.mlir
// Backward, the devices count the ties, and the root broadcasts its share.
mw.mesh @mesh = <["x"=4]>
func.func @main(%w: tensor<f32> {mw.param, mw.sharding = #mw.sharding<@mesh, []>})
    -> (tensor<f32> {mw.sharding = #mw.sharding<@mesh, []>}) {
  %pending = mw.reshard %w <@mesh, [], unreduced=min{"x"}> : tensor<f32>
  %loss = math.sin %pending : tensor<f32>
  return %loss : tensor<f32>
}

//--- scalar.mlir
// Every device adds to the gradient of the scalar.
mw.mesh @mesh = <["x"=4]>
func.func @main(%w: tensor<f32> {mw.param, mw.sharding = #mw.sharding<@mesh, []>},
                %x: tensor<4096xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    -> (tensor<f32> {mw.sharding = #mw.sharding<@mesh, []>}) {
  %scale = tensor.extract %w[] : tensor<f32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce ins(%x : tensor<4096xf32>) outs(%zero : tensor<f32>) dimensions = [0]
    (%element: f32, %sum: f32) {
      %scaled = arith.mulf %element, %scale : f32
      %next = arith.addf %scaled, %sum : f32
      linalg.yield %next : f32
    }
  return %loss : tensor<f32>
}
