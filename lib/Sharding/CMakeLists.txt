add_meshwright_library(MeshwrightSharding
  Layout.cpp
  Mesh.cpp
)
