add_meshwright_library(MeshwrightSchedules
  Commands.cpp
  Csv.cpp
  Generators.cpp
  Player.cpp
  Schedule.cpp
  Transfers.cpp
  LINK MeshwrightSupport
)
