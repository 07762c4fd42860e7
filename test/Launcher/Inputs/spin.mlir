// With `spins` set, device 1 never reaches the second collective.

mw.mesh @mesh = <["x"=2]>

func.func @main(%t: tensor<f32> {mw.name = "t", mw.param}, %spins: index {mw.name = "spins"}) -> tensor<f32>
    attributes {mw.partitioned = @mesh} {
  %first = mw.broadcast %t @mesh {"x"} : tensor<f32>
  %index = mw.axis_index @mesh {"x"}
  %c0 = arith.constant 0 : index
  %odd = arith.constant 7 : index
  %start = arith.muli %index, %spins : index
  %value = tensor.extract %first[] : tensor<f32>
  %end:2 = scf.while (%i = %start, %v = %value) : (index, f32) -> (index, f32) {
    %more = arith.cmpi ne, %i, %c0 : index
    scf.condition(%more) %i, %v : index, f32
  } do {
  ^bb0(%i: index, %v: f32):
    %next = arith.muli %i, %odd : index
    %negated = arith.negf %v : f32
    scf.yield %next, %negated : index, f32
  }
  %term = tensor.from_elements %end#1 : tensor<f32>
  %sum = mw.all_reduce sum %term @mesh {"x"} : tensor<f32>
  return %sum : tensor<f32>
}
