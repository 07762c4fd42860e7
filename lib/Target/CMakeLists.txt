add_meshwright_library(MeshwrightTarget USES_MLIR
  AddEntryPoint.cpp
  ConvertToLLVM.cpp
  Float8.cpp
  InsertRuntimeChecks.cpp
  Iterations.cpp
  LowerContractions.cpp
  OutlineKernels.cpp
  Pipeline.cpp
  PlanBuffers.cpp
  Products.cpp
  TuneKernels.cpp
  Cuda/AttentionKernels.cpp
  Cuda/FuseAttention.cpp
  Cuda/KernelBuilder.cpp
  Cuda/LowerToGemm.cpp
  Cuda/OffloadKernels.cpp
  Cuda/ParallelizeKernels.cpp
  Cuda/PrintLaunches.cpp
  Cuda/ScalarUpdates.cpp
  Cuda/SortScatters.cpp
  Cuda/SplitReductions.cpp
  Cuda/StageHostAccesses.cpp
  Cuda/Warp.cpp
  LINK MeshwrightConversion
)
