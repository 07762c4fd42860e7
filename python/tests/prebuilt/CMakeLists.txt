# Stands in for the project's CMakeLists.txt, so that a test can make a wheel of an
# existing build without compiling or reconfiguring it.
cmake_minimum_required(VERSION 3.20)
project(Prebuilt LANGUAGES NONE)
install(SCRIPT ${BUILD_DIR}/cmake_install.cmake COMPONENT Tools)
include(../../../cmake/InstallWheelLaunchers.cmake)
