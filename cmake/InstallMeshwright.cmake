# Installs every target declared so far, which leaves out the tests, in two components:
#   Tools        executables and shared libraries; a wheel holds only these
#   Development  headers, static libraries and the CMake package

# Appends the libraries and executables of `folder` and its subfolders to `list`.
function(_meshwright_collect_targets list folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    get_target_property(is_excluded ${target} EXCLUDE_FROM_ALL)
    if(NOT type STREQUAL UTILITY AND NOT is_excluded)
      list(APPEND ${list} ${target})
    endif()
  endforeach()
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder ${subfolders})
    _meshwright_collect_targets(${list} ${subfolder})
  endforeach()
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()

_meshwright_collect_targets(installed_targets ${PROJECT_SOURCE_DIR})
list(REMOVE_ITEM installed_targets MeshwrightPrecompiled)

foreach(target ${installed_targets})
  # MeshwrightDriver is exported as Meshwright::Driver.
  string(REGEX REPLACE "^Meshwright" "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  get_target_property(type ${target} TYPE)
  if(type MATCHES "EXECUTABLE|SHARED|MODULE")
    # To change the path on installing, CMake would pad it with colons in the
    # build folder, and an empty entry stands for the current directory.
    set_target_properties(${target} PROPERTIES
      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
    # MLIR is not on the loader's path, and may be moved with the installation.
    get_target_property(libraries ${target} LINK_LIBRARIES)
    if(MeshwrightMLIR IN_LIST libraries)
      set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
    endif()
  elseif(type STREQUAL STATIC_LIBRARY)
    target_compile_features(${target} INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
  endif()
endforeach()

# bin/ and lib/ lie side by side, as in the build folder.
install(TARGETS ${installed_targets} EXPORT Meshwright
  RUNTIME DESTINATION bin COMPONENT Tools
  LIBRARY DESTINATION lib COMPONENT Tools
  ARCHIVE DESTINATION lib COMPONENT Development
  INCLUDES DESTINATION include)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ ${PROJECT_BINARY_DIR}/include/
  DESTINATION include COMPONENT Development
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td
  PATTERN CMakeFiles EXCLUDE)

include(CMakePackageConfigHelpers)
set(package_folder lib/cmake/meshwright)
configure_package_config_file(cmake/MeshwrightConfig.cmake.in
  package/MeshwrightConfig.cmake INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(package/MeshwrightConfigVersion.cmake
  COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/
  DESTINATION ${package_folder} COMPONENT Development)
install(EXPORT Meshwright NAMESPACE Meshwright:: FILE MeshwrightTargets.cmake
  DESTINATION ${package_folder} COMPONENT Development)

if(SKBUILD)
  include(InstallWheelLaunchers)
endif()
