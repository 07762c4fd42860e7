add_meshwright_library(MeshwrightGrad USES_MLIR
  FuseChunks.cpp
  Grad.cpp
  Normalize.cpp
  Pipeline.cpp
  Regather.cpp
  StripGradientOps.cpp
  Sweep.cpp
  LINK MeshwrightImport MeshwrightPartition
)
