// RUN: mw-opt %s --mw-pipeline --mw-report=file=%t.html --mw-report=file=%t.json --mw-report -o /dev/null 2> %t.txt

// The page has its own two scripts, and no markup from the program.
// RUN: grep -o "</script>" %t.html | count 2
// RUN: not grep -E "<img|<!--|<b>" %t.html

// RUN: %python -m json.tool %t.json | FileCheck %s
// CHECK: "name": "argument \"</script><img src=x onerror=alert(1)><!--\u001b[2J\ufffd\""

// RUN: FileCheck %s --check-prefix=TABLE < %t.txt
// TABLE: gathers argument "</script><img src=x onerror=alert(1)><!--?[2J

mw.mesh @mesh = <["<b>x</b>"=2]>
func.func @"<b>/* script */</b>"(
    %a: tensor<4xf32> {mw.name = "</script><img src=x onerror=alert(1)><!--\1B[2J\FF",
                       mw.sharding = #mw.sharding<@mesh, [{"<b>x</b>"}]>}) -> tensor<4xf32> {
  %0 = mw.reshard %a <@mesh, [{}]> : tensor<4xf32> loc("<b>.py":1:1)
  return %0 : tensor<4xf32>
}
