add_meshwright_unittest(MeshwrightSolverTests
  BinaryEnergyTest.cpp
  MinPlusTest.cpp
  RepeatsTest.cpp
  SolverTest.cpp
  LINK MeshwrightSolver)
