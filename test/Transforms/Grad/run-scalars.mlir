// Every scalar op's derivative, against finite differences.

// RUN: %check-gradients %s %t

!t = tensor<3xf64>
mw.mesh @mesh = <["x"=2]>

func.func @case(%a: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %b: !t {mw.param}, %c: !t {mw.param})
    -> (!t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t) {
  %half = arith.constant dense<0.5> : !t
  %ten = arith.constant dense<10.0> : !t
  %signed = arith.subf %a, %half : !t
  %large = arith.mulf %a, %ten : !t
  %0 = arith.addf %a, %b : !t
  %1 = arith.subf %a, %b : !t
  %2 = arith.mulf %a, %b : !t
  %3 = arith.divf %a, %b : !t
  %4 = arith.remf %large, %b : !t
  %5 = arith.negf %a : !t
  %6 = arith.maximumf %a, %b : !t
  %7 = arith.minimumf %a, %b : !t
  %8 = arith.maxnumf %a, %c : !t
  %9 = arith.minnumf %a, %c : !t
  %less = arith.cmpf olt, %a, %half : !t
  %10 = arith.select %less, %b, %c : tensor<3xi1>, !t
  %11 = math.absf %signed : !t
  %12 = math.copysign %1, %signed : !t
  %13 = math.fma %a, %b, %c : !t
  %floor = math.floor %large : !t
  %14 = arith.mulf %floor, %b : !t
  %upper = arith.addf %b, %2 : !t
  %15 = math.clampf %c to [%b, %upper] : !t
  %16 = math.powf %a, %b : !t
  %powers = arith.constant dense<[3, 0, -2]> : tensor<3xi32>
  %17 = math.fpowi %a, %powers : !t, tensor<3xi32>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17
      : !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t
}

// -----

!t = tensor<3xf64>
mw.mesh @mesh = <["x"=2]>

func.func @case(%a: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    -> (!t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t) {
  %0 = math.exp %a : !t
  %1 = math.exp2 %a : !t
  %2 = math.expm1 %a : !t
  %3 = math.log %a : !t
  %4 = math.log1p %a : !t
  %5 = math.log2 %a : !t
  %6 = math.log10 %a : !t
  %7 = math.sqrt %a : !t
  %8 = math.rsqrt %a : !t
  %9 = math.cbrt %a : !t
  %10 = math.erf %a : !t
  %11 = math.erfc %a : !t
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11 : !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t
}

// -----

!t = tensor<3xf64>
mw.mesh @mesh = <["x"=2]>

func.func @case(%a: !t {mw.param, mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %b: !t {mw.param})
    -> (!t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t) {
  %0 = math.sin %a : !t
  %1 = math.cos %a : !t
  %2 = math.tan %a : !t
  %3 = math.asin %a : !t
  %4 = math.acos %a : !t
  %5 = math.atan %a : !t
  %6 = math.atan2 %a, %b : !t
  %7 = math.sinh %a : !t
  %8 = math.cosh %a : !t
  %9 = math.tanh %a : !t
  %10 = math.asinh %a : !t
  %11 = math.acosh %8 : !t
  %12 = math.atanh %a : !t
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12 : !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t, !t
}
