add_meshwright_library(MeshwrightStep USES_MLIR
  DescribeStep.cpp
  Pipeline.cpp
  SplitBatch.cpp
  SplitLoss.cpp
  TimeLoop.cpp
  TimeSplit.cpp
  LINK MeshwrightTransformsCommon
)
