add_meshwright_library(MeshwrightUtils USES_MLIR
  Accumulators.cpp
  Lookups.cpp
  Padding.cpp
  StructuredOps.cpp
  Tensors.cpp
  LINK MeshwrightDialect
)
