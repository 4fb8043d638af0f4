file(GLOB topics CONFIGURE_DEPENDS *_test.cpp)
add_executable(network_test ${topics})
target_link_libraries(network_test PRIVATE test_support verbs_fixture shadowverbs::control)
add_test(NAME network COMMAND network_test)
