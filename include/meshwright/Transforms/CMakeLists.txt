meshwright_tablegen(AutoShard.td
  AutoShard.h.inc "-gen-pass-decls -name=AutoSharding")
meshwright_tablegen(Grad.td Grad.h.inc "-gen-pass-decls -name=Gradient")
meshwright_tablegen(Import.td Import.h.inc "-gen-pass-decls -name=Importing")
meshwright_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name=Sharding")
meshwright_tablegen(LegalizeComm.td
  LegalizeComm.h.inc "-gen-pass-decls -name=CommLegalization")
meshwright_tablegen(VerifySpmd.td VerifySpmd.h.inc
  "-gen-pass-decls -name=VerifySpmd")
meshwright_tablegen(OptimizeComm.td
  OptimizeComm.h.inc "-gen-pass-decls -name=CommOptimization")
meshwright_tablegen(Layouts.td Layouts.h.inc "-gen-pass-decls -name=Layout")
meshwright_tablegen(Chunks.td Chunks.h.inc "-gen-pass-decls -name=Chunk")
