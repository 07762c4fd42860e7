add_meshwright_unittest(MeshwrightRuntimeTests
  CollectivesTest.cpp
  LaunchTest.cpp
  MisuseTest.cpp
  NcclHeaderTest.cpp
  PlacementTest.cpp
  LINK MeshwrightRuntime
)

# Without NCCL's header, the test of it is skipped.
if(NCCL_INCLUDE_DIR AND CUDA_INCLUDE_DIR)
  target_include_directories(MeshwrightRuntimeTests SYSTEM PRIVATE
    ${NCCL_INCLUDE_DIR} ${CUDA_INCLUDE_DIR})
  set_source_files_properties(NcclHeaderTest.cpp PROPERTIES
    COMPILE_DEFINITIONS MESHWRIGHT_HAS_NCCL_HEADER)
endif()
