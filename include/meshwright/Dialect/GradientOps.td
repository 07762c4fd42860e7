//===- GradientOps.td - Ops that steer mw-grad -------------*- tablegen -*-===//
//
// Part of Meshwright, under the Apache License v2.0 with LLVM Exceptions.
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef MESHWRIGHT_DIALECT_GRADIENTOPS_TD
#define MESHWRIGHT_DIALECT_GRADIENTOPS_TD

include "meshwright/Dialect/Dialect.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def MW_StopGradientOp : MW_Op<"stop_gradient", [
    Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Returns its input, as a constant for differentiation";
  let description = [{
    ```mlir
    %1 = mw.stop_gradient %0 : tensor<4xf32>
    ```

    Users write this op, and `mw-strip-gradient-ops` removes it.
  }];
  let arguments = (ins AnyType:$input);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def MW_CustomGradientOp : MW_Op<"custom_gradient", [
    RecursiveMemoryEffects, RecursivelySpeculatable]> {
  let summary = "A computation that brings its own gradient";
  let description = [{
    The results are what `forward` yields for the inputs. `mw-grad` does not
    look into that region, but runs `backward`, which takes the results and then
    a cotangent for each of them, and yields a cotangent for each input.

    ```mlir
    %y = mw.custom_gradient %x : (tensor<4xf32>) -> tensor<4xf32> forward {
    ^bb0(%in: tensor<4xf32>):
      %exp = math.exp %in : tensor<4xf32>
      mw.yield %exp : tensor<4xf32>
    } backward {
    ^bb0(%out: tensor<4xf32>, %dOut: tensor<4xf32>):
      %dIn = arith.mulf %out, %dOut : tensor<4xf32>
      mw.yield %dIn : tensor<4xf32>
    }
    ```

    Both regions may use values from above, but what `forward` takes that way
    must not depend on a parameter. Anything else that `backward` needs from
    `forward` is passed as a further result. In a global function both regions
    work on whole tensors, and are partitioned like the code around them.

    Users write this op, and `mw-strip-gradient-ops` inlines `forward`.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region SizedRegion<1>:$forward, SizedRegion<1>:$backward);
  let assemblyFormat = [{
    $inputs attr-dict `:` functional-type($inputs, $outputs)
    `forward` $forward `backward` $backward
  }];
  let hasRegionVerifier = 1;
}

def MW_RecomputeOp : MW_Op<"recompute", [
    NoRegionArguments, RecursiveMemoryEffects, RecursivelySpeculatable]> {
  let summary = "A computation whose values the backward pass computes again";
  let description = [{
    The results are what the region yields. The backward pass keeps only the
    values that the region takes from above, and repeats as much of it as it
    needs behind a `mw.barrier`.

    ```mlir
    %y = mw.recompute -> tensor<4xf32> {
      %0 = math.exp %x : tensor<4xf32>
      %1 = math.sin %0 : tensor<4xf32>
      mw.yield %1 : tensor<4xf32>
    }
    ```

    Users write this op, and `mw-strip-gradient-ops` inlines it.
  }];
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`->` type($outputs) $body attr-dict";
  let hasRegionVerifier = 1;
}

def MW_YieldOp : MW_Op<"yield", [
    Pure, Terminator, ParentOneOf<["CustomGradientOp", "RecomputeOp"]>]> {
  let summary = "Ends a region of mw.custom_gradient or mw.recompute";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def MW_BarrierOp : MW_Op<"barrier", [
    Pure,
    RangedTypesMatchWith<"results have the types of the inputs", "inputs",
        "outputs", "::llvm::make_range($_self.begin(), $_self.end())">]> {
  let summary = "Returns its inputs, which optimisations cannot see through";
  let description = [{
    What is computed from a result is not merged with the same computation on
    the input, and cannot be scheduled until every input exists. Devices do not
    wait for one another.

    ```mlir
    %late:2 = mw.barrier %weight, %cotangent : tensor<2x8xf32>, tensor<8xf32>
    ```

    `mw-grad` puts this op before whatever it computes a second time. It stays
    until bufferization, after which nothing would merge the two.
  }];
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$outputs);
  let assemblyFormat = "$inputs attr-dict `:` type($inputs)";
}

#endif // MESHWRIGHT_DIALECT_GRADIENTOPS_TD
