add_meshwright_library(MeshwrightDriver USES_MLIR
  Registration.cpp
  Source.cpp
  LINK MeshwrightConversion MeshwrightReport MeshwrightRules MeshwrightTarget
)
