add_meshwright_library(MeshwrightPartition USES_MLIR
  InsertCommActions.cpp
  InsertReshards.cpp
  Partition.cpp
  Pipeline.cpp
  Repeats.cpp
  Windows.cpp
  VerifySpmd/Arithmetic.cpp
  VerifySpmd/AxisSets.cpp
  VerifySpmd/Checker.cpp
  VerifySpmd/Collectives.cpp
  VerifySpmd/ControlFlow.cpp
  VerifySpmd/Diagnostics.cpp
  VerifySpmd/Opaque.cpp
  VerifySpmd/Structured.cpp
  VerifySpmd/Tensors.cpp
  VerifySpmd/VerifySpmd.cpp
  LINK MeshwrightTransformsCommon
)
