add_meshwright_library(MeshwrightSupport
  HostMemory.cpp
  Json.cpp
  OutputFile.cpp
  Streams.cpp
  Text.cpp
)
target_link_libraries(MeshwrightSupport PRIVATE
  nlohmann_json::nlohmann_json Threads::Threads ${Iconv_LIBRARIES})
