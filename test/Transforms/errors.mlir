// RUN: mw-opt %s --split-input-file --mw-pipeline --verify-diagnostics

// expected-error @below {{there is no mesh to shard @main on}}
func.func @main() { return }

// -----

// expected-note @below {{@small is declared here}}
mw.mesh @small = <["x"=2]>
// expected-note @below {{@large is declared here}}
mw.mesh @large = <["x"=4]>
func.func @main(%t: tensor<4xf32> {mw.sharding = #mw.sharding<@small, [{"x"}]>}) -> tensor<4xf32> {
  // expected-error @below {{mesh @large does not fit mesh @small, which the function also uses: they have 4 and 2 devices}}
  %0 = mw.reshard %t <@large, [{"x"}]> : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

mw.mesh @mesh = <["x"=2]>
// expected-note @below {{it is defined here}}
func.func @main(%t: tensor<4xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) {
  // expected-error @below {{@main has shardings, so calls to it must be inlined}}
  call @main(%t) : (tensor<4xf32>) -> ()
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{'mw.all_reduce' belongs in one device's program, but @main is not marked 'mw.partitioned'}}
  %0 = mw.all_reduce sum %t @mesh {"x"} : tensor<4xf32>
  return %0 : tensor<4xf32>
}
