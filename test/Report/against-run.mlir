// RUN: mw-run %s --check --traffic %t.traffic.json
// RUN: mw-opt %s --mw-pipeline --mw-report=file=%t.json -o /dev/null
// RUN: %python %S/Inputs/same_traffic.py %t.json %t.traffic.json

// Whatever makes the bytes at NCCL differ from those of the plain tensors:
// padding, widened elements, a reduction that NCCL lacks, a loop, and halos that
// no one device sends both of.
mw.mesh @mesh = <["x"=2, "y"=3]>
func.func @main(
    %uneven: tensor<7x5xf32> {mw.sharding = #mw.sharding<@mesh, [{"y"}, {"x"}]>},
    %flags: tensor<12xi1> {mw.sharding = #mw.sharding<@mesh, [{"x", "y"}]>},
    %bits: tensor<6x4xi16> {mw.sharding = #mw.sharding<@mesh, [{"y"}, {}]>},
    %signal: tensor<64xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    -> (tensor<7x5xf32>, tensor<12xi1>, tensor<4xi16> {mw.sharding = #mw.sharding<@mesh, [{}]>},
        tensor<64xf32> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %0 = scf.for %i = %c0 to %c3 step %c1 iter_args(%v = %uneven) -> tensor<7x5xf32> {
    %moved = mw.reshard %v <@mesh, [{}, {"x", "y"}]> : tensor<7x5xf32>
    %next = math.tanh %moved : tensor<7x5xf32>
    %back = mw.reshard %next <@mesh, [{"y"}, {"x"}]> : tensor<7x5xf32>
    scf.yield %back : tensor<7x5xf32>
  }
  %1 = mw.reshard %flags <@mesh, [{"y", "x"}]> : tensor<12xi1>
  %none = arith.constant dense<0> : tensor<4xi16>
  %2 = linalg.reduce {arith.xori} ins(%bits : tensor<6x4xi16>) outs(%none : tensor<4xi16>) dimensions = [0]

  %zero = arith.constant 0.0 : f32
  %head = tensor.extract_slice %signal[0] [62] [1] : tensor<64xf32> to tensor<62xf32>
  %tail = tensor.extract_slice %signal[3] [61] [1] : tensor<64xf32> to tensor<61xf32>
  %later = tensor.pad %head low[2] high[0] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<62xf32> to tensor<64xf32>
  %earlier = tensor.pad %tail low[0] high[3] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<61xf32> to tensor<64xf32>
  %3 = arith.addf %later, %earlier : tensor<64xf32>
  return %0, %1, %2, %3 : tensor<7x5xf32>, tensor<12xi1>, tensor<4xi16>, tensor<64xf32>
}
