add_meshwright_library(MeshwrightTensorIO
  Compare.cpp
  Elements.cpp
  HostTensor.cpp
  Safetensors.cpp
  SafetensorsHeader.cpp
  Shards.cpp
  TensorFile.cpp
  LINK MeshwrightSharding MeshwrightSupport
)
target_link_libraries(MeshwrightTensorIO PRIVATE nlohmann_json::nlohmann_json)
