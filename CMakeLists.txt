cmake_minimum_required(VERSION 3.20)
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
if(MESHWRIGHT_BUILD_TESTS)
  add_subdirectory(unittests)
  add_subdirectory(test)
endif()
