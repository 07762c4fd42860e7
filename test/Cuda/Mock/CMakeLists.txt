add_meshwright_library(MeshwrightMockGpu MODULE
  Cublas.cpp
  Driver.cpp
  Gpu.cpp
  Nccl.cpp
  PtxArithmetic.cpp
  PtxParser.cpp
  PtxThreads.cpp
  PtxWarps.cpp
  LINK MeshwrightRuntime
)
target_include_directories(MeshwrightMockGpu SYSTEM PRIVATE
  ${CUDA_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
# Programs need NCCL under this name, and find it loaded.
target_link_options(MeshwrightMockGpu PRIVATE -Wl,-soname,libnccl.so.2)
set_target_properties(MeshwrightMockGpu PROPERTIES EXCLUDE_FROM_ALL ON
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(meshwright-test-depends MeshwrightMockGpu)
