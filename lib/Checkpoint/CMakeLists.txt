add_meshwright_library(MeshwrightCheckpoint
  Checkpoint.cpp
  Checksums.cpp
  Coverage.cpp
  Describe.cpp
  Files.cpp
  HuggingFace.cpp
  Json.cpp
  Metadata.cpp
  Nanotron.cpp
  Operations.cpp
  OtherFiles.cpp
  Paths.cpp
  Read.cpp
  Reshard.cpp
  SliceText.cpp
  StagedOutput.cpp
  Stages.cpp
  TorchFiles.cpp
  Writer.cpp
  LINK MeshwrightTensorIO
)
target_link_libraries(MeshwrightCheckpoint PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(MeshwrightCheckpoint SYSTEM PRIVATE
  ${XXHASH_INCLUDE_DIR})
