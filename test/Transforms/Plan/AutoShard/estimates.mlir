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
// REDEFINE: %{name} = loop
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

//--- loop.mlir
// That sum is sent once, however many trips and scalar ops use the scalar.
mw.mesh @mesh = <["x"=4]>
!t = tensor<4096xf32>
func.func @main(%w: tensor<f32> {mw.param, mw.sharding = #mw.sharding<@mesh, []>},
                %x: !t {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    -> (tensor<f32> {mw.sharding = #mw.sharding<@mesh, []>}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %scale = tensor.extract %w[] : tensor<f32>
  %last = scf.for %i = %c0 to %c8 step %c1 iter_args(%h = %x) -> !t {
    %empty = tensor.empty() : !t
    %next = linalg.map ins(%h : !t) outs(%empty : !t) (%element: f32, %unused: f32) {
      %scaled = arith.mulf %element, %scale : f32
      linalg.yield %scaled : f32
    }
    scf.yield %next : !t
  }
  %zero = arith.constant dense<0.0> : tensor<f32>
  %sum = linalg.reduce { arith.addf } ins(%last : !t) outs(%zero : tensor<f32>) dimensions = [0]
  %square = arith.mulf %scale, %scale : f32
  %penalty = tensor.from_elements %square : tensor<f32>
  %loss = arith.addf %sum, %penalty : tensor<f32>
  return %loss : tensor<f32>
}
