add_meshwright_unittest(MeshwrightCheckpointTests
  CheckpointTest.cpp
  LINK MeshwrightCheckpoint
)
