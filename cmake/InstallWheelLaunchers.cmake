# A wheel keeps bin/ and lib/ inside the Python package. This puts a launcher of
# the same name on the PATH for each tool that has been installed there.
install(CODE "
  file(GLOB tools \"\${CMAKE_INSTALL_PREFIX}/bin/*\")
  foreach(tool \${tools})
    get_filename_component(name \"\${tool}\" NAME)
    configure_file(\"${CMAKE_CURRENT_LIST_DIR}/launcher.py.in\"
      \"${SKBUILD_SCRIPTS_DIR}/\${name}\" @ONLY
      FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE
        GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  endforeach()"
  COMPONENT Tools)
