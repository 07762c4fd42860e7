add_meshwright_library(MeshwrightDriver USES_MLIR
  Registration.cpp
  Source.cpp
  LINK MeshwrightConversion MeshwrightReport MeshwrightRules MeshwrightTarget
)

add_meshwright_library(MeshwrightRun USES_MLIR
  Bundles.cpp
  Compile.cpp
  Run.cpp
  Update.cpp
  LINK MeshwrightDriver MeshwrightLauncher MeshwrightJit
)
