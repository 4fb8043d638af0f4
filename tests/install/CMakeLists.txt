if(NOT SHADOWVERBS_INSTALL)
  return()
endif()

add_executable(install_test install_test.cpp)
target_link_libraries(install_test PRIVATE test_support)
add_dependencies(install_test shadowverbs_extras)
add_test(NAME install COMMAND install_test --test-suite-exclude=slow)
add_test(NAME install.packages COMMAND install_test --test-suite=slow)
set_tests_properties(install.packages PROPERTIES LABELS slow TIMEOUT 2400 PROCESSORS 2
                                                SKIP_RETURN_CODE 77)
