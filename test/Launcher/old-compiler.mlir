// A program with 16-bit floats links without the compiler's library, which has
// their conversions only since GCC 12.

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: printf '#!/bin/sh\nexec cc -nodefaultlibs "$@" -lc\n' > linker && chmod +x linker
// RUN: env MESHWRIGHT_LINKER=%t/linker mw-run %s --emit program

// The first is just above a tie, which rounding to f32 first would lose.
// RUN: %tensor-files in arg0:F64:4:1.00048828125001,1.00048828125,-0.1,1e300
// RUN: mw-launch program --inputs in --print | FileCheck %s
// CHECK: result0: tensor<4xf32> = [1.00097{{[0-9]*}}, 1, -0.099975{{[0-9]*}}, inf]
// CHECK: result1: tensor<4xf32> = [1, 1, -0.099975{{[0-9]*}}, inf]

mw.mesh @mesh = <["x"=2]>
func.func @main(%x: tensor<4xf64> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>})
    -> (tensor<4xf32>, tensor<4xf32>) {
  %half = arith.truncf %x : tensor<4xf64> to tensor<4xf16>
  %direct = arith.extf %half : tensor<4xf16> to tensor<4xf32>
  %single = arith.truncf %x : tensor<4xf64> to tensor<4xf32>
  %twice = arith.truncf %single : tensor<4xf32> to tensor<4xf16>
  %stepwise = arith.extf %twice : tensor<4xf16> to tensor<4xf32>
  return %direct, %stepwise : tensor<4xf32>, tensor<4xf32>
}
