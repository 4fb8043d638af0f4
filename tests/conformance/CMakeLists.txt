# verbs_fixture needs only libibverbs. Link it, and include "fixture/pair.h".
shadowverbs_glob(fixture_sources fixture)
add_library(verbs_fixture STATIC ${fixture_sources})
shadowverbs_expose_headers(verbs_fixture "${CMAKE_CURRENT_SOURCE_DIR}/fixture")
target_link_libraries(verbs_fixture PUBLIC ibverbs Threads::Threads)

file(GLOB topics CONFIGURE_DEPENDS *_test.cpp)
add_executable(conformance supervisor.cpp ${topics})
target_link_libraries(conformance PRIVATE verbs_fixture test_main)

# Our device has every capability that the tests ask for, so a skip is a failure.
function(add_conformance_run name)
  cmake_parse_arguments(PARSE_ARGV 1 run "" "LABEL" "OPTIONS;SELECT")
  add_test(NAME conformance.${name}
           COMMAND shadowverbs run ${run_OPTIONS} -- $<TARGET_FILE:conformance> ${run_SELECT})
  set_tests_properties(conformance.${name} PROPERTIES FAIL_REGULAR_EXPRESSION "SKIPPED"
                                                      LABELS "${run_LABEL}" TIMEOUT 900)
endfunction()

add_conformance_run(default SELECT --test-suite-exclude=slow,fork)
add_conformance_run(roce OPTIONS --profile roce SELECT --test-suite-exclude=slow,fork)
add_conformance_run(fork SELECT --test-suite=fork)
set_tests_properties(conformance.fork PROPERTIES SKIP_RETURN_CODE 77)
add_conformance_run(limits SELECT --test-suite=slow LABEL slow)
add_conformance_run(lazy OPTIONS --schedule lazy SELECT --test-suite-exclude=slow LABEL slow)
add_conformance_run(random OPTIONS --schedule random SELECT --test-suite-exclude=slow LABEL slow)
add_conformance_run(strict OPTIONS --profile strict SELECT --test-suite-exclude=slow LABEL slow)
