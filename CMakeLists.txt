cmake_minimum_required(VERSION 3.20)

# Unless told otherwise, use the Clang that belongs to MLIR 22: it is the fastest
# at compiling MLIR's headers.
if(NOT CMAKE_C_COMPILER AND NOT CMAKE_CXX_COMPILER AND NOT CMAKE_TOOLCHAIN_FILE
    AND "$ENV{CC}$ENV{CXX}" STREQUAL "")
  find_program(clang_22 clang-22)
  find_program(clangxx_22 clang++-22)
  if(clang_22 AND clangxx_22)
    set(CMAKE_C_COMPILER ${clang_22})
    set(CMAKE_CXX_COMPILER ${clangxx_22})
  endif()
endif()

# LLVM's package configuration runs C checks, so C must be enabled too.
project(Meshwright VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(MESHWRIGHT_ENABLE_ASSERTIONS "Keep assertions in optimised builds" ON)
option(MESHWRIGHT_BUILD_TESTS "Configure the test targets" ON)
set(MESHWRIGHT_SANITIZE "" CACHE STRING
  "Sanitizers to build with, such as address,undefined or thread")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(MeshwrightDependencies)
include(AddMeshwright)

add_subdirectory(include/meshwright)
add_subdirectory(lib)
add_subdirectory(tools)
include(InstallMeshwright)
add_subdirectory(tools/standalone EXCLUDE_FROM_ALL)
if(MESHWRIGHT_BUILD_TESTS)
  add_subdirectory(benchmarks)
  add_subdirectory(unittests)
  add_subdirectory(test)
endif()
