add_meshwright_library(MeshwrightRuntime
  Call.cpp
  Compare.cpp
  Elements.cpp
  HostMemory.cpp
  HostTensor.cpp
  OutputFile.cpp
  Safetensors.cpp
  SafetensorsHeader.cpp
  Shards.cpp
  Threads/Device.cpp
  Threads/EntryPoints.cpp
  Threads/Launch.cpp
  Threads/Transfer.cpp
  Threads/World.cpp
  LINK MeshwrightSharding Threads::Threads
)
target_link_libraries(MeshwrightRuntime PRIVATE nlohmann_json::nlohmann_json)
