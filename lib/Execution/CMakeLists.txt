# What runs a compiled program. It links no LLVM.
add_meshwright_library(MeshwrightExecution
  Contraction.cpp
  CpuSupport.cpp
  Inputs.cpp
  Program.cpp
  Reports.cpp
  Training.cpp
  Words.cpp
  LINK MeshwrightRuntime
)
target_link_libraries(MeshwrightExecution
  PRIVATE Meshwright::OpenBLAS nlohmann_json::nlohmann_json)
