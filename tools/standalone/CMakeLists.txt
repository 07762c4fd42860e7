# The target meshwright-standalone links the build's objects again, into
# standalone/bin and standalone/lib, so that they need no more than the C library.
# scripts/wheel packs those. The tools and the C API share one library, which has
# only the part of MLIR and LLVM that they reach.

set(MESHWRIGHT_STANDALONE_SYSROOT "" CACHE PATH
  "The root of a glibc 2.28 to link the standalone tools with")

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standalone/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standalone/lib)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
add_custom_target(meshwright-standalone COMMAND ${CMAKE_COMMAND} -E echo
  "Back ends, by the headers at hand: MPI ${MESHWRIGHT_HAS_MPI}, CUDA ${MESHWRIGHT_HAS_CUDA}")

add_link_options(-fuse-ld=lld -s $<$<LINK_LANGUAGE:CXX>:-static-libstdc++>
  LINKER:--gc-sections,--icf=all,-O2,--as-needed,--no-undefined)
if(MESHWRIGHT_STANDALONE_SYSROOT)
  set(root ${MESHWRIGHT_STANDALONE_SYSROOT})
  add_link_options(-B${root}/usr/lib64 -L${root}/usr/lib64 LINKER:--sysroot=${root}
    # The host's libgcc_s names a newer glibc, but is not the one that will run.
    LINKER:--allow-shlib-undefined)
  add_library(MeshwrightOldGlibc STATIC OldGlibc.c)
  link_libraries(MeshwrightOldGlibc pthread dl rt)
endif()

# Sets `files` to the archives of the given targets, and of all that they link,
# without the shared MLIR and LLVM.
function(get_archives files)
  set(pending ${ARGN})
  while(pending)
    list(POP_FRONT pending target)
    string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" target ${target})
    if(target MATCHES "^Meshwright" AND NOT target STREQUAL MeshwrightMLIR
        AND NOT $<TARGET_FILE:${target}> IN_LIST archives)
      list(APPEND archives $<TARGET_FILE:${target}>)
      get_property(linked TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
      list(APPEND pending ${linked})
    endif()
  endwhile()
  set(${files} ${archives} PARENT_SCOPE)
endfunction()

function(add_standalone_tool tool)
  add_executable(${tool}-standalone ${ARGN})
  set_target_properties(${tool}-standalone PROPERTIES OUTPUT_NAME ${tool})
  add_dependencies(meshwright-standalone ${tool}-standalone)
endfunction()

# Users copy the launcher beside a compiled program, so it stays whole.
add_standalone_tool(mw-launch $<TARGET_OBJECTS:mw-launch>)
target_link_libraries(mw-launch-standalone MeshwrightLauncher)

get_directory_property(tools DIRECTORY .. BUILDSYSTEM_TARGETS)
list(REMOVE_ITEM tools mw-launch mw-plan)
foreach(tool ${tools})
  # Each tool's `main` goes into the library under a name of its own.
  string(MAKE_C_IDENTIFIER mwMain-${tool} main)
  set(archive ${CMAKE_CURRENT_BINARY_DIR}/${tool}.a)
  add_custom_command(OUTPUT ${archive}
    COMMAND ${CMAKE_COMMAND} -E rm -f ${archive}
    COMMAND ${CMAKE_AR} qc ${archive} $<TARGET_OBJECTS:${tool}>
    COMMAND ${CMAKE_OBJCOPY} --redefine-sym main=${main} ${archive}
    DEPENDS $<TARGET_OBJECTS:${tool}> COMMAND_EXPAND_LISTS)
  list(APPEND mains ${archive})

  add_standalone_tool(${tool} Tool.c)
  target_compile_definitions(${tool}-standalone PRIVATE MESHWRIGHT_TOOL_MAIN=${main})
  target_link_libraries(${tool}-standalone MeshwrightStandalone)
  set_target_properties(${tool}-standalone PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
endforeach()

add_meshwright_library(MeshwrightUpstream USES_MLIR Upstream.cpp)
get_archives(own MeshwrightCAPI)
file(GLOB upstream ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
list(FILTER upstream EXCLUDE REGEX "RegisterAll|RegisterEverything|Test|TableGen")

file(CONFIGURE OUTPUT Empty.cpp CONTENT "")
add_library(MeshwrightStandalone SHARED ${CMAKE_CURRENT_BINARY_DIR}/Empty.cpp ${mains})
target_link_libraries(MeshwrightStandalone PRIVATE
  -Wl,--whole-archive
  ${mains}
  $<TARGET_FILE:MeshwrightCAPI>
  $<TARGET_FILE:MLIRCAPIFunc>
  $<TARGET_FILE:MLIRCAPIIR>
  $<TARGET_FILE:MeshwrightUpstream>
  -Wl,--no-whole-archive
  ${own} ${upstream} -l:libz.a -l:libzstd.a)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
target_link_options(MeshwrightStandalone PRIVATE LINKER:--version-script=${exports})
set_target_properties(MeshwrightStandalone PROPERTIES
  OUTPUT_NAME MeshwrightC LINK_DEPENDS ${exports})
