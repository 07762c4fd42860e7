# Stands in for the project's CMakeLists.txt, to make a wheel without compiling.
#   PREFIX    a folder with bin/ and lib/
#   LICENSES  optional: a folder with the licences of what is linked into those
cmake_minimum_required(VERSION 3.20)
project(Prebuilt LANGUAGES NONE)
install(DIRECTORY ${PREFIX}/ DESTINATION . USE_SOURCE_PERMISSIONS COMPONENT Tools)
if(LICENSES)
  install(DIRECTORY ${LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses/bundled
    COMPONENT Tools)
endif()
include(../InstallWheelLaunchers.cmake)
