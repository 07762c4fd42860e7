// RUN: not mw-opt %s --mw-report 2>&1 | FileCheck %s --check-prefix=GLOBAL
// GLOBAL: error: there is no partitioned function to report on; run mw-pipeline first

// RUN: not mw-opt %s --mw-pipeline --mw-report 2>&1 | FileCheck %s --check-prefix=WHICH
// WHICH: error: there is no partitioned function @main; set the option 'function' to one of: encode, decode

// RUN: mw-opt %s --mw-pipeline --mw-report=function=decode -o /dev/null 2>&1 | FileCheck %s --check-prefix=CHOSEN
// CHOSEN: @decode on 2 devices

// RUN: not mw-opt %s --mw-pipeline --mw-report="function=decode machine=abacus" 2>&1 | FileCheck %s --check-prefix=MACHINE
// MACHINE: error: machine 'abacus' is neither a readable file nor a preset

// RUN: not mw-opt %s --mw-pipeline --mw-report="function=decode file=%t/absent/r.html" 2>&1 | FileCheck %s --check-prefix=FOLDER
// FOLDER: error: {{.*}}absent/r.html: {{.*}}No such file or directory

mw.mesh @mesh = <["x"=2]>
func.func @encode() {
  return
}
func.func @decode() {
  return
}
