add_meshwright_library(MeshwrightExport USES_MLIR
  ControlFlow.cpp
  Device.cpp
  Exporter.cpp
  ExportStableHlo.cpp
  Pipeline.cpp
  Upstream.cpp
  LINK MeshwrightRules MeshwrightTransforms
)
