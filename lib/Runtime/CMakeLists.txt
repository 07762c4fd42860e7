add_meshwright_library(MeshwrightRuntime
  Activities.cpp
  Call.cpp
  Device.cpp
  EntryPoints.cpp
  HostDevice.cpp
  Library.cpp
  Process/Cluster.cpp
  Process/Placement.cpp
  Process/PrivateNetwork.cpp
  Process/Ranks.cpp
  Process/Socket.cpp
  Threads/Launch.cpp
  Threads/Transfer.cpp
  Threads/World.cpp
  LINK MeshwrightSchedules MeshwrightTensorIO Threads::Threads ${CMAKE_DL_LIBS}
)
target_link_libraries(MeshwrightRuntime PRIVATE nlohmann_json::nlohmann_json)

# PrivateNetwork.cpp embeds this library, which other programs then preload.
add_library(MeshwrightLoopback MODULE EXCLUDE_FROM_ALL Process/BindLoopback.c)
target_compile_options(MeshwrightLoopback PRIVATE -fno-sanitize=all)
target_link_options(MeshwrightLoopback PRIVATE -fno-sanitize=all)
set_target_properties(MeshwrightLoopback PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY $<1:${CMAKE_CURRENT_BINARY_DIR}>)
add_dependencies(MeshwrightRuntime MeshwrightLoopback)
set(loopback ${CMAKE_CURRENT_BINARY_DIR}/libMeshwrightLoopback.so)
set_source_files_properties(Process/PrivateNetwork.cpp PROPERTIES
  COMPILE_DEFINITIONS MESHWRIGHT_LOOPBACK_LIBRARY="${loopback}"
  OBJECT_DEPENDS ${loopback})

# The back ends load their libraries on demand, so they need only the headers.
if(MESHWRIGHT_HAS_MPI)
  target_sources(MeshwrightRuntime PRIVATE Mpi/MpiBackend.cpp Mpi/Transport.cpp)
  set_source_files_properties(Mpi/MpiBackend.cpp Mpi/Transport.cpp PROPERTIES
    COMPILE_OPTIONS -isystem${OPEN_MPI_INCLUDE_DIR}
    COMPILE_DEFINITIONS MESHWRIGHT_MPI_LIBRARY="${OPEN_MPI_LIBRARY}")
else()
  target_sources(MeshwrightRuntime PRIVATE Mpi/Unavailable.cpp)
endif()
if(MESHWRIGHT_HAS_CUDA)
  set(cuda_sources Cuda/Allocator.cpp Cuda/CudaApi.cpp Cuda/CudaBackend.cpp
    Cuda/CudaDevice.cpp Cuda/Kernels.cpp)
  target_sources(MeshwrightRuntime PRIVATE ${cuda_sources})
  set_source_files_properties(${cuda_sources} PROPERTIES
    COMPILE_OPTIONS "-isystem${CUDA_INCLUDE_DIR};-isystem${NCCL_INCLUDE_DIR}")
else()
  target_sources(MeshwrightRuntime PRIVATE Cuda/Unavailable.cpp)
endif()
