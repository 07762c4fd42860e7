// Every bit pattern enters a run, crosses devices as one byte, and leaves it.
// Compiled code and the host read it as ml_dtypes does.
// DEFINE: %{type} =
// DEFINE: %{check} = rm -rf %t && mkdir %t && %python %S/Inputs/float8_files.py %t %{type} && \
// DEFINE:   sed 's/f8E4M3FN/f8%{type}/' %s > %t/program.mlir && \
// DEFINE:   mw-run %t/program.mlir --inputs %t/in --output %t/out --print --traffic %t/traffic > %t/printed && \
// DEFINE:   %python %S/Inputs/float8_files.py %t %{type} && grep '"bytes_sent": 48,' %t/traffic

// REDEFINE: %{type} = E4M3FNUZ
// RUN: %{check}
// REDEFINE: %{type} = E5M2
// RUN: %{check}
// REDEFINE: %{type} = E5M2FNUZ
// RUN: %{check}
// REDEFINE: %{type} = E8M0FNU
// RUN: %{check}
// REDEFINE: %{type} = E4M3FN
// RUN: %{check}

// RUN: mw-run %s --check | grep "check passed"
// RUN: %if mpi %{ mw-run %s --backend=mpi --inputs %t/in --check | grep "check passed" %}
// RUN: %if cuda %{ %mock-gpu mw-run %s --backend=nccl --inputs %t/in --check | grep "check passed" %}

mw.mesh @mesh = <["x"=4]>
!narrow = tensor<16x16xf8E4M3FN>

func.func @main(%t: !narrow {mw.sharding = #mw.sharding<@mesh, [{"x"}, {}]>})
    -> (!narrow, tensor<16x16xf32>) {
  %moved = mw.reshard %t <@mesh, [{}, {"x"}]> : !narrow
  %wide = arith.extf %moved : !narrow to tensor<16x16xf32>
  return %moved, %wide : !narrow, tensor<16x16xf32>
}
