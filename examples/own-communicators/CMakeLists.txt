cmake_minimum_required(VERSION 3.20)
project(OwnCommunicators LANGUAGES C)

find_package(Meshwright 0.1 REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)

# Meshwright's part ends at the entry point. The host's code generator follows,
# which here is stock MLIR's plainest route to the CPU.
string(JOIN "," passes
  mw-nccl-pipeline mw-add-entry-point
  convert-linalg-to-loops expand-strided-metadata lower-affine convert-scf-to-cf
  convert-to-llvm reconcile-unrealized-casts)
set(tools ${LLVM_TOOLS_BINARY_DIR})
add_custom_command(OUTPUT mlp.o DEPENDS mlp.mlir VERBATIM
  COMMAND ${tools}/mlir-opt ${CMAKE_CURRENT_SOURCE_DIR}/mlp.mlir -o mlp.llvm.mlir
    --load-dialect-plugin=$<TARGET_FILE:Meshwright::Plugin>
    "--pass-pipeline=builtin.module(${passes})"
  COMMAND ${tools}/mlir-translate --mlir-to-llvmir mlp.llvm.mlir -o mlp.ll
  COMMAND ${tools}/llc -filetype=obj -relocation-model=pic mlp.ll -o mlp.o)

add_executable(host host.c mlp.o)
target_include_directories(host PRIVATE ${MESHWRIGHT_INCLUDE_DIRS})
target_link_libraries(host PRIVATE MPI::MPI_C)
