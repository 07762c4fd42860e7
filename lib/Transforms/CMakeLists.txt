add_meshwright_library(MeshwrightTransforms USES_MLIR
  Common/FactorAxes.cpp
  Common/Functions.cpp
  Common/Sites.cpp
  ExplainRules.cpp
  InsertCommActions/InsertCommActions.cpp
  InsertReshards/InsertReshards.cpp
  LegalizeComm/LegalizeComm.cpp
  LegalizeComm/Packing.cpp
  LegalizeComm/WireFormat.cpp
  Partition/Partition.cpp
  Partition/Reshards.cpp
  Partition/Windows.cpp
  Pipeline.cpp
  Prepare/Calls.cpp
  Prepare/Idioms.cpp
  Prepare/Meshes.cpp
  Prepare/Prepare.cpp
  Prepare/Reductions.cpp
  Prepare/Selections.cpp
  Propagate/Chooser.cpp
  Propagate/Graph.cpp
  Propagate/Hints.cpp
  Propagate/Propagate.cpp
  LINK MeshwrightDialect MeshwrightUtils
)
