// RUN: mw-opt %s --split-input-file --verify-diagnostics

mw.mesh @mesh = <["ep"=2]>
func.func @main(%x: tensor<4x3xf32>, %ids: tensor<4x1xi32>, %w: tensor<4x1xf32>, %m: tensor<2x3x3xf32>) {
  // expected-error @below {{is never finished by a 'mw.moe.dispatch_finish'}}
  %0 = mw.moe.dispatch_start %x, %ids, %w experts 2 over @mesh {"ep"} : tensor<4x3xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  return
}

// -----

mw.mesh @mesh = <["ep"=2]>
func.func @main(%x: tensor<4x3xf32>, %ids: tensor<4x1xi32>, %w: tensor<4x1xf32>, %m: tensor<2x3x3xf32>) {
  // expected-note @below {{its routing comes from here}}
  %0 = mw.moe.dispatch_start %x, %ids, %w experts 2 over @mesh {"ep"} : tensor<4x3xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  // expected-error @below {{is out of order: the step after 'mw.moe.dispatch_start' is one 'mw.moe.dispatch_finish'}}
  %1 = mw.moe.combine_start %x by %0 : tensor<4x3xf32>
  return
}

// -----

mw.mesh @mesh = <["ep"=2]>
func.func @main(%x: tensor<4x3xf32>, %ids: tensor<4x1xi32>, %w: tensor<4x1xf32>, %m: tensor<2x3x3xf32>) {
  %0 = mw.moe.dispatch_start %x, %ids, %w experts 2 over @mesh {"ep"} : tensor<4x3xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  // expected-note @below {{its routing comes from here}}
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<8x3xf32>
  // expected-error @below {{is out of order: the step after 'mw.moe.dispatch_finish' is one 'mw.moe.combine_start'}}
  %y = mw.moe.combine_finish %1 : tensor<4x3xf32>
  return
}

// -----

mw.mesh @mesh = <["ep"=2]>
func.func @main(%x: tensor<4x3xf32>, %ids: tensor<4x1xi32>, %w: tensor<4x1xf32>, %m: tensor<2x3x3xf32>) {
  %0 = mw.moe.dispatch_start %x, %ids, %w experts 2 over @mesh {"ep"} : tensor<4x3xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<8x3xf32>
  // expected-error @below {{is never finished by a 'mw.moe.combine_finish'}}
  %2 = mw.moe.combine_start %rows by %1 : tensor<8x3xf32>
  return
}

// -----

mw.mesh @mesh = <["ep"=2]>
func.func @main(%x: tensor<4x3xf32>, %ids: tensor<4x1xi32>, %w: tensor<4x1xf32>, %m: tensor<2x3x3xf32>) {
  %0 = mw.moe.dispatch_start %x, %ids, %w experts 2 over @mesh {"ep"} : tensor<4x3xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<8x3xf32>
  // expected-note @below {{its routing comes from here}}
  %2 = mw.moe.combine_start %rows by %1 : tensor<8x3xf32>
  // expected-error @below {{is out of order: the step after 'mw.moe.combine_start'}}
  %again, %3 = mw.moe.dispatch_finish %2 : tensor<8x3xf32>
  return
}

// -----

mw.mesh @mesh = <["ep"=2]>
func.func @main(%x: tensor<4x3xf32>, %ids: tensor<4x1xi32>, %w: tensor<4x1xf32>, %m: tensor<2x3x3xf32>) {
  // expected-error @below {{cannot divide 3 experts among 2 devices}}
  %0 = mw.moe.dispatch_start %x, %ids, %w experts 3 over @mesh {"ep"} : tensor<4x3xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<8x3xf32>
  return
}

// -----

mw.mesh @mesh = <["ep"=2]>
func.func @main(%x: tensor<4x3xf32>, %ids: tensor<4x1xi32>, %w: tensor<4x1xf32>, %m: tensor<2x3x3xf32>) {
  %0 = mw.moe.dispatch_start %x, %ids, %w experts 2 over @mesh {"ep"} capacity 3 : tensor<4x3xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  // expected-error @below {{has 8 rows, but 2 devices with 1 experts of capacity 3 have 6}}
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<8x3xf32>
  return
}

// -----

mw.mesh @mesh = <["ep"=2]>
func.func @main(%x: tensor<4x3xf32>, %ids: tensor<4x1xi32>, %w: tensor<4x1xf32>, %m: tensor<2x3x3xf32>) {
  %0 = mw.moe.dispatch_start %x, %ids, %w experts 2 over @mesh {"ep"} : tensor<4x3xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  // expected-error @below {{cannot give equal parts of 7 rows to 2 devices; 8 are enough for any routing}}
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<7x3xf32>
  return
}

// -----

mw.mesh @mesh = <["ep"=2]>
func.func @main(%x: tensor<4x3xf32>, %ids: tensor<4x1xi32>, %w: tensor<4x1xf32>, %m: tensor<2x3x3xf32>) {
  %0 = mw.moe.dispatch_start %x, %ids, %w experts 2 over @mesh {"ep"} : tensor<4x3xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<8x3xf32>
  // expected-error @below {{takes 4 rows, but its dispatch has 8}}
  %y = mw.moe.grouped_matmul %x, %m by %1 : tensor<4x3xf32>, tensor<2x3x3xf32> -> tensor<4x3xf32>
  return
}

// -----

mw.mesh @mesh = <["ep"=2]>
func.func @main(%x: tensor<4x3xf32>, %ids: tensor<4x1xi32>, %w: tensor<4x1xf32>, %m: tensor<2x3x3xf32>) {
  %0 = mw.moe.dispatch_start %x, %ids, %w experts 2 over @mesh {"ep"} : tensor<4x3xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<8x3xf32>
  // expected-error @below {{needs a 'block' for sorted_slots}}
  %t = mw.moe.table sorted_slots of %1 : tensor<2x4xi32>
  return
}

// -----

mw.mesh @mesh = <["ep"=2]>
func.func @main(%x: tensor<4x3xf32>, %ids: tensor<4x1xi32>, %w: tensor<4x1xf32>, %m: tensor<2x3x3xf32>) {
  %0 = mw.moe.dispatch_start %x, %ids, %w experts 2 over @mesh {"ep"} : tensor<4x3xf32>, tensor<4x1xi32>, tensor<4x1xf32>
  %rows, %1 = mw.moe.dispatch_finish %0 : tensor<8x3xf32>
  // expected-error @below {{needs a result of type 'tensor<2x2xi32>'}}
  %t = mw.moe.table seg_indptr of %1 : tensor<2x4xi32>
  return
}

// -----

mw.mesh @mesh = <["ep"=2]>
func.func @main(%x: tensor<4x3xf32>, %ids: tensor<4x1xi32>, %w: tensor<4x1xf32>, %m: tensor<2x3x3xf32>) {
  // expected-error @below {{cannot choose 4 of 3 experts}}
  %0:2 = mw.moe.top_k %x : tensor<4x3xf32> -> tensor<4x4xf32>, tensor<4x4xi32>
  return
}
