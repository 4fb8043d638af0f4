add_executable(examples_test bugs_test.cpp)
target_link_libraries(examples_test PRIVATE test_support)
add_dependencies(examples_test examples)

add_test(NAME examples COMMAND examples_test --test-suite-exclude=searches)
add_test(NAME examples.searches COMMAND examples_test --test-suite=searches)
set_tests_properties(examples.searches PROPERTIES LABELS slow TIMEOUT 1500)
