# What runs a compiled program. It links no LLVM.
add_meshwright_library(MeshwrightLauncher
  Check.cpp
  Checkpoints.cpp
  Contraction.cpp
  CpuSupport.cpp
  Dataset.cpp
  DeviceRun.cpp
  Holders.cpp
  Inputs.cpp
  Manifest.cpp
  Outputs.cpp
  Program.cpp
  Reports.cpp
  Run.cpp
  RunOptions.cpp
  Stepper.cpp
  Verdicts.cpp
  Words.cpp
  LINK MeshwrightCheckpoint MeshwrightRuntime
)
target_link_libraries(MeshwrightLauncher PRIVATE nlohmann_json::nlohmann_json)

# OpenBLAS is loaded on demand, so only its header is needed here.
target_include_directories(MeshwrightLauncher SYSTEM PRIVATE
  ${OpenBLAS_INCLUDE_DIRS})
list(GET OpenBLAS_LIBRARIES 0 openblas)
set_source_files_properties(Contraction.cpp PROPERTIES
  COMPILE_DEFINITIONS MESHWRIGHT_OPENBLAS_LIBRARY="${openblas}")
