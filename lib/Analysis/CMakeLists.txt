add_meshwright_library(MeshwrightAnalysis USES_MLIR
  OpCosts.cpp
  PeakMemory.cpp
  StepCost.cpp
  LINK MeshwrightDialect MeshwrightUtils
)
