// RUN: mw-opt %s --mw-report=file=%t.json -o /dev/null
// RUN: FileCheck %s --check-prefix=COMPILED < %t.json
// RUN: sed 's/eager = false/eager = true/' %s | mw-opt --mw-report=file=%t.json -o /dev/null
// RUN: FileCheck %s --check-prefix=EAGER < %t.json

// The arguments take 64 bytes, and the results 256. An eager engine receives
// both results in one buffer, and so holds them twice as it takes them apart.
// COMPILED: "peak_bytes": 320,
// EAGER: "peak_bytes": 576,

mw.mesh @mesh = <["x"=4]>
!block = tensor<8xf32>
!whole = tensor<32xf32>
func.func @main(%a: !block, %b: !block) -> (!whole, !whole)
    attributes {mw.partitioned = @mesh, mw.step = {eager = false}} {
  %pending:2 = mw.start %a, %b : (!block, !block) -> (!whole, !whole) {
  ^bb0(%first: !block, %second: !block):
    %0 = mw.all_gather %first @mesh [{"x"}] : !block -> !whole
    %1 = mw.all_gather %second @mesh [{"x"}] : !block -> !whole
    mw.in_flight %0, %1 : !whole, !whole
  }
  %both:2 = mw.wait %pending#0, %pending#1 releases %a, %b : !block, !block -> !whole, !whole
  return %both#0, %both#1 : !whole, !whole
}
