add_executable(explore_test command_test.cpp plan_test.cpp)
target_link_libraries(explore_test PRIVATE test_support shadowverbs_explore)
add_dependencies(explore_test examples)
add_test(NAME explore COMMAND explore_test)

# Shipped traces are found at ../share from the program that reads them.
set_target_properties(explore_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                              "$<1:${PROJECT_BINARY_DIR}/tests>")
