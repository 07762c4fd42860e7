meshwright_tablegen(Attributes.td
  Attributes.h.inc -gen-attrdef-decls
  Enums.h.inc -gen-enum-decls
  Enums.cpp.inc -gen-enum-defs
  Dialect.h.inc "-gen-dialect-decls -dialect=mw"
  Dialect.cpp.inc "-gen-dialect-defs -dialect=mw"
)
meshwright_tablegen(Provenance.td
  Provenance.h.inc -gen-attrdef-decls
  ProvenanceEnums.h.inc -gen-enum-decls
  ProvenanceEnums.cpp.inc -gen-enum-defs
)
meshwright_tablegen(AllAttributes.td Attributes.cpp.inc -gen-attrdef-defs)
meshwright_tablegen(Ops.td
  Ops.h.inc -gen-op-decls
  Ops.cpp.inc -gen-op-defs
)
meshwright_tablegen(AsyncOps.td
  AsyncOps.h.inc -gen-op-decls
  AsyncOps.cpp.inc -gen-op-defs
)
meshwright_tablegen(ManualOps.td
  ManualOps.h.inc -gen-op-decls
  ManualOps.cpp.inc -gen-op-defs
)
meshwright_tablegen(RaggedOps.td
  RaggedOps.h.inc -gen-op-decls
  RaggedOps.cpp.inc -gen-op-defs
)
meshwright_tablegen(ScatterOps.td
  ScatterOps.h.inc -gen-op-decls
  ScatterOps.cpp.inc -gen-op-defs
)
meshwright_tablegen(ExpertOps.td
  ExpertOps.h.inc -gen-op-decls
  ExpertOps.cpp.inc -gen-op-defs
  ExpertTypes.h.inc -gen-typedef-decls
  ExpertTypes.cpp.inc -gen-typedef-defs
)
meshwright_tablegen(ExpertEnums.td
  ExpertEnums.h.inc -gen-enum-decls
  ExpertEnums.cpp.inc -gen-enum-defs
)
meshwright_tablegen(CollectiveInterface.td
  CollectiveInterface.h.inc -gen-op-interface-decls
  CollectiveInterface.cpp.inc -gen-op-interface-defs
)
meshwright_tablegen(GradientInterface.td
  GradientInterface.h.inc -gen-op-interface-decls
  GradientInterface.cpp.inc -gen-op-interface-defs
)
meshwright_tablegen(ShardingInterfaces.td
  ShardingInterfaces.h.inc -gen-op-interface-decls
  ShardingInterfaces.cpp.inc -gen-op-interface-defs
)
