find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR
    "Meshwright needs MLIR 22, but ${MLIR_DIR} holds ${LLVM_PACKAGE_VERSION}. "
    "Set MLIR_DIR to the lib/cmake/mlir folder of an MLIR 22 installation.")
endif()
if(NOT TARGET MLIR OR NOT TARGET LLVM)
  message(FATAL_ERROR
    "Meshwright links the shared libMLIR and libLLVM, which ${MLIR_DIR} lacks. "
    "Build LLVM with -DLLVM_LINK_LLVM_DYLIB=ON.")
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

find_package(nlohmann_json 3.10 REQUIRED)
find_package(Threads REQUIRED)

find_package(OpenBLAS REQUIRED CONFIG)
add_library(Meshwright::OpenBLAS INTERFACE IMPORTED)
target_include_directories(Meshwright::OpenBLAS
  INTERFACE ${OpenBLAS_INCLUDE_DIRS})
target_link_libraries(Meshwright::OpenBLAS INTERFACE ${OpenBLAS_LIBRARIES})

# NCCL is optional: only tests use it. Its header includes CUDA's.
set(cuda_hints ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${cuda_hints} PATH_SUFFIXES include)
find_path(CUDA_INCLUDE_DIR cuda_runtime.h HINTS ${cuda_hints}
  PATH_SUFFIXES include)
find_library(NCCL_LIBRARY nccl HINTS ${cuda_hints} PATH_SUFFIXES lib lib64)
