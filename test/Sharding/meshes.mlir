// RUN: split-file %s %t

// Neither mesh's axes are made of the other's, so both become sub-axes of one.
// RUN: mw-opt %t/tangled.mlir --mw-prepare | FileCheck %s --check-prefix=JOINED
// RUN: mw-run %t/tangled.mlir --grad --check
// JOINED: mw.mesh @model_joined = <["pp"=2, "dp_tp"=6], groups={"dp"={"dp_tp":(1)2}, "tp"={"dp_tp":(2)3}}>
// JOINED: #mw.sharding<@model_joined, [{"dp_tp":(1)2}, {"dp_tp":(2)3}]>
// JOINED: mw.reshard %{{.*}} <@model_joined, [{"dp_tp":(3)2}, {"pp", "dp_tp":(1)3}]>

// Keyed layouts over the same devices. Both split the tokens alike, for free.
// RUN: mw-opt %t/keyed.mlir --mw-pipeline | FileCheck %s --check-prefix=KEYED
// RUN: mw-run %t/keyed.mlir --check
// KEYED-LABEL: func.func @main
// KEYED-SAME: tensor<2x4xf32>
// KEYED-NEXT: mw.all_gather %arg0 @text [{"ulysses":(2)2}, {}]
// KEYED-NEXT: return

// The size of the program does not depend on the number of devices.
// RUN: sed 's/world=8/world=12288/; s/16x4/24576x4/g' %t/keyed.mlir | mw-opt --mw-pipeline | FileCheck %s --check-prefix=KEYED

//--- tangled.mlir
mw.mesh @model = <["pp"=2, "dp"=2, "tp"=3]>
mw.mesh @experts = <["rest"=6, "ep"=2]>

func.func @main(%w: tensor<7x13xf32> {mw.param, mw.sharding = #mw.sharding<@model, [{"dp"}, {"tp"}]>}) -> tensor<f32> {
  %moved = mw.reshard %w <@experts, [{"ep"}, {"rest"}]> : tensor<7x13xf32>
  %wave = math.sin %moved : tensor<7x13xf32>
  %back = mw.reshard %wave <@model, [{"tp"}, {"dp"}]> : tensor<7x13xf32>
  %product = arith.mulf %back, %w : tensor<7x13xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.reduce { arith.addf } ins(%product : tensor<7x13xf32>) outs(%zero : tensor<f32>) dimensions = [0, 1]
  return %loss : tensor<f32>
}

//--- keyed.mlir
mw.mesh @text = <topology world=8, ulysses=4>
mw.mesh @vision = <topology world=8, ulysses=2>

func.func @main(%x: tensor<16x4xf32> {mw.sharding = #mw.sharding<@text, [{"dp", "unified"}, {}]>}) -> tensor<16x4xf32> {
  %same = mw.reshard %x <@vision, [{"dp", "unified"}, {}]> : tensor<16x4xf32>
  %whole = mw.reshard %same <@vision, [{"dp"}, {}]> : tensor<16x4xf32>
  return %whole : tensor<16x4xf32>
}
