add_meshwright_unittest(MeshwrightRuntimeTests
  CollectivesTest.cpp
  FilesTest.cpp
  HostTensorTest.cpp
  LaunchTest.cpp
  MisuseTest.cpp
  NcclHeaderTest.cpp
  ShardsTest.cpp
  LINK MeshwrightRuntime
)

# nccl.h includes CUDA's headers. Without either, the test of it is skipped.
set(cuda_hints ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${cuda_hints} PATH_SUFFIXES include)
find_path(CUDA_INCLUDE_DIR cuda_runtime.h HINTS ${cuda_hints}
  PATH_SUFFIXES include)
if(NCCL_INCLUDE_DIR AND CUDA_INCLUDE_DIR)
  target_include_directories(MeshwrightRuntimeTests SYSTEM PRIVATE
    ${NCCL_INCLUDE_DIR} ${CUDA_INCLUDE_DIR})
  set_source_files_properties(NcclHeaderTest.cpp PROPERTIES
    COMPILE_DEFINITIONS MESHWRIGHT_HAS_NCCL_HEADER)
endif()
