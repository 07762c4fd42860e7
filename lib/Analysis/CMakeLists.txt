add_meshwright_library(MeshwrightAnalysis USES_MLIR
  Activity.cpp
  AttentionPrices.cpp
  Explanations.cpp
  GatherLimit.cpp
  Hardware.cpp
  KernelTimes.cpp
  Limits.cpp
  NcclForms.cpp
  OpCosts.cpp
  PeakMemory.cpp
  Pipelines.cpp
  Simulator.cpp
  Sites.cpp
  StepCost.cpp
  Streams.cpp
  TrainingStep.cpp
  Trips.cpp
  Variance.cpp
  LINK MeshwrightBuilders
)
