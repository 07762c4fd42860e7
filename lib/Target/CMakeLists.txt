add_meshwright_library(MeshwrightTarget USES_MLIR
  AddEntryPoint.cpp
  ConvertToLLVM.cpp
  Float8.cpp
  InsertRuntimeChecks.cpp
  LowerContractions.cpp
  OutlineKernels.cpp
  Pipeline.cpp
  Products.cpp
  Cuda/Distribute.cpp
  Cuda/LowerToGemm.cpp
  Cuda/OffloadKernels.cpp
  Cuda/StageHostAccesses.cpp
  LINK MeshwrightAnalysis
)
