# The presets are compiled in, so that the tools need no data files.
file(GLOB preset_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/machines/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${preset_files})
set(presets "")
foreach(file ${preset_files})
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} json)
  string(APPEND presets "{\"${name}\", R\"json(${json})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT MachinePresets.inc CONTENT "@presets@" @ONLY)

add_meshwright_library(MeshwrightSharding
  CostModel.cpp
  Layout.cpp
  Machine.cpp
  Mesh.cpp
  PlanFile.cpp
  Reshard.cpp
  ReshardGraph.cpp
  ReshardStep.cpp
  Topology.cpp
  Slices.cpp
  LINK MeshwrightSupport
)
target_include_directories(MeshwrightSharding PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(MeshwrightSharding PRIVATE nlohmann_json::nlohmann_json)
