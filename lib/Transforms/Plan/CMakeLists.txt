add_meshwright_library(MeshwrightPlan USES_MLIR
  ExplainRules.cpp
  HintedSizes.cpp
  Pipeline.cpp
  StateSplit.cpp
  AutoShard/AutoShard.cpp
  AutoShard/Backward.cpp
  AutoShard/Candidates.cpp
  AutoShard/Economy.cpp
  AutoShard/Objective.cpp
  AutoShard/Outline.cpp
  AutoShard/Program.cpp
  AutoShard/ReshardTimes.cpp
  AutoShard/Runs.cpp
  AutoShard/Search.cpp
  AutoShard/Space.cpp
  AutoShard/Trial.cpp
  Propagate/Chooser.cpp
  Propagate/Graph.cpp
  Propagate/Hints.cpp
  Propagate/Origins.cpp
  Propagate/Plan.cpp
  Propagate/Pricing.cpp
  Propagate/Propagate.cpp
  Propagate/Refine.cpp
  Propagate/SplitTable.cpp
  LINK MeshwrightSolver MeshwrightTransformsCommon
)
