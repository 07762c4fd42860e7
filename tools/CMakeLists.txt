add_compile_definitions(MESHWRIGHT_VERSION="Meshwright ${PROJECT_VERSION}")

add_meshwright_executable(mw-opt USES_MLIR mw-opt.cpp LINK MeshwrightDriver)
add_meshwright_executable(mw-lsp-server USES_MLIR mw-lsp-server.cpp
  LINK MeshwrightDriver)
add_meshwright_executable(mw-run USES_MLIR mw-run.cpp LINK MeshwrightJit)
add_meshwright_executable(mw-topology mw-topology.cpp
  LINK MeshwrightSharding nlohmann_json::nlohmann_json)
add_meshwright_executable(mw-launch mw-launch.cpp LINK MeshwrightLauncher)
# mw-run starts ranks through it.
add_dependencies(mw-run mw-launch)
add_meshwright_executable(mw-ckpt USES_MLIR mw-ckpt/mw-ckpt.cpp mw-ckpt/Program.cpp
  LINK MeshwrightCheckpoint MeshwrightJit)

# It is written in Python, and pip makes its own command.
configure_file(mw-plan.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mw-plan @ONLY)
add_custom_target(mw-plan)
add_dependencies(mw-plan MeshwrightC mw-topology)
