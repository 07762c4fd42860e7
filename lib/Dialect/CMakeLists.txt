add_meshwright_library(MeshwrightDialect USES_MLIR
  Annotations.cpp
  AsyncOps.cpp
  Attributes.cpp
  Chunks.cpp
  Combiners.cpp
  CostInterface.cpp
  DeviceOps.cpp
  Dialect.cpp
  ExpertOps.cpp
  GlobalOps.cpp
  GradientInterface.cpp
  GradientOps.cpp
  Imported.cpp
  ManualOps.cpp
  NcclOps.cpp
  OpaqueOps.cpp
  Ops.cpp
  Provenance.cpp
  RaggedOps.cpp
  RuleAttr.cpp
  ScatterOps.cpp
  ShardingInterfaces.cpp
  ShardingRule.cpp
  Ties.cpp
  Verification.cpp
  LINK MeshwrightSharding
)
