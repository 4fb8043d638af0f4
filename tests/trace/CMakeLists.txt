add_executable(trace_test commands_test.cpp mistakes_test.cpp reading_test.cpp schema_test.cpp
                          writing_test.cpp)
target_link_libraries(trace_test PRIVATE test_support shadowverbs_trace)
# One folder below the build tree's root, like the command, so that it finds the shipped traces.
set_target_properties(trace_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/tests>")
add_test(NAME trace COMMAND trace_test)
