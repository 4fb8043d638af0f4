add_executable(programs_test ibverbs_utils_test.cpp perftest_test.cpp stock_program.cpp)
target_link_libraries(programs_test PRIVATE test_support)

# Both sides of these programs spin, so each test takes two cores.
add_test(NAME programs COMMAND programs_test --test-suite-exclude=slow)
add_test(NAME programs.slow COMMAND programs_test --test-suite=slow)
set_tests_properties(programs programs.slow PROPERTIES PROCESSORS 2 TIMEOUT 1200)
set_tests_properties(programs.slow PROPERTIES LABELS slow)
