add_meshwright_library(MeshwrightConversion USES_MLIR
  Bufferization.cpp
  BufferizeStages.cpp
  DeviceState.cpp
  FreeBuffers.cpp
  FuseElementwise.cpp
  KeepSliceRanks.cpp
  LowerAttention.cpp
  LowerLocalOps.cpp
  LowerStages.cpp
  LowerToLinalg.cpp
  LowerToNccl.cpp
  Pipelines.cpp
  PrepareDestinations.cpp
  StripShardings.cpp
  Transpositions.cpp
  UpdateInPlace.cpp
  LINK MeshwrightTransforms
)
