add_meshwright_library(MeshwrightJit USES_MLIR
  Bundles.cpp
  Compile.cpp
  Jit.cpp
  Objects.cpp
  Ptx.cpp
  Run.cpp
  SharedLibrary.cpp
  Update.cpp
  LINK MeshwrightDriver MeshwrightLauncher
)
