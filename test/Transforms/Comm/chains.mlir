// RUN: mw-opt %s --mw-optimize-comm | FileCheck %s
// RUN: %python %S/Inputs/same_results.py %s --mw-optimize-comm

mw.mesh @mesh = <["x"=2, "y"=4]>

// CHECK-LABEL: @shared
// CHECK-NEXT: %[[ONE:.*]] = mw.all_gather %arg0 @mesh [{"x"}]
// CHECK-NEXT: %[[OTHER:.*]] = mw.all_gather %arg0 @mesh [{"y":(1)2}]
// CHECK-NEXT: return %[[ONE]], %[[ONE]], %[[OTHER]]
func.func @shared(%a: tensor<2xf32>) -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) {
  %0 = mw.all_gather %a @mesh [{"x"}] : tensor<2xf32> -> tensor<4xf32>
  %1 = mw.all_gather %a @mesh [{"x"}] : tensor<2xf32> -> tensor<4xf32>
  %2 = mw.all_gather %a @mesh [{"y":(1)2}] : tensor<2xf32> -> tensor<4xf32>
  return %0, %1, %2 : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @shared_halo
// CHECK: %[[FIRST:.*]] = mw.permute
// CHECK-NEXT: tensor.extract_slice %arg0[3]
// CHECK-NEXT: %[[LAST:.*]] = mw.permute
// CHECK-NEXT: return %[[FIRST]], %[[FIRST]], %[[LAST]]
func.func @shared_halo(%a: tensor<4xf32>) -> (tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) {
  %0 = tensor.extract_slice %a[0] [1] [1] : tensor<4xf32> to tensor<1xf32>
  %1 = mw.permute %0 @mesh {"y"} to {"y"} shift -1 : tensor<1xf32>
  %2 = tensor.extract_slice %a[0] [1] [1] : tensor<4xf32> to tensor<1xf32>
  %3 = mw.permute %2 @mesh {"y"} to {"y"} shift -1 : tensor<1xf32>
  %4 = tensor.extract_slice %a[3] [1] [1] : tensor<4xf32> to tensor<1xf32>
  %5 = mw.permute %4 @mesh {"y"} to {"y"} shift -1 : tensor<1xf32>
  return %1, %3, %5 : tensor<1xf32>, tensor<1xf32>, tensor<1xf32>
}

// CHECK-LABEL: @all_reduces
// CHECK-NEXT: mw.all_reduce sum %arg0 @mesh {"x", "y"} moves <[4] <@mesh, [{}], unreduced={"x", "y"}> -> <@mesh, [{}]>>
// CHECK-NEXT: return
func.func @all_reduces(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = mw.all_reduce sum %a @mesh {"y"} moves <[4] <@mesh, [{}], unreduced={"x", "y"}> -> <@mesh, [{}], unreduced={"x"}>> : tensor<4xf32>
  %1 = mw.all_reduce sum %0 @mesh {"x"} moves <[4] <@mesh, [{}], unreduced={"x"}> -> <@mesh, [{}]>> : tensor<4xf32>
  return %1 : tensor<4xf32>
}

// Another combiner, an axis twice, and a result with a second use.
// CHECK-LABEL: @all_reduces_that_stay
// CHECK-COUNT-4: mw.all_reduce
func.func @all_reduces_that_stay(%a: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  %0 = mw.all_reduce max %a @mesh {"y"} : tensor<4xf32>
  %1 = mw.all_reduce sum %0 @mesh {"x"} : tensor<4xf32>
  %2 = mw.all_reduce sum %1 @mesh {"x"} : tensor<4xf32>
  %3 = mw.all_reduce sum %2 @mesh {"y"} : tensor<4xf32>
  return %2, %3 : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @scatter
// CHECK-NEXT: mw.reduce_scatter max %arg0 @mesh [{"y", "x"}]
// CHECK-NEXT: return
func.func @scatter(%a: tensor<8xf32>) -> tensor<1xf32> {
  %0 = mw.all_reduce max %a @mesh {"x"} : tensor<8xf32>
  %1 = mw.all_reduce max %0 @mesh {"y"} : tensor<8xf32>
  %2 = mw.local_slice %1 @mesh [{"y", "x"}] : tensor<8xf32> -> tensor<1xf32>
  return %2 : tensor<1xf32>
}

// CHECK-LABEL: @scatter_some_axes
// CHECK-NEXT: mw.reduce_scatter sum %arg0 @mesh [{"y"}] moves <[8] <@mesh, [{}], unreduced={"x", "y"}> -> <@mesh, [{"y"}], unreduced={"x"}>>
// CHECK-NEXT: mw.all_reduce sum %0 @mesh {"x"} moves <[8] <@mesh, [{"y"}], unreduced={"x"}> -> <@mesh, [{"y"}]>>
// CHECK-NEXT: return
func.func @scatter_some_axes(%a: tensor<8xf32>) -> tensor<2xf32> {
  %0 = mw.all_reduce sum %a @mesh {"x", "y"} moves <[8] <@mesh, [{}], unreduced={"x", "y"}> -> <@mesh, [{}]>> : tensor<8xf32>
  %1 = mw.local_slice %0 @mesh [{"y"}] moves <[8] <@mesh, [{}]> -> <@mesh, [{"y"}]>> : tensor<8xf32> -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @scatter_middle_axis
// CHECK-NEXT: mw.local_slice %arg0 @mesh [{"y":(1)2}] : tensor<8xf32> -> tensor<4xf32>
// CHECK-NEXT: mw.reduce_scatter sum %0 @mesh [{"y":(2)2}] : tensor<4xf32> -> tensor<2xf32>
// CHECK-NEXT: mw.local_slice %1 @mesh [{"x"}] : tensor<2xf32> -> tensor<1xf32>
func.func @scatter_middle_axis(%a: tensor<8xf32>) -> tensor<1xf32> {
  %0 = mw.all_reduce sum %a @mesh {"y":(2)2} : tensor<8xf32>
  %1 = mw.local_slice %0 @mesh [{"y", "x"}] : tensor<8xf32> -> tensor<1xf32>
  return %1 : tensor<1xf32>
}

// CHECK-LABEL: @scatter_uneven
// CHECK-NEXT: mw.local_slice %arg0 @mesh [{"x"}] : tensor<13xf32> -> tensor<8xf32>
// CHECK-NEXT: mw.reduce_scatter sum %0 @mesh [{"y"}] : tensor<8xf32> -> tensor<2xf32>
func.func @scatter_uneven(%a: tensor<13xf32>) -> tensor<13xf32> {
  %0 = mw.all_reduce sum %a @mesh {"y"} : tensor<13xf32>
  %1 = mw.local_slice %0 @mesh [{"x", "y"}] : tensor<13xf32> -> tensor<2xf32>
  %2 = mw.all_gather %1 @mesh [{"x", "y"}] : tensor<2xf32> -> tensor<13xf32>
  return %2 : tensor<13xf32>
}

// CHECK-LABEL: @mostly_padding
// CHECK-NEXT: mw.all_reduce
// CHECK-NEXT: mw.local_slice
func.func @mostly_padding(%a: tensor<1xf32>) -> tensor<1xf32> {
  %0 = mw.all_reduce sum %a @mesh {"y"} : tensor<1xf32>
  %1 = mw.local_slice %0 @mesh [{"y"}] : tensor<1xf32> -> tensor<1xf32>
  %2 = mw.all_gather %1 @mesh [{"y"}] : tensor<1xf32> -> tensor<1xf32>
  return %2 : tensor<1xf32>
}

// CHECK-LABEL: @scatter_first
// CHECK-NEXT: mw.reduce_scatter sum %arg0 @mesh [{"y"}]
// CHECK-NEXT: mw.all_reduce sum %0 @mesh {"x"} : tensor<2xf32>
func.func @scatter_first(%a: tensor<8xf32>) -> tensor<2xf32> {
  %0 = mw.all_reduce sum %a @mesh {"x"} : tensor<8xf32>
  %1 = mw.reduce_scatter sum %0 @mesh [{"y"}] : tensor<8xf32> -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @slice_first
// CHECK-NEXT: mw.local_slice %arg0 @mesh [{}, {"y"}] moves <[4, 8] <@mesh, [{"x"}, {}]> -> <@mesh, [{"x"}, {"y"}]>>
// CHECK-NEXT: mw.all_gather %0 @mesh [{"x"}, {}] moves <[4, 8] <@mesh, [{"x"}, {"y"}]> -> <@mesh, [{}, {"y"}]>> : tensor<2x2xf32> -> tensor<4x2xf32>
// CHECK-NEXT: return
func.func @slice_first(%a: tensor<2x8xf32>) -> tensor<4x2xf32> {
  %0 = mw.all_gather %a @mesh [{"x"}, {}] moves <[4, 8] <@mesh, [{"x"}, {}]> -> <@mesh, [{}, {}]>> : tensor<2x8xf32> -> tensor<4x8xf32>
  %1 = mw.local_slice %0 @mesh [{}, {"y"}] moves <[4, 8] <@mesh, [{}, {}]> -> <@mesh, [{}, {"y"}]>> : tensor<4x8xf32> -> tensor<4x2xf32>
  return %1 : tensor<4x2xf32>
}

// The slice cuts the gathered dimension, and another by the gather's own axis.
// CHECK-LABEL: @slice_that_stays
// CHECK-NEXT: mw.all_gather %arg0
// CHECK-NEXT: mw.local_slice
func.func @slice_that_stays(%a: tensor<2x8xf32>) -> tensor<1x4xf32> {
  %0 = mw.all_gather %a @mesh [{"x"}, {}] : tensor<2x8xf32> -> tensor<4x8xf32>
  %1 = mw.local_slice %0 @mesh [{"y"}, {"x"}] : tensor<4x8xf32> -> tensor<1x4xf32>
  return %1 : tensor<1x4xf32>
}

// CHECK-LABEL: @gather_and_slice
// CHECK-NEXT: return %arg0
func.func @gather_and_slice(%a: tensor<2xf32>) -> tensor<2xf32> {
  %0 = mw.all_gather %a @mesh [{"x"}] : tensor<2xf32> -> tensor<4xf32>
  %1 = mw.local_slice %0 @mesh [{"x"}] : tensor<4xf32> -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// CHECK-LABEL: @two_gathers
// CHECK-NEXT: mw.all_gather %arg0 @mesh [{"x", "y":(2)2}, {"y":(1)2}] : tensor<1x3xf32> -> tensor<4x6xf32>
// CHECK-NEXT: return
func.func @two_gathers(%a: tensor<1x3xf32>) -> tensor<4x6xf32> {
  %0 = mw.all_gather %a @mesh [{"y":(2)2}, {"y":(1)2}] : tensor<1x3xf32> -> tensor<2x6xf32>
  %1 = mw.all_gather %0 @mesh [{"x"}, {}] : tensor<2x6xf32> -> tensor<4x6xf32>
  return %1 : tensor<4x6xf32>
}

// CHECK-LABEL: @two_gathers_with_padding
// CHECK-COUNT-2: mw.all_gather
func.func @two_gathers_with_padding(%a: tensor<2xf32>) -> tensor<14xf32> {
  %0 = mw.all_gather %a @mesh [{"y"}] : tensor<2xf32> -> tensor<7xf32>
  %1 = mw.all_gather %0 @mesh [{"x"}] : tensor<7xf32> -> tensor<14xf32>
  return %1 : tensor<14xf32>
}

// On this machine, only "y" stays inside a node.
// RUN: sed '1i module attributes {mw.machine = "a100-pcie"} {' %s | sed '$a }' \
// RUN:   | mw-opt --mw-optimize-comm | FileCheck %s --check-prefix=LINKS
// LINKS-LABEL: @two_gathers(
// LINKS-NEXT: mw.all_gather
// LINKS-NEXT: mw.all_gather
