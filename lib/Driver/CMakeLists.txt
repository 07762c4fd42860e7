add_meshwright_library(MeshwrightDriver USES_MLIR
  Failures.cpp
  Registration.cpp
  Source.cpp
  LINK MeshwrightConversion MeshwrightExport MeshwrightReport MeshwrightRules
    MeshwrightTarget
)
