shadowverbs_glob(fixture_sources fixture)
add_library(cm_fixture STATIC ${fixture_sources})
target_link_libraries(cm_fixture PUBLIC test_support rdmacm ibverbs Threads::Threads)

# These hold on any device. Elsewhere, set CM_TEST_ADDRESS to an IPv4 address of it.
shadowverbs_glob(portable_sources portable)
add_executable(cm_conformance ${portable_sources})

# These start a fabric of their own for each trace.
shadowverbs_glob(simulated_sources simulated)
add_executable(cm_test ${simulated_sources})

# These hold on iWARP, with CM_TEST_ADDRESS as above.
add_executable(cm_iwarp iwarp/iwarp_test.cpp)

# The protocol alone: no process and no real clock.
add_executable(cm_protocol protocol/protocol_test.cpp)
target_link_libraries(cm_protocol PRIVATE test_support shadowverbs_sim)
add_test(NAME cm.protocol COMMAND cm_protocol)

foreach(target cm_conformance cm_iwarp cm_test)
  target_link_libraries(${target} PRIVATE cm_fixture)
  target_include_directories(${target} PRIVATE .)
endforeach()

function(add_cm_conformance_run name)
  add_test(NAME cm.conformance.${name}
           COMMAND shadowverbs run --trace "{\"version\": 1, \"time_scale\": 0.25}" ${ARGN} --
                   $<TARGET_FILE:cm_conformance>)
endfunction()

add_cm_conformance_run(default)
add_cm_conformance_run(roce --profile roce)
add_cm_conformance_run(strict --profile strict)
add_cm_conformance_run(random --schedule random)
add_cm_conformance_run(gaps --profile roce-gaps)

function(add_iwarp_run name other_suite)
  add_test(NAME cm.iwarp.${name} COMMAND shadowverbs run --timeout 300 ${ARGN} --
                                         $<TARGET_FILE:cm_iwarp> --test-suite-exclude=${other_suite})
endfunction()

add_iwarp_run(default siw --profile iwarp)
add_iwarp_run(chaos siw --profile iwarp --schedule chaos)
add_iwarp_run(cxgb4 siw --profile cxgb4)
add_iwarp_run(siw adapter --profile siw)

add_test(NAME cm.simulated COMMAND cm_test --test-suite-exclude=slow)
add_test(NAME cm.endurance COMMAND cm_test --test-suite=slow)
set_tests_properties(cm.endurance PROPERTIES LABELS slow)

if(SHADOWVERBS_FUZZ)
  add_subdirectory(fuzz)
endif()
