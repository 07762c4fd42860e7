add_meshwright_library(MeshwrightBuilders USES_MLIR
  Accumulators.cpp
  AttentionBlock.cpp
  Buffers.cpp
  DynamicBlocks.cpp
  ForeignAttrs.cpp
  Lookups.cpp
  Padding.cpp
  RuntimeCalls.cpp
  Scalars.cpp
  SliceBounds.cpp
  Specialize.cpp
  StableHlo.cpp
  StructuredOps.cpp
  Tensors.cpp
  WordCursor.cpp
  LINK MeshwrightDialect
)
