add_executable(report_test capture_test.cpp check_test.cpp findings_test.cpp page_test.cpp
                           status_test.cpp stored_test.cpp)
target_link_libraries(report_test PRIVATE test_support shadowverbs_report)
add_dependencies(report_test examples)

foreach(program misuse traffic)
  add_executable(report_${program} ${program}.c)
  target_compile_options(report_${program} PRIVATE -g)
  target_include_directories(report_${program} PRIVATE "${PROJECT_SOURCE_DIR}/examples")
  target_link_libraries(report_${program} PRIVATE example_common)
  add_dependencies(report_test report_${program})
endforeach()

add_test(NAME report COMMAND report_test --test-suite-exclude=page,pcap)
foreach(suite page pcap)
  add_test(NAME report.${suite} COMMAND report_test --test-suite=${suite})
  set_tests_properties(report.${suite} PROPERTIES LABELS slow TIMEOUT 900 SKIP_RETURN_CODE 77)
endforeach()
