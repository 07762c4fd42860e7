// What ends a run on one device ends it however the tensors are split, and
// padding ends none.
// RUN: split-file %s %t
// RUN: %tensor-files %t/inside t:F32:5:10,11,12,13,14 i:I64::4
// RUN: %tensor-files %t/zero t:F32:5:10,11,12,13,14 i:I64::0
// RUN: %tensor-files %t/padding t:F32:5:10,11,12,13,14 i:I64::5
// RUN: %tensor-files %t/beyond t:F32:5:10,11,12,13,14 i:I64::100
// RUN: %tensor-files %t/negative t:F32:5:10,11,12,13,14 i:I64::-1

// DEFINE: %{file} =
// DEFINE: %{passes} = mw-run %t/%{file} --check --print --inputs
// DEFINE: %{fails} = sh -c 'for file in "$@"; do                          \
// DEFINE:     ! mw-run %t/%{file} --inputs %t/$file || exit 1;            \
// DEFINE:     ! sed "s/{.x.}/{}/" %t/%{file} | mw-run - --inputs %t/$file || exit 1; \
// DEFINE:   done 2> %t/errors; test $(grep -c "error.*out of range" %t/errors) = $((2 * $#))' fails

// REDEFINE: %{file} = lookup
// RUN: %{passes} %t/inside | FileCheck %s --check-prefix=LOOKUP
// RUN: %{fails} padding beyond negative
// LOOKUP: result0: tensor<f32> = 14

// REDEFINE: %{file} = element
// RUN: %{passes} %t/inside | FileCheck %s --check-prefix=ELEMENT
// RUN: %{fails} padding beyond negative
// ELEMENT: result0: tensor<1xf32> = [14]

// REDEFINE: %{file} = all
// RUN: %{passes} %t/zero | FileCheck %s --check-prefix=ALL
// RUN: %{fails} inside negative
// REDEFINE: %{file} = replace-all
// RUN: %{passes} %t/zero | FileCheck %s --check-prefix=ALL
// RUN: %{fails} inside negative
// REDEFINE: %{file} = chunks
// RUN: %{passes} %t/zero | FileCheck %s --check-prefix=ALL
// RUN: %{fails} inside
// ALL: result0: tensor<5xf32> = [10, 11, 12, 13, 14]

// REDEFINE: %{file} = insert
// RUN: %{passes} %t/zero | FileCheck %s --check-prefix=INSERT
// RUN: %{fails} inside beyond negative
// INSERT: result0: tensor<5xf32> = [7, 11, 7, 13, 14]
// RUN: mw-opt %t/insert --mw-pipeline | FileCheck %s --check-prefix=ASSERT
// ASSERT: cf.assert %{{.*}}, "slice out of range"

// RUN: mw-run %t/padded --check --print | FileCheck %s --check-prefix=PADDED
// PADDED: result0: tensor<3xi64> = [1, 3, 4]
// PADDED: check passed

//--- lookup
mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<5xf32> {mw.name = "t", mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %i: index {mw.name = "i"}) -> f32 {
  %0 = tensor.extract %t[%i] : tensor<5xf32>
  return %0 : f32
}

//--- element
mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<5xf32> {mw.name = "t", mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %i: index {mw.name = "i"}) -> tensor<1xf32> {
  %0 = tensor.extract_slice %t[%i] [1] [1] : tensor<5xf32> to tensor<1xf32>
  return %0 : tensor<1xf32>
}

//--- all
mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<5xf32> {mw.name = "t", mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %i: index {mw.name = "i"}) -> tensor<5xf32> {
  %0 = tensor.extract_slice %t[%i] [5] [1] : tensor<5xf32> to tensor<5xf32>
  return %0 : tensor<5xf32>
}

//--- replace-all
mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<5xf32> {mw.name = "t", mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %i: index {mw.name = "i"}) -> tensor<5xf32> {
  %old = arith.negf %t : tensor<5xf32>
  %0 = tensor.insert_slice %t into %old[%i] [5] [1] : tensor<5xf32> into tensor<5xf32>
  return %0 : tensor<5xf32>
}

//--- chunks
mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<5xf32> {mw.name = "t", mw.chunks = {dim = 0, sizes = [3, 2]}, mw.sharding = #mw.sharding<@mesh, [{"x"}]>},
                %i: index {mw.name = "i"}) -> tensor<5xf32> {
  %old = arith.negf %t : tensor<5xf32>
  %0 = tensor.insert_slice %t into %old[%i] [5] [1] : tensor<5xf32> into tensor<5xf32>
  return %0 : tensor<5xf32>
}

//--- insert
mw.mesh @mesh = <["x"=2]>
func.func @main(%t: tensor<5xf32> {mw.name = "t", mw.sharding = #mw.sharding<@mesh, [{"x"}]>}, %i: index {mw.name = "i"}) -> tensor<5xf32> {
  %new = arith.constant dense<7.0> : tensor<2xf32>
  %0 = tensor.insert_slice %new into %t[%i] [2] [2] : tensor<2xf32> into tensor<5xf32>
  return %0 : tensor<5xf32>
}

//--- padded
// In the fourth position, which is padding, every op here would fail.
mw.mesh @mesh = <["x"=2]>
func.func @main() -> (tensor<3xi64> {mw.sharding = #mw.sharding<@mesh, [{"x"}]>}) {
  %table = arith.constant dense<[1, 2, 3]> : tensor<3xi64>
  %empty = tensor.empty() : tensor<3xi64>
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%empty : tensor<3xi64>) {
  ^bb0(%out: i64):
    %c0 = arith.constant 0 : index
    %c3 = arith.constant 3 : index
    %minus = arith.constant -1 : i64
    %i = linalg.index 0 : index
    %left = arith.subi %c3, %i : index
    %quotient = index.divu %c0, %left
    %rest = affine.apply affine_map<(d)[s] -> (d mod s)>(%c3)[%left]
    %base = arith.index_cast %left : index to i64
    %inverse = math.ipowi %base, %minus : i64
    %one = tensor.extract_slice %table[%i] [1] [1] : tensor<3xi64> to tensor<1xi64>
    %element = tensor.extract %one[%c0] : tensor<1xi64>
    %small = arith.addi %quotient, %rest : index
    %cast = arith.index_cast %small : index to i64
    %a = arith.addi %cast, %inverse : i64
    %b = arith.addi %a, %element : i64
    linalg.yield %b : i64
  } -> tensor<3xi64>
  return %0 : tensor<3xi64>
}
