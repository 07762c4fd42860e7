# The page's files are compiled in, so that the tools need no data files. Those
# that the page of plans has too are in the Python package.
set(common ${PROJECT_SOURCE_DIR}/python/meshwright/_pages)
set(page_files "")
function(embed_page_files variable)
  set(text "")
  foreach(file ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
    file(READ ${file} contents)
    string(APPEND text "${contents}")
  endforeach()
  set(page_files
    "${page_files}static constexpr char ${variable}[] = R\"page(${text})page\";\n"
    PARENT_SCOPE)
endfunction()
embed_page_files(pageHtml Page/page.html)
embed_page_files(pageStyle ${common}/common.css Page/page.css)
embed_page_files(pageScript
  ${common}/common.js ${common}/time_chart.js ${common}/schedule.js
  Page/report.js Page/mesh.js Page/timeline.js Page/lists.js Page/main.js)
file(CONFIGURE OUTPUT PageFiles.inc CONTENT "@page_files@" @ONLY)

add_meshwright_library(MeshwrightReport USES_MLIR
  Json.cpp
  MemoryKinds.cpp
  Page.cpp
  Pipeline.cpp
  Report.cpp
  ReportPass.cpp
  Table.cpp
  Timeline.cpp
  LINK MeshwrightAnalysis MeshwrightSupport
)
target_include_directories(MeshwrightReport PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
