add_meshwright_executable(check-ranks check-ranks.cpp LINK MeshwrightRuntime)
set_target_properties(check-ranks PROPERTIES EXCLUDE_FROM_ALL ON)
add_dependencies(meshwright-test-depends check-ranks mw-bench-all-reduce)
