// RUN: mw-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{mesh axis "x" is repeated}}
mw.mesh @mesh = <["x"=2, "x"=2]>

// -----

// expected-error @below {{mesh axis "x" has size 0, but sizes must be positive}}
mw.mesh @mesh = <["x"=0]>

// -----

// expected-error @below {{mesh axis "y" overflows the mesh}}
mw.mesh @mesh = <["x"=65536, "y"=4611686018427387904]>

// -----

// expected-error @below {{device_ids lists 3 devices, but the mesh has 2}}
mw.mesh @mesh = <["x"=2], device_ids=[0, 1, 2]>

// -----

// expected-error @below {{device id 2 is outside 0..1}}
mw.mesh @mesh = <["x"=2], device_ids=[0, 2]>

// -----

// expected-error @below {{argument 0 of @f: sharding refers to the unknown mesh @mesh}}
func.func private @f(tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})

// -----

mw.mesh @mesh = <["x"=2, "y"=3]>
func.func @f(%fine: tensor<4xf32>,
  // expected-error @below {{argument 1 of @f: sharding uses the unknown axis "z"; mesh @mesh has {"x", "y"}}}
  %t: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"z"}]>}) { return }

// -----

mw.mesh @mesh = <["x"=2]>
// expected-error @below {{result 0 of @f: sharding uses the axis "x" twice}}
func.func private @f() -> (tensor<4x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}, {"x"}]>})

// -----

mw.mesh @mesh = <["x"=2]>
func.func @f(%t: tensor<4xf32>) {
  // expected-error @below {{uses the axis "x" twice}}
  mw.reshard %t <@mesh, [{"x"}], unreduced={"x"}> : tensor<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @f(%t: tensor<4x4xf32>) {
  // expected-error @below {{sharding has 3 dimensions, but the tensor has rank 2}}
  mw.sharding_constraint %t <@mesh, [{}, {}, {}]> : tensor<4x4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=8]>
// expected-error @below {{uses "x":(1)4 and "x":(2)2, which overlap}}
func.func private @f(tensor<4x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x":(1)4}, {"x":(2)2}]>})

// -----

mw.mesh @mesh = <["x"=8]>
// expected-error @below {{uses the sub-axis "x":(2)3, which does not divide an axis of size 8}}
func.func private @f(tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x":(2)3}]>})

// -----

// expected-error @below {{a sub-axis of "x" needs a pre-size of at least 1 and a size of at least 2}}
func.func private @f(tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x":(0)2}]>})

// -----

// expected-error @below {{expected the name of a mesh axis, in quotes}}
func.func private @f(tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{x}]>})

// -----

// expected-error @below {{'?' must be the last entry of a dimension}}
func.func private @f(tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{?, "x"}]>})

// -----

// expected-error @below {{expected a priority such as 'p0'}}
func.func private @f(tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}first]>})

// -----

// expected-error @below {{unknown combiner 'mean'}}
func.func private @f(tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{}], unreduced=mean{"x"}>})

// -----

mw.mesh @mesh = <["x"=2]>
// expected-error @below {{cannot combine elements of type 'f32' by 'xor'}}
func.func private @f(tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{}], unreduced=xor{"x"}>})

// -----

mw.mesh @mesh = <["x"=2]>
// expected-error @below {{splits dimension 0, which is dynamic}}
func.func private @f(tensor<?xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})

// -----

mw.mesh @mesh = <["x"=2]>
// expected-error @below {{needs a ranked tensor, not 'f32'}}
func.func private @f(f32 {mw.sharding = #mw.sharding<@mesh, []>})

// -----

// expected-error @below {{unknown attribute "mw.shardng"}}
func.func private @f(tensor<4xf32> {mw.shardng = 1})

// -----

// expected-error @below {{the name "w" is already that of argument 0}}
func.func private @f(f32 {mw.name = "w"}, f32 {mw.name = "w"})

// -----

mw.mesh @mesh = <["x"=2]>
func.func @f(%t: tensor<4xf32>) {
  // expected-error @below {{has 2 shardings for 1 results}}
  arith.negf %t {mw.sharding = [unit, unit]} : tensor<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
// expected-error @below {{has type 'tensor<3xf32>', but a shard of 'tensor<7xf32>' has type 'tensor<4xf32>'}}
func.func private @f(tensor<3xf32> {mw.global_type = tensor<7xf32>, mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    attributes {mw.partitioned = @mesh}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @f(%t: tensor<2xf32>) {
  // expected-error @below {{has 2 blocks of 2 in dimension 0, which do not cover its extent of 5}}
  mw.all_gather %t @mesh [{"x"}] : tensor<2xf32> -> tensor<5xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @f(%t: tensor<2x2xf32>) {
  // expected-error @below {{changes the extent of dimension 1, which has no axes}}
  mw.local_slice %t @mesh [{"x"}, {}] : tensor<2x2xf32> -> tensor<1x1xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @f(%t: tensor<2x2xf32>) {
  // expected-error @below {{must name the same axes in both of its lists}}
  mw.all_to_all %t @mesh concat [{"x"}, {}] split [{}, {"y"}] : tensor<2x2xf32> -> tensor<4x1xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @f(%t: tensor<2xf32>) {
  // expected-error @below {{has root 2, but the group has 2 devices}}
  mw.broadcast %t @mesh {"x"} root 2 : tensor<2xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2, "y"=2]>
func.func @f(%t: tensor<2xf32>) {
  // expected-error @below {{layout changes along axes that the op does not name}}
  mw.all_reduce sum %t @mesh {"x"} moves <[2] <@mesh, [{}], unreduced={"y"}> -> <@mesh, [{}]>> : tensor<2xf32>
  return
}
