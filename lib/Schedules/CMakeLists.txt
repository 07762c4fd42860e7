add_meshwright_library(MeshwrightSchedules
  Csv.cpp
  Generators.cpp
  Player.cpp
  Schedule.cpp
  Transfers.cpp
  LINK MeshwrightSupport
)
