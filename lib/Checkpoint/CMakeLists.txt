add_meshwright_library(MeshwrightCheckpoint
  Checkpoint.cpp
  Coverage.cpp
  Describe.cpp
  Files.cpp
  Metadata.cpp
  Operations.cpp
  OtherFiles.cpp
  Paths.cpp
  Read.cpp
  Reshard.cpp
  SliceText.cpp
  StagedOutput.cpp
  TorchFiles.cpp
  Writer.cpp
  LINK MeshwrightTensorIO
)
target_link_libraries(MeshwrightCheckpoint PRIVATE nlohmann_json::nlohmann_json)
