add_meshwright_library(MeshwrightAnalysis USES_MLIR
  Explanations.cpp
  GatherLimit.cpp
  OpCosts.cpp
  PeakMemory.cpp
  StepCost.cpp
  LINK MeshwrightDialect MeshwrightUtils
)
