add_meshwright_executable(mw-bench-all-reduce all_reduce.cpp
  LINK MeshwrightRuntime)
set_target_properties(mw-bench-all-reduce PROPERTIES EXCLUDE_FROM_ALL ON)
if(MESHWRIGHT_HAS_MPI)
  target_compile_definitions(mw-bench-all-reduce PRIVATE MESHWRIGHT_HAS_MPI)
  target_include_directories(mw-bench-all-reduce SYSTEM PRIVATE
    ${OPEN_MPI_INCLUDE_DIR})
endif()
if(MESHWRIGHT_HAS_CUDA)
  target_compile_definitions(mw-bench-all-reduce PRIVATE MESHWRIGHT_HAS_CUDA)
  target_include_directories(mw-bench-all-reduce SYSTEM PRIVATE
    ${CUDA_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
endif()

add_meshwright_executable(solve-instance solve-instance.cpp
  LINK MeshwrightSolver nlohmann_json::nlohmann_json)
set_target_properties(solve-instance PROPERTIES EXCLUDE_FROM_ALL ON)
