add_meshwright_library(MeshwrightRules USES_MLIR
  Arith.cpp
  Costs.cpp
  GradientOps.cpp
  Linalg.cpp
  LinalgLocalize.cpp
  Linearity.cpp
  Manual.cpp
  Rules.cpp
  Scatter.cpp
  SCF.cpp
  StableHlo/Batched.cpp
  StableHlo/Contractions.cpp
  StableHlo/CustomCalls.cpp
  StableHlo/Elementwise.cpp
  StableHlo/Family.cpp
  StableHlo/Indexing.cpp
  StableHlo/Reductions.cpp
  StableHlo/Shapes.cpp
  StableHlo/Slices.cpp
  StableHlo/Windows.cpp
  StableHlo/Wrapping.cpp
  Tensor.cpp
  TensorSlices.cpp
  Tosa.cpp
  LINK MeshwrightDialect MeshwrightBuilders
)
