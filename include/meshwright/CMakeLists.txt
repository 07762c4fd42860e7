add_subdirectory(Dialect)
add_subdirectory(Report)
add_subdirectory(Transforms)
