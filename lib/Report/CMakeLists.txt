add_meshwright_library(MeshwrightReport USES_MLIR
  Json.cpp
  Report.cpp
  Table.cpp
  LINK MeshwrightAnalysis MeshwrightRuntime
)
