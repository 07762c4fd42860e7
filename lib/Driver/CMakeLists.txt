add_meshwright_library(MeshwrightDriver USES_MLIR
  Registration.cpp
  Source.cpp
  LINK MeshwrightDialect MeshwrightRules MeshwrightTransforms MeshwrightReport
)
