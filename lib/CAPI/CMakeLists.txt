# For a host that links Meshwright's C++ libraries too, or has a C library of its
# own.
add_meshwright_library(MeshwrightCAPI USES_MLIR
  Dialect.cpp
  Execution.cpp
  Opaque.cpp
  Passes.cpp
  Schedules.cpp
  ShardedTensor.cpp
  LINK MeshwrightJit
)

# For any other: one shared library, with the core of MLIR's C API, which libMLIR
# lacks. The archives go in as files, since their targets would bring a second,
# static MLIR.
file(CONFIGURE OUTPUT Empty.cpp CONTENT "")
add_meshwright_library(MeshwrightC SHARED ${CMAKE_CURRENT_BINARY_DIR}/Empty.cpp
  LINK
    -Wl,--whole-archive
    $<TARGET_FILE:MeshwrightCAPI>
    $<TARGET_FILE:MLIRCAPIFunc>
    $<TARGET_FILE:MLIRCAPIIR>
    $<TARGET_FILE:MLIRCAPIRegisterEverything>
    -Wl,--no-whole-archive
    MeshwrightCAPI
)
target_include_directories(MeshwrightC SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
target_link_options(MeshwrightC PRIVATE LINKER:--version-script=${exports})
set_target_properties(MeshwrightC PROPERTIES LINK_DEPENDS ${exports})
