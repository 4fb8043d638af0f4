find_package(rapidcheck CONFIG REQUIRED)

add_test(NAME faults.shipped COMMAND shadowverbs replay --shipped)
add_test(NAME faults.scenarios COMMAND shadowverbs replay "${CMAKE_CURRENT_SOURCE_DIR}/scenarios"
                                       "${CMAKE_CURRENT_SOURCE_DIR}/soft-roce")

# These start the command.
add_executable(faults_test inject_test.cpp manual_test.cpp programs_test.cpp replay_test.cpp
                           statuses_test.cpp)
target_link_libraries(faults_test PRIVATE test_support shadowverbs_trace)
target_compile_definitions(faults_test PRIVATE C_COMPILER="${CMAKE_C_COMPILER}"
                                               C_FLAGS="${CMAKE_C_FLAGS}")
foreach(suite inject manual programs replay statuses)
  add_test(NAME faults.${suite} COMMAND faults_test --source-file=*/${suite}_test.cpp
                                        --test-suite-exclude=slow)
endforeach()
add_test(NAME faults.slow COMMAND faults_test --test-suite=slow)
set_tests_properties(faults.slow PROPERTIES LABELS slow TIMEOUT 900)

# These run inside `shadowverbs run`, and arm their faults through the C header.
add_executable(armed_test calls_test.cpp control_test.cpp counters_test.cpp delivery_test.cpp
                          rule_state_test.cpp)
target_link_libraries(armed_test PRIVATE test_main verbs_fixture rapidcheck shadowverbs::control)
add_test(NAME faults.armed COMMAND shadowverbs run --timeout 600 -- $<TARGET_FILE:armed_test>)
set_tests_properties(faults.armed PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=300")
add_test(NAME faults.delivery.random
         COMMAND shadowverbs run --timeout 600 --schedule random --seed 2 --
                 $<TARGET_FILE:armed_test> --source-file=*/delivery_test.cpp)
set_tests_properties(faults.delivery.random PROPERTIES LABELS slow ENVIRONMENT
                                                       "RC_PARAMS=seed=2 max_success=2000")
