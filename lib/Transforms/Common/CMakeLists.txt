add_meshwright_library(MeshwrightTransformsCommon USES_MLIR
  Causes.cpp
  CustomGradient.cpp
  Einsum.cpp
  FactorAxes.cpp
  Functions.cpp
  Halo.cpp
  ManualRegions.cpp
  Regather.cpp
  Rewrites.cpp
  Signature.cpp
  Sweep.cpp
  WireFormat.cpp
  LINK MeshwrightAnalysis MeshwrightGradients
)
