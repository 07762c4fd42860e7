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
  LowerTosa.cpp
  Pipelines.cpp
  PrepareDestinations.cpp
  StripShardings.cpp
  Transpositions.cpp
  TrimDeallocs.cpp
  UpdateInPlace.cpp
  LINK MeshwrightTransforms
)
