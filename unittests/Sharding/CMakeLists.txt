add_meshwright_unittest(ShardingTests
  CostModelTest.cpp
  MeshTest.cpp
  ReshardTest.cpp
  LINK MeshwrightSharding
)
