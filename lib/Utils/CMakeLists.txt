add_meshwright_library(MeshwrightUtils USES_MLIR
  Accumulators.cpp
  Padding.cpp
  StructuredOps.cpp
  Tensors.cpp
  LINK MeshwrightDialect
)
