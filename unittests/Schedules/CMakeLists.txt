add_meshwright_unittest(MeshwrightSchedulesTests
  PlayerTest.cpp
  ScheduleTest.cpp
  LINK MeshwrightSchedules)
