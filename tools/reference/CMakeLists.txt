# `./dev docs` runs it, and a test fails while docs/reference is not what it writes.
if(NOT SHADOWVERBS_BUILD_TESTS)
  return()
endif()
find_package(nlohmann_json 3.9 CONFIG REQUIRED)
add_executable(write_reference main.cpp schema_pages.cpp "${PROJECT_BINARY_DIR}/tools/all_commands.cpp")
target_link_libraries(write_reference PRIVATE "$<TARGET_PROPERTY:shadowverbs,LINK_LIBRARIES>"
                                              nlohmann_json::nlohmann_json)
target_compile_options(write_reference PRIVATE -O0)
# One folder below the build tree's root, like the command, so that shipped traces are found.
set_target_properties(write_reference PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                 "$<1:${PROJECT_BINARY_DIR}/tools>")
