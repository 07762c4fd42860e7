add_meshwright_library(MeshwrightDialect USES_MLIR
  Annotations.cpp
  AsyncOps.cpp
  Attributes.cpp
  Combiners.cpp
  DeviceOps.cpp
  Dialect.cpp
  GlobalOps.cpp
  GradientInterface.cpp
  GradientOps.cpp
  NcclOps.cpp
  Ops.cpp
  Provenance.cpp
  ShardingInterfaces.cpp
  ShardingRule.cpp
  Verification.cpp
  LINK MeshwrightSharding
)
