find_package(GTest REQUIRED)

add_custom_target(MeshwrightUnitTests)

# add_meshwright_unittest(name [USES_MLIR] sources... [LINK libraries...])
# lit finds the tests of every executable here whose name ends in "Tests".
function(add_meshwright_unittest name)
  add_meshwright_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE GTest::gtest_main GTest::gmock)
  set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(MeshwrightUnitTests ${name})
endfunction()

add_subdirectory(Checkpoint)
add_subdirectory(Runtime)
add_subdirectory(Schedules)
add_subdirectory(Sharding)
add_subdirectory(Solver)
add_subdirectory(TensorIO)
