cmake_minimum_required(VERSION 3.20)
project(OwnOp LANGUAGES C CXX)

find_package(Meshwright 0.1 REQUIRED)
include(${LLVM_CMAKE_DIR}/TableGen.cmake)

set(LLVM_TARGET_DEFINITIONS TinyOps.td)
set(includes EXTRA_INCLUDES ${MLIR_INCLUDE_DIRS} ${MESHWRIGHT_INCLUDE_DIRS})
tablegen(MLIR TinyDialect.h.inc -gen-dialect-decls ${includes})
tablegen(MLIR TinyDialect.cpp.inc -gen-dialect-defs ${includes})
tablegen(MLIR TinyOps.h.inc -gen-op-decls ${includes})
tablegen(MLIR TinyOps.cpp.inc -gen-op-defs ${includes})

add_executable(tinyc tinyc.cpp ${TABLEGEN_OUTPUT})
target_include_directories(tinyc SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# Driver is the compiler. CAPI is only needed to run programs.
target_link_libraries(tinyc PRIVATE Meshwright::Driver Meshwright::CAPI)
