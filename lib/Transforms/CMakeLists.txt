add_subdirectory(Common)
add_subdirectory(Import)
add_subdirectory(Step)
add_subdirectory(Plan)
add_subdirectory(Partition)
add_subdirectory(Grad)
add_subdirectory(Stages)
add_subdirectory(Comm)

add_meshwright_library(MeshwrightTransforms USES_MLIR
  ApplyPlan.cpp
  Pipeline.cpp
  PlanAnnotations.cpp
  LINK MeshwrightComm MeshwrightGrad MeshwrightPlan MeshwrightStep
)
