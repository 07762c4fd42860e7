meshwright_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name=Sharding")
meshwright_tablegen(LegalizeComm.td
  LegalizeComm.h.inc "-gen-pass-decls -name=CommLegalization")
