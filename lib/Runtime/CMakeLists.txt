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
  LINK MeshwrightTensorIO Threads::Threads ${CMAKE_DL_LIBS}
)
target_link_libraries(MeshwrightRuntime PRIVATE nlohmann_json::nlohmann_json)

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
