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
  Tensor.cpp
  TensorSlices.cpp
  Tosa.cpp
  LINK MeshwrightDialect MeshwrightBuilders
)
