// Kernels that are large enough to be tuned give what small ones give: the
// polynomials at the ends of their ranges, and reductions along either dimension.

// RUN: mw-run %s --print | FileCheck %s
// CHECK: result0: tensor<6xf32> = [0, 0.367879{{.*}}, 1, 2.71828{{.*}}, inf, {{-?}}nan]
// CHECK: result1: tensor<6xf32> = [-1, -0.761594{{.*}}, 0, 0.761594{{.*}}, 1, {{-?}}nan]
// CHECK: result2: tensor<6xf32> = [-1, -0.8427{{.*}}, 0, 0.8427{{.*}}, 1, {{-?}}nan]
// CHECK: result3: tensor<6xf32> = [-inf, -1{{e\+06|000000}}, 0, 1{{e\+06|000000}}, inf, {{-?}}nan]
// CHECK: result4: tensor<6xf32> = [-inf, -1, 0, 1, inf, {{-?}}nan]

mw.mesh @mesh = <["x"=1]>
!six = tensor<6xf32>
!rows = tensor<6x1000000xf32>
!columns = tensor<1000000x6xf32>

func.func private @largest(%rows: !rows) -> !six {
  %lowest = arith.constant dense<0xFF800000> : !six
  %0 = linalg.reduce { arith.maximumf } ins(%rows : !rows) outs(%lowest : !six) dimensions = [1]
  return %0 : !six
}

func.func @main() -> (!six, !six, !six, !six, !six) {
  %x = arith.constant dense<[0xFF800000, -1.0, 0.0, 1.0, 0x7F800000, 0x7FC00000]> : !six
  %emptyRows = tensor.empty() : !rows
  %spread = linalg.broadcast ins(%x : !six) outs(%emptyRows : !rows) dimensions = [1]
  %rows = mw.barrier %spread : !rows
  %exp = math.exp %rows : !rows
  %tanh = math.tanh %rows : !rows
  %erf = math.erf %rows : !rows
  %0 = call @largest(%exp) : (!rows) -> !six
  %1 = call @largest(%tanh) : (!rows) -> !six
  %2 = call @largest(%erf) : (!rows) -> !six
  %zeros = arith.constant dense<0.0> : !six
  %3 = linalg.reduce { arith.addf } ins(%rows : !rows) outs(%zeros : !six) dimensions = [1]

  %emptyColumns = tensor.empty() : !columns
  %transposed = linalg.transpose ins(%rows : !rows) outs(%emptyColumns : !columns) permutation = [1, 0]
  %columns = mw.barrier %transposed : !columns
  %highest = arith.constant dense<0x7F800000> : !six
  %4 = linalg.reduce { arith.minimumf } ins(%columns : !columns) outs(%highest : !six) dimensions = [0]
  return %0, %1, %2, %3, %4 : !six, !six, !six, !six, !six
}
