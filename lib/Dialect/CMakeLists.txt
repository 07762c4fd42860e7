add_meshwright_library(MeshwrightDialect USES_MLIR
  Annotations.cpp
  AsyncOps.cpp
  Attributes.cpp
  Chunks.cpp
  Combiners.cpp
  DeviceOps.cpp
  Dialect.cpp
  ExpertOps.cpp
  GlobalOps.cpp
  GradientInterface.cpp
  GradientOps.cpp
  Imported.cpp
  ManualOps.cpp
  NcclOps.cpp
  Ops.cpp
  Provenance.cpp
  RaggedOps.cpp
  ScatterOps.cpp
  ShardingInterfaces.cpp
  ShardingRule.cpp
  Verification.cpp
  LINK MeshwrightSharding
)
