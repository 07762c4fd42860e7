add_meshwright_library(MeshwrightTransformsCommon USES_MLIR
  Accumulation.cpp
  Causes.cpp
  CustomGradient.cpp
  Einsum.cpp
  FactorAxes.cpp
  Functions.cpp
  Halo.cpp
  ManualRegions.cpp
  Recompute.cpp
  Residuals.cpp
  Rewrites.cpp
  Signature.cpp
  Sweep.cpp
  WireFormat.cpp
  LINK MeshwrightAnalysis MeshwrightGradients MeshwrightSolver
)
