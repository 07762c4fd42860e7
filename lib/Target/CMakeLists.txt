add_meshwright_library(MeshwrightTarget USES_MLIR
  AddEntryPoint.cpp
  ConvertToLLVM.cpp
  InsertRuntimeChecks.cpp
  LowerContractions.cpp
  OutlineKernels.cpp
  Pipeline.cpp
  LINK MeshwrightUtils
)

add_meshwright_library(MeshwrightJit USES_MLIR
  Jit.cpp
  Objects.cpp
  SharedLibrary.cpp
  LINK MeshwrightTarget
)
