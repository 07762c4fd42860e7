// RUN: mw-opt %s --split-input-file --verify-diagnostics

mw.mesh @mesh = <["x"=2]>
func.func @missing_wait(%a: tensor<4xf32>) {
  // expected-error @below {{is never waited for}}
  %0 = mw.start %a : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    %out = mw.all_reduce sum %in @mesh {"x"} : tensor<4xf32>
    mw.in_flight %out : tensor<4xf32>
  }
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @early_use(%a: tensor<4xf32>) {
  // expected-error @below {{has a result that is used while in flight}}
  %0 = mw.start %a : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    %out = mw.all_reduce sum %in @mesh {"x"} : tensor<4xf32>
    mw.in_flight %out : tensor<4xf32>
  }
  // expected-note @below {{used here}}
  %early = math.exp %0 : tensor<4xf32>
  %1 = mw.wait %0 releases %a : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @two_waits(%a: tensor<4xf32>) {
  // expected-error @below {{is waited for twice}}
  %0 = mw.start %a : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    %out = mw.all_reduce sum %in @mesh {"x"} : tensor<4xf32>
    mw.in_flight %out : tensor<4xf32>
  }
  // expected-note @below {{waited here}}
  %1 = mw.wait %0 releases %a : tensor<4xf32> -> tensor<4xf32>
  %2 = mw.wait %0 releases %a : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @wait_in_a_branch(%a: tensor<4xf32>, %condition: i1) {
  // expected-error @below {{must be waited for in its own block}}
  %0 = mw.start %a : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    %out = mw.all_reduce sum %in @mesh {"x"} : tensor<4xf32>
    mw.in_flight %out : tensor<4xf32>
  }
  scf.if %condition {
    // expected-note @below {{waited here}}
    %1 = mw.wait %0 releases %a : tensor<4xf32> -> tensor<4xf32>
  }
  return
}

// -----

func.func @missing_start(%a: tensor<4xf32>) {
  // expected-error @below {{must take all results of one mw.start, in order}}
  %1 = mw.wait %a releases %a : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @wrong_release(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  %0 = mw.start %a : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    %out = mw.all_reduce sum %in @mesh {"x"} : tensor<4xf32>
    mw.in_flight %out : tensor<4xf32>
  }
  // expected-error @below {{must release the operands of its mw.start, in order}}
  %1 = mw.wait %0 releases %b : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @computation_inside(%a: tensor<4xf32>) {
  %0 = mw.start %a : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    // expected-error @below {{is not a collective that mw.start can launch}}
    %out = math.exp %in : tensor<4xf32>
    mw.in_flight %out : tensor<4xf32>
  }
  %1 = mw.wait %0 releases %a : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @chain_inside(%a: tensor<4xf32>) {
  // expected-error @below {{none can read another's result}}
  %0 = mw.start %a : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    %out = mw.all_reduce sum %in @mesh {"x"} : tensor<4xf32>
    %next = mw.all_reduce sum %out @mesh {"x"} : tensor<4xf32>
    mw.in_flight %out : tensor<4xf32>
  }
  %1 = mw.wait %0 releases %a : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @wrong_result(%a: tensor<4xf32>) {
  // expected-error @below {{must have the results of its collectives, in order}}
  %0 = mw.start %a : (tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    %out = mw.all_reduce sum %in @mesh {"x"} : tensor<4xf32>
    mw.in_flight %in : tensor<4xf32>
  }
  %1 = mw.wait %0 releases %a : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @wrong_argument(%a: tensor<2xf32>) {
  // expected-error @below {{must have a block argument of each operand's type}}
  %0 = mw.start %a : (tensor<2xf32>) -> tensor<4xf32> {
  ^bb0(%in: tensor<4xf32>):
    %out = mw.all_reduce sum %in @mesh {"x"} : tensor<4xf32>
    mw.in_flight %out : tensor<4xf32>
  }
  %1 = mw.wait %0 releases %a : tensor<2xf32> -> tensor<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @open_group(%a: memref<4xf32>, %b: memref<4xf32>) {
  // expected-error @below {{must be followed by collectives only, and then mw.nccl.group_end}}
  mw.nccl.group_start
  mw.nccl.all_reduce sum %a into %b @mesh {"x"} : memref<4xf32>, memref<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @unopened_group(%a: memref<4xf32>, %b: memref<4xf32>) {
  mw.nccl.all_reduce sum %a into %b @mesh {"x"} : memref<4xf32>, memref<4xf32>
  // expected-error @below {{has no mw.nccl.group_start}}
  %ticket = mw.nccl.group_end
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @unused_ticket(%a: memref<4xf32>, %b: memref<4xf32>) {
  mw.nccl.group_start
  mw.nccl.all_reduce sum %a into %b @mesh {"x"} : memref<4xf32>, memref<4xf32>
  // expected-error @below {{is never waited for}}
  %ticket = mw.nccl.group_end
  return
}

// -----

func.func @foreign_ticket(%a: memref<4xf32>, %ticket: i64) {
  // expected-error @below {{must take the result of a mw.nccl.group_end}}
  mw.nccl.wait %ticket releases %a : memref<4xf32>
  return
}

// -----

mw.mesh @mesh = <["x"=2]>
func.func @forgotten_buffer(%a: memref<4xf32>, %b: memref<4xf32>) {
  mw.nccl.group_start
  mw.nccl.all_reduce sum %a into %b @mesh {"x"} : memref<4xf32>, memref<4xf32>
  %ticket = mw.nccl.group_end
  // expected-error @below {{must release every buffer of its group}}
  mw.nccl.wait %ticket releases %b : memref<4xf32>
  return
}
