add_meshwright_unittest(MeshwrightSolverTests
  BinaryEnergyTest.cpp
  RepeatsTest.cpp
  SolverTest.cpp
  LINK MeshwrightSolver)
