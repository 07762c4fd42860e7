add_meshwright_library(MeshwrightStages USES_MLIR
  Cut/Balance.cpp
  Cut/Copies.cpp
  Cut/CutStages.cpp
  Cut/Positions.cpp
  Cut/Profile.cpp
  Cut/Rearrange.cpp
  Cut/SingleTrip.cpp
  Cut/TiedSums.cpp
  DescribeStages.cpp
  OutlinePasses.cpp
  Passes.cpp
  RankPlacement.cpp
  SplitRanks.cpp
  Stacks.cpp
  LINK MeshwrightTransformsCommon
)
