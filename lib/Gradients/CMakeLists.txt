add_meshwright_library(MeshwrightGradients USES_MLIR
  Arith.cpp
  Attention.cpp
  Collectives.cpp
  Cotangents.cpp
  Formula.cpp
  GenericIteration.cpp
  GradientOps.cpp
  Iteration.cpp
  Linalg.cpp
  Lookups.cpp
  Math.cpp
  PendingReductions.cpp
  Reductions.cpp
  Registration.cpp
  SCF.cpp
  Tensor.cpp
  LINK MeshwrightDialect MeshwrightBuilders
)
