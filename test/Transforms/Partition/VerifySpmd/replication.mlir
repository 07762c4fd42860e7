// RUN: mw-opt %s --split-input-file --mw-verify-spmd --verify-diagnostics

mw.mesh @mesh = <["x"=2, "y"=2]>

func.func @gathered_over_one_axis(
    // expected-note @below {{argument 0 differs along {"y"}}}
    %v: tensor<2x2xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {"y"}]>})
    -> tensor<4x2xf32> attributes {mw.partitioned = @mesh} {
  %0 = mw.all_gather %v @mesh [{"x"}, {}] : tensor<2x2xf32> -> tensor<4x2xf32>
  // expected-error @below {{returns result 0, which is declared replicated along {"y"} but may differ between devices}}
  return %0 : tensor<4x2xf32>
}

func.func @position_captured_by_a_body(%v: tensor<2xindex>) -> tensor<2xindex>
    attributes {mw.partitioned = @mesh} {
  // expected-note @below {{the result of this 'mw.axis_index' differs along {"x"}}}
  %i = mw.axis_index @mesh {"x"}
  %0 = linalg.map ins(%v : tensor<2xindex>) outs(%v : tensor<2xindex>)
      (%in: index, %out: index) {
    %sum = arith.addi %in, %i : index
    linalg.yield %sum : index
  }
  // expected-error @below {{declared replicated along {"x"}}}
  return %0 : tensor<2xindex>
}

func.func @destination_is_overwritten(
    %v: tensor<2xf32>,
    %shard: tensor<2xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    -> tensor<2xf32> attributes {mw.partitioned = @mesh} {
  %0 = linalg.exp ins(%v : tensor<2xf32>) outs(%shard : tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

func.func @broadcast_agrees(
    %v: tensor<2xf32> {mw.sharding = #mw.sharding<@mesh, [{"x", "y"}]>})
    -> tensor<2xf32> attributes {mw.partitioned = @mesh} {
  %0 = mw.broadcast %v @mesh {"y", "x"} root 2 : tensor<2xf32>
  return %0 : tensor<2xf32>
}

func.func @swap_of_axes(
    // expected-note @below {{argument 0 differs along {"x"}}}
    %v: tensor<2xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    -> (tensor<2xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}]>},
        tensor<2xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>},
        tensor<2xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}]>})
    attributes {mw.partitioned = @mesh} {
  // expected-note @below {{the result of this 'mw.permute' differs along {"y"}}}
  %0 = mw.permute %v @mesh {"x", "y"} to {"y", "x"} : tensor<2xf32>
  // expected-error @below {{result 1, which is declared replicated along {"y"}}}
  // expected-error @below {{result 2, which is declared replicated along {"x"}}}
  return %0, %0, %v : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}

func.func @shift_of_replicas(%v: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
    attributes {mw.partitioned = @mesh} {
  %ring = mw.permute %v @mesh {"x"} to {"x"} shift 1 wrap : tensor<2xf32>
  // expected-note @below {{the result of this 'mw.permute' differs along {"x"}}}
  %line = mw.permute %v @mesh {"x"} to {"x"} shift 1 : tensor<2xf32>
  // expected-error @below {{result 1}}
  return %ring, %line : tensor<2xf32>, tensor<2xf32>
}

func.func @through_memory(%v: f32) -> f32 attributes {mw.partitioned = @mesh} {
  %cell = memref.alloca() : memref<f32>
  %c0 = arith.constant 0 : index
  %i = mw.axis_index @mesh {"y"}
  %first = arith.cmpi eq, %i, %c0 : index
  scf.if %first {
    memref.store %v, %cell[] : memref<f32>
  }
  // expected-note @below {{the result of this 'memref.load' differs along {"y"}}}
  %0 = memref.load %cell[] : memref<f32>
  // expected-error @below {{declared replicated along {"y"}}}
  return %0 : f32
}

// A global function is none of this pass's business.
func.func @global(%v: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    -> tensor<4xf32> {
  return %v : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=8, "one"=1]>
mw.mesh @grid = <["a"=2, "b"=4]>
mw.mesh @other = <["z"=3]>

func.func @sub_axes(
    // expected-note @below {{argument 0 differs along {"x":(1)2}}}
    %v: tensor<1xf32> {mw.sharding = #mw.sharding<@mesh, [{"x", "one"}]>})
    -> (tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x":(1)2}]>},
        tensor<8xf32>, tensor<4xf32>)
    attributes {mw.partitioned = @mesh} {
  %0 = mw.all_gather %v @mesh [{"x":(2)4}] : tensor<1xf32> -> tensor<4xf32>
  %1 = mw.all_gather %0 @grid [{"a"}] : tensor<4xf32> -> tensor<8xf32>
  // expected-error @below {{result 2, which is declared replicated along {"x":(1)2}}}
  return %0, %1, %0 : tensor<4xf32>, tensor<8xf32>, tensor<4xf32>
}

func.func @foreign_axes() -> index attributes {mw.partitioned = @mesh} {
  // expected-error @below {{cannot be checked, as its axes of mesh @other are not axes of @mesh, the function's mesh}}
  %0 = mw.axis_index @other {"z"}
  return %0 : index
}

// -----

// Halves and thirds of six devices overlap.
mw.mesh @mesh = <["x"=6]>

func.func @halves_to_thirds(
    %v: tensor<3xf32> {mw.sharding = #mw.sharding<@mesh, [{"x":(1)2}]>})
    -> (tensor<2xf32> {mw.sharding = #mw.sharding<@mesh, [{"x":(1)3}]>})
    attributes {mw.partitioned = @mesh} {
  %0 = mw.all_gather %v @mesh [{"x":(1)2}] : tensor<3xf32> -> tensor<6xf32>
  %1 = mw.local_slice %0 @mesh [{"x":(1)3}] : tensor<6xf32> -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

func.func @whole_gathered_in_part(
    %v: tensor<1xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    -> (tensor<2xf32> {mw.sharding = #mw.sharding<@mesh, [{"x":(1)3}]>})
    attributes {mw.partitioned = @mesh} {
  %0 = mw.all_gather %v @mesh [{"x":(3)2}] : tensor<1xf32> -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// Devices 0, 2 and 4 sum two first halves and a second; the others do not.
func.func @halves_summed_over_thirds(
    %v: tensor<3xf32> {mw.sharding = #mw.sharding<@mesh, [{"x":(1)2}]>})
    -> tensor<3xf32> attributes {mw.partitioned = @mesh} {
  // expected-note @below {{differs along {"x":(3)2}}}
  %0 = mw.all_reduce sum %v @mesh {"x":(1)3} : tensor<3xf32>
  // expected-error @below {{declared replicated along {"x":(3)2}}}
  return %0 : tensor<3xf32>
}

// -----

// Six blocks land on y and the thirds of x, however else x is cut.
mw.mesh @mesh = <["x"=6, "y"=2]>

func.func @permute_onto_thirds(
    %v: tensor<1xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>},
    %halves: tensor<1xf32> {mw.sharding = #mw.sharding<@mesh, [{"x":(1)2}]>})
    -> (tensor<1xf32> {mw.sharding = #mw.sharding<@mesh, [{"y", "x":(1)3}]>})
    attributes {mw.partitioned = @mesh} {
  %0 = mw.permute %v @mesh {"x", "y"} to {"y", "x"} : tensor<1xf32>
  return %0 : tensor<1xf32>
}
