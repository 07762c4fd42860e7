add_meshwright_library(MeshwrightAnalysis USES_MLIR
  Activity.cpp
  AttentionPrices.cpp
  Explanations.cpp
  GatherLimit.cpp
  Limits.cpp
  NcclForms.cpp
  OpCosts.cpp
  PeakMemory.cpp
  Sites.cpp
  StepCost.cpp
  TrainingStep.cpp
  Trips.cpp
  Variance.cpp
  LINK MeshwrightBuilders
)
