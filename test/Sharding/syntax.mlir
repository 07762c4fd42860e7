// RUN: mw-opt %s --split-input-file --verify-diagnostics | mw-opt --split-input-file | FileCheck %s

// CHECK: mw.mesh @mesh = <["dp"=2, "tp"=4], groups={"cp"={}, "ulysses"={}, "unified"={}, "model_parallel"={"tp"}, "ep"={"tp":(2)2}, "expert_dp"={"dp", "tp":(1)2}, "world"={"dp", "tp"}}>
mw.mesh @mesh = <topology dp=2, tp=4, ep=2>
// CHECK: mw.mesh @six = <["dp_tp"=6], groups={"dp"={"dp_tp":(1)2}, "tp"={"dp_tp":(2)3}, {{.*}} "ep"={"dp_tp":(3)2}, "expert_dp"={"dp_tp":(1)3},
mw.mesh @six = <topology dp=2, tp=3, ep=2>
// CHECK: mw.mesh @own = <["x"=2], device_ids=[1, 0], groups={"all"={"x"}}>
mw.mesh @own = <["x"=2], device_ids=[1, 0], groups={"all"={"x"}}>

// -----

// expected-error @below {{ep is 3, which does not divide the 4 devices of dp x cp x ulysses x tp; it can be 1, 2 or 4}}
mw.mesh @mesh = <topology dp=2, tp=2, ep=3>

// -----

// expected-error @below {{unknown size 'sp'; expected dp, tp, ep, cp, ulysses, pp or world}}
mw.mesh @mesh = <topology sp=2>

// -----

// expected-error @below {{group "x" has the name of an axis or of another group}}
mw.mesh @mesh = <["x"=2], groups={"x"={}}>

// -----

// expected-error @below {{group "g" uses the unknown axis "y"}}
mw.mesh @mesh = <["x"=2], groups={"g"={"y"}}>

// -----

// expected-error @below {{group "g" has axes that overlap}}
mw.mesh @mesh = <["x"=4], groups={"g"={"x", "x":(1)2}}>

// -----

// expected-error @below {{group "g" has a sub-axis that does not divide its axis}}
mw.mesh @mesh = <["x"=4], groups={"g"={"x":(1)3}}>

// -----

mw.mesh @mesh = <topology dp=2, tp=2, ep=4>
// expected-error @below {{uses the axis "dp" twice}}
func.func private @f(tensor<4x4xf32> {mw.sharding = #mw.sharding<@mesh, [{"dp"}, {"ep"}]>})

// -----

mw.mesh @mesh = <topology dp=2, tp=2, ep=4>
// expected-error @below {{takes a sub-axis of "ep", which is a group and not an axis}}
func.func private @f(tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"ep":(1)2}]>})

// -----

mw.mesh @mesh = <["x"=2], groups={"all"={"x"}}>
// expected-error @below {{uses the unknown axis "y"; mesh @mesh has {"x"} and the groups "all"}}
func.func private @f(tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}]>})
