add_meshwright_library(MeshwrightBuilders USES_MLIR
  Accumulators.cpp
  Lookups.cpp
  Padding.cpp
  RuntimeCalls.cpp
  Scalars.cpp
  SliceBounds.cpp
  StructuredOps.cpp
  Tensors.cpp
  LINK MeshwrightDialect
)
