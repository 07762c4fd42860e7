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
meshwright_tablegen(RuleAttr.td RuleAttr.h.inc -gen-attrdef-decls)
meshwright_tablegen(AllAttributes.td Attributes.cpp.inc -gen-attrdef-defs)
foreach(name Ops AsyncOps AttentionOps ManualOps OpaqueOps RaggedOps
        ScatterOps)
  meshwright_tablegen(${name}.td
    ${name}.h.inc -gen-op-decls
    ${name}.cpp.inc -gen-op-defs
  )
endforeach()
meshwright_tablegen(ExpertOps.td
  ExpertOps.h.inc -gen-op-decls
  ExpertOps.cpp.inc -gen-op-defs
  ExpertTypes.h.inc -gen-typedef-decls
  ExpertTypes.cpp.inc -gen-typedef-defs
)
meshwright_tablegen(PipelineOps.td
  PipelineOps.h.inc -gen-op-decls
  PipelineOps.cpp.inc -gen-op-defs
  PipelineEnums.h.inc -gen-enum-decls
  PipelineEnums.cpp.inc -gen-enum-defs
)
meshwright_tablegen(ExpertEnums.td
  ExpertEnums.h.inc -gen-enum-decls
  ExpertEnums.cpp.inc -gen-enum-defs
)
foreach(name AttentionInterface CollectiveInterface CostInterface
        GradientInterface ShardingInterfaces)
  meshwright_tablegen(${name}.td
    ${name}.h.inc -gen-op-interface-decls
    ${name}.cpp.inc -gen-op-interface-defs
  )
endforeach()
