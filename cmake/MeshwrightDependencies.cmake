# require_package(name what debian_packages find_package_arguments...)
macro(require_package name what debian_packages)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    message(FATAL_ERROR "Meshwright needs ${what}. On Debian 12, as root:\n"
      "  apt-get install ${debian_packages}\n"
      "Elsewhere, set ${name}_DIR to the folder of its ${name}Config.cmake.")
  endif()
endmacro()

require_package(MLIR "MLIR 22, with its headers and mlir-tblgen"
  "libmlir-22-dev mlir-22-tools llvm-22-dev clang-22"
  CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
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

require_package(nlohmann_json "nlohmann/json 3.10 or later" nlohmann-json3-dev
  3.10 CONFIG)
find_package(Threads REQUIRED)
# It is part of glibc, but conda's header asks for a library of its own.
find_package(Iconv REQUIRED)

require_package(OpenBLAS OpenBLAS libopenblas-dev CONFIG)

# xxHash is compiled in from its header, and has no package for CMake.
find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  message(FATAL_ERROR "Meshwright needs xxHash 0.8 or later. On Debian 12, as root:\n"
    "  apt-get install libxxhash-dev\n"
    "Elsewhere, set XXHASH_INCLUDE_DIR to the folder of its xxhash.h.")
endif()

# CUDA 12 and NCCL 2.18, or later ones, are optional. The runtime loads them on
# demand, so it needs only their headers.
option(MESHWRIGHT_WITH_CUDA "Build the CUDA back end if CUDA and NCCL are found" ON)
set(cuda_hints ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${cuda_hints} PATH_SUFFIXES include)
find_path(CUDA_INCLUDE_DIR cuda_runtime.h HINTS ${cuda_hints}
  PATH_SUFFIXES include)
find_library(NCCL_LIBRARY nccl HINTS ${cuda_hints} PATH_SUFFIXES lib lib64)

set(MESHWRIGHT_HAS_CUDA OFF)
if(MESHWRIGHT_WITH_CUDA AND NCCL_INCLUDE_DIR
    AND EXISTS ${CUDA_INCLUDE_DIR}/cublas_api.h)
  file(STRINGS ${CUDA_INCLUDE_DIR}/cublas_api.h has_gemm REGEX BatchedEx_64)
  file(STRINGS ${NCCL_INCLUDE_DIR}/nccl.h has_split REGEX ncclCommSplit)
  if(has_gemm AND has_split)
    set(MESHWRIGHT_HAS_CUDA ON)
  endif()
endif()

# Open MPI is optional. The runtime loads it on demand, by its own ABI.
option(MESHWRIGHT_WITH_MPI "Build the MPI back end if Open MPI is found" ON)
set(mpi_hints ENV MPI_HOME /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/openmpi
  /usr/lib64/openmpi)
find_path(OPEN_MPI_INCLUDE_DIR mpi_portable_platform.h HINTS ${mpi_hints}
  PATH_SUFFIXES include openmpi-${CMAKE_SYSTEM_PROCESSOR})
find_library(OPEN_MPI_LIBRARY mpi HINTS ${mpi_hints} PATH_SUFFIXES lib)
set(MESHWRIGHT_HAS_MPI OFF)
if(MESHWRIGHT_WITH_MPI AND OPEN_MPI_INCLUDE_DIR AND OPEN_MPI_LIBRARY)
  set(MESHWRIGHT_HAS_MPI ON)
endif()
