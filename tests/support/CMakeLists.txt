# Link test_support, and include "support/file.h". It brings doctest's main with it.
add_library(test_support STATIC files.cpp pair.cpp process.cpp)
shadowverbs_expose_headers(test_support "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC test_main PRIVATE shadowverbs_run)
set_source_files_properties(
  files.cpp PROPERTIES COMPILE_DEFINITIONS
                       "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";BUILD_DIR=\"${PROJECT_BINARY_DIR}\"")
add_dependencies(test_support shadowverbs)
