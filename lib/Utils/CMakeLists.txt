add_meshwright_library(MeshwrightUtils USES_MLIR
  Accumulators.cpp
  Lookups.cpp
  NcclForms.cpp
  Padding.cpp
  RuntimeCalls.cpp
  Scalars.cpp
  StructuredOps.cpp
  Tensors.cpp
  LINK MeshwrightDialect
)
