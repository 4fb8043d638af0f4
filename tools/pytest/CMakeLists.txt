# With the prefix /usr, this is a folder in which Debian's Python looks. pytest loads the plugin by
# its entry point.
set(packages lib/python3/dist-packages)
set(record "${PROJECT_BINARY_DIR}/${packages}/pytest_shadowverbs.dist-info")
configure_file(pytest_shadowverbs.py "${PROJECT_BINARY_DIR}/${packages}/pytest_shadowverbs.py"
               COPYONLY)
file(WRITE "${record}/METADATA"
     "Metadata-Version: 2.1\nName: pytest-shadowverbs\nVersion: ${PROJECT_VERSION}\n")
file(WRITE "${record}/entry_points.txt" "[pytest11]\nshadowverbs = pytest_shadowverbs\n")
if(SHADOWVERBS_INSTALL)
  install(FILES pytest_shadowverbs.py DESTINATION ${packages})
  install(DIRECTORY "${record}" DESTINATION ${packages})
endif()
