set_property(DIRECTORY PROPERTY LABELS soak)

add_executable(squatter squatter.c)

# Plain libibverbs programs, to be run on a fabric.
shadowverbs_glob(storm_sources storm)
shadowverbs_glob(steps_sources steps)
add_executable(stress ${storm_sources} ${steps_sources} mappings_test.cpp memory.cpp messages.cpp
                      messages_test.cpp order_test.cpp scale_test.cpp scribble_test.cpp shortage_test.cpp
                      steps_test.cpp storm_test.cpp successor_test.cpp)
target_include_directories(stress PRIVATE .)
target_link_libraries(stress PRIVATE verbs_fixture test_main)
target_compile_definitions(stress PRIVATE SQUATTER="$<TARGET_FILE:squatter>")
add_dependencies(stress squatter shadowverbs)

add_executable(fabric_test fabric_test.cpp)
target_link_libraries(fabric_test PRIVATE test_support)
target_compile_definitions(fabric_test PRIVATE STRESS="$<TARGET_FILE:stress>")
add_dependencies(fabric_test stress)

function(add_stress_run name suite)
  shadowverbs_add_test(NAME stress.${name} COMMAND stress --test-suite=${suite} ${ARGN})
endfunction()

foreach(suite storm mappings messages messages.signals successors shortage scale steps)
  add_stress_run(${suite} ${suite})
endforeach()
add_stress_run(storm.faults storm TRACE faults.json SCHEDULE random)
add_stress_run(storm.overtaking storm TRACE overtaking.json)
add_stress_run(storm.by_file storm)
add_stress_run(successors.by_file successors)
add_test(NAME stress.fabrics COMMAND fabric_test --test-suite-exclude=stock)
add_test(NAME stress.stock COMMAND fabric_test --test-suite=stock)

set_tests_properties(stress.storm.faults stress.storm.overtaking PROPERTIES ENVIRONMENT STRESS_LOSSY=1)
set_tests_properties(stress.storm.by_file stress.successors.by_file
                     PROPERTIES ENVIRONMENT SHADOWVERBS_PEER_MEMORY=file)
# Sanitized runs leave out the slow tests. A sanitizer needs descriptors and memory of its own, which
# would upset those of shortage and scale, and makes each verb of steps many times as long.
set_tests_properties(stress.fabrics stress.scale stress.shortage stress.steps stress.stock
                     stress.storm.by_file stress.storm.overtaking PROPERTIES LABELS slow)
set_tests_properties(stress.fabrics stress.messages.signals stress.steps stress.stock
                     PROPERTIES SKIP_RETURN_CODE 77)
