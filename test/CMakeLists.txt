find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(MESHWRIGHT_LIT NAMES lit llvm-lit
  HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
configure_file(Unit/lit.site.cfg.py.in Unit/lit.site.cfg.py @ONLY)

set(corpus_archive ${CMAKE_CURRENT_SOURCE_DIR}/Corpus/Inputs/corpus.tar.xz)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${corpus_archive})
file(REMOVE_RECURSE ${CMAKE_CURRENT_BINARY_DIR}/corpus)
file(ARCHIVE_EXTRACT INPUT ${corpus_archive}
  DESTINATION ${CMAKE_CURRENT_BINARY_DIR}/corpus)

add_meshwright_executable(check-broadcasts USES_MLIR
  Conformance/check-broadcasts.cpp LINK MeshwrightDriver)
add_meshwright_executable(check-checkpoint-paths
  Conformance/check-checkpoint-paths.cpp
  LINK MeshwrightCheckpoint nlohmann_json::nlohmann_json)

add_custom_target(meshwright-test-depends
  DEPENDS mw-opt mw-run mw-topology mw-lsp-server MeshwrightUnitTests check-broadcasts)
add_dependencies(meshwright-test-depends mw-ckpt check-checkpoint-paths)

# The package's tests install everything.
add_dependencies(meshwright-test-depends ${installed_targets})
add_subdirectory(Package)

add_custom_target(check-meshwright
  COMMAND ${MESHWRIGHT_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS meshwright-test-depends
  USES_TERMINAL)

add_subdirectory(Launcher)
if(MESHWRIGHT_HAS_CUDA)
  add_subdirectory(Cuda/Mock)
endif()
