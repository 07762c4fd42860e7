add_meshwright_unittest(MeshwrightTensorIOTests
  FilesTest.cpp
  HostTensorTest.cpp
  ShardsTest.cpp
  LINK MeshwrightTensorIO
)
