add_meshwright_library(MeshwrightPlugin MODULE USES_MLIR
  Plugin.cpp
  LINK MeshwrightDriver
)
set_source_files_properties(Plugin.cpp PROPERTIES
  COMPILE_DEFINITIONS MESHWRIGHT_VERSION="${PROJECT_VERSION}")
