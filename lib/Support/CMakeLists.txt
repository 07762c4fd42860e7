add_meshwright_library(MeshwrightSupport
  HostMemory.cpp
  OutputFile.cpp
  Streams.cpp
  Text.cpp
)
