add_meshwright_library(MeshwrightGrad USES_MLIR
  AccumulatingLoops.cpp
  FuseChunks.cpp
  Grad.cpp
  Normalize.cpp
  Pipeline.cpp
  StripGradientOps.cpp
  LINK MeshwrightImport MeshwrightPartition
)
