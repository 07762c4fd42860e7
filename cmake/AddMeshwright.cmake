# Compiler flags, and the functions that declare Meshwright's targets.

add_compile_options(-Wall -Wextra -Wno-unused-parameter)
if(MESHWRIGHT_ENABLE_ASSERTIONS)
  add_compile_options(-UNDEBUG)
endif()
if(MESHWRIGHT_SANITIZE)
  add_compile_options(-fsanitize=${MESHWRIGHT_SANITIZE} -O1 -g1
    -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${MESHWRIGHT_SANITIZE})
endif()

# What every target that includes MLIR's headers is compiled and linked with.
add_library(MeshwrightMLIR INTERFACE)
target_include_directories(MeshwrightMLIR SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS}
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_link_libraries(MeshwrightMLIR INTERFACE MLIR LLVM)

# Parsing MLIR's headers is most of a file's compile time, so all targets share
# one precompiled header. It holds upstream headers only and is rarely rebuilt.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(MeshwrightPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(MeshwrightPrecompiled PRIVATE MeshwrightMLIR)
target_precompile_headers(MeshwrightPrecompiled PRIVATE
  ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)
target_compile_options(MeshwrightPrecompiled PRIVATE -fno-exceptions
  # Without a timestamp inside, ccache can reuse the header between builds.
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

function(_meshwright_configure_target name uses_mlir)
  # Public headers come from include/, internal ones from lib/.
  target_include_directories(${name}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  if(uses_mlir)
    target_link_libraries(${name} PUBLIC MeshwrightMLIR)
    target_precompile_headers(${name} REUSE_FROM MeshwrightPrecompiled)
    # -fPIC in executables too, or the precompiled header would not match.
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
    target_compile_options(${name} PRIVATE -fPIC -fno-exceptions)
    add_dependencies(${name} MeshwrightTableGen)
  endif()
endfunction()

# add_meshwright_library(name [SHARED|MODULE] [USES_MLIR] sources...
#                        [LINK libraries...])
# A library is static by default. Any other contains the libraries that it links.
function(add_meshwright_library name)
  cmake_parse_arguments(ARG "SHARED;MODULE;USES_MLIR" "" "LINK" ${ARGN})
  if(ARG_SHARED)
    set(kind SHARED)
  elseif(ARG_MODULE)
    set(kind MODULE)
  else()
    set(kind STATIC)
  endif()
  add_library(${name} ${kind} ${ARG_UNPARSED_ARGUMENTS})
  if(kind STREQUAL STATIC)
    target_link_libraries(${name} PUBLIC ${ARG_LINK})
  else()
    target_link_libraries(${name} PRIVATE ${ARG_LINK})
    # CMake's default definition would keep the precompiled header from matching.
    set_target_properties(${name} PROPERTIES DEFINE_SYMBOL ""
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  endif()
  _meshwright_configure_target(${name} ${ARG_USES_MLIR})
endfunction()

# add_meshwright_executable(name [USES_MLIR] sources... [LINK libraries...])
function(add_meshwright_executable name)
  cmake_parse_arguments(ARG "USES_MLIR" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  _meshwright_configure_target(${name} ${ARG_USES_MLIR})
endfunction()

add_custom_target(MeshwrightTableGen)

# meshwright_tablegen(file.td output generator [output generator]...)
function(meshwright_tablegen source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  set(arguments ${ARGN})
  while(arguments)
    list(POP_FRONT arguments output generator)
    separate_arguments(generator)
    tablegen(MLIR ${output} ${generator}
      EXTRA_INCLUDES ${MLIR_INCLUDE_DIRS} ${PROJECT_SOURCE_DIR}/include)
  endwhile()
  file(RELATIVE_PATH target
    ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  string(MAKE_C_IDENTIFIER ${target} target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(MeshwrightTableGen ${target})
endfunction()
