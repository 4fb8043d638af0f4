find_package(nlohmann_json 3.9 CONFIG REQUIRED)

file(GLOB topics CONFIGURE_DEPENDS *_test.cpp)
add_executable(cluster_test ${topics})
target_link_libraries(cluster_test PRIVATE test_support nlohmann_json::nlohmann_json)

foreach(suite hosts addressing topology outages namespaces containers)
  add_test(NAME cluster.${suite} COMMAND cluster_test --test-suite=${suite})
  set_tests_properties(cluster.${suite} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

foreach(program all_to_all dma_buffer)
  add_executable(${program} ${program}.c)
  target_compile_definitions(${program} PRIVATE _GNU_SOURCE)
  target_include_directories(${program} PRIVATE "${PROJECT_SOURCE_DIR}/examples")
  target_link_libraries(${program} PRIVATE example_common)
  add_dependencies(cluster_test ${program})
endforeach()
