# The state machines alone: no process, no fabric and no real clock.
add_executable(transport_test codec_test.cpp completer_test.cpp ends.cpp lossy_test.cpp
                              responder_test.cpp)
target_link_libraries(transport_test PRIVATE test_main shadowverbs_sim)
add_test(NAME transport COMMAND transport_test)
