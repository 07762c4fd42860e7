add_meshwright_library(MeshwrightComm USES_MLIR
  FormRings.cpp
  LimitGathers.cpp
  LimitMemory.cpp
  Pipeline.cpp
  SplitCollectives.cpp
  Fit/FitMemory.cpp
  Fit/Hoisting.cpp
  Legalize/LegalizeComm.cpp
  Legalize/Packing.cpp
  Optimize/Chains.cpp
  Optimize/OptimizeComm.cpp
  Optimize/Owners.cpp
  Optimize/Sink.cpp
  Optimize/Sums.cpp
  Schedule/BlockGraph.cpp
  Schedule/Schedule.cpp
  Schedule/ScheduleComm.cpp
  LINK MeshwrightStages
)
