add_subdirectory(Sharding)
add_subdirectory(Dialect)
add_subdirectory(Utils)
add_subdirectory(Driver)
