add_meshwright_library(MeshwrightBuilders USES_MLIR
  Accumulators.cpp
  Buffers.cpp
  ForeignAttrs.cpp
  Lookups.cpp
  Padding.cpp
  RuntimeCalls.cpp
  Scalars.cpp
  SliceBounds.cpp
  StableHlo.cpp
  StructuredOps.cpp
  Tensors.cpp
  LINK MeshwrightDialect
)
