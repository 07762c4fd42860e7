# The tests build these against the installed package. The targets here are never
# built: they put the sources into compile_commands.json, for clang-tidy.
set(examples ${PROJECT_SOURCE_DIR}/examples)

add_library(LintC OBJECT EXCLUDE_FROM_ALL Inputs/check-c-api.c)
target_link_libraries(LintC PRIVATE MeshwrightC)
find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  target_sources(LintC PRIVATE ${examples}/own-communicators/host.c)
  target_link_libraries(LintC PRIVATE MPI::MPI_C)
endif()

meshwright_tablegen(../../examples/own-op/TinyOps.td
  TinyDialect.h.inc -gen-dialect-decls
  TinyDialect.cpp.inc -gen-dialect-defs
  TinyOps.h.inc -gen-op-decls
  TinyOps.cpp.inc -gen-op-defs
)
add_meshwright_executable(LintOwnOp USES_MLIR EXCLUDE_FROM_ALL
  ${examples}/own-op/tinyc.cpp)
target_include_directories(LintOwnOp SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
