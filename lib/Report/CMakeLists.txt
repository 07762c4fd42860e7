# The page's files are compiled in, so that the tools need no data files.
set(page_files "")
function(embed_page_files variable)
  set(text "")
  foreach(file ${ARGN})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Page/${file})
    file(READ Page/${file} contents)
    string(APPEND text "${contents}")
  endforeach()
  set(page_files
    "${page_files}static constexpr char ${variable}[] = R\"page(${text})page\";\n"
    PARENT_SCOPE)
endfunction()
embed_page_files(pageHtml page.html)
embed_page_files(pageStyle page.css)
embed_page_files(pageScript common.js mesh.js timeline.js pipeline.js lists.js main.js)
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
