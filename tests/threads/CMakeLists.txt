add_executable(threads_test threads_test.cpp)
target_link_libraries(threads_test PRIVATE verbs_fixture test_main)
add_test(NAME threads COMMAND shadowverbs run --timeout 300 -- $<TARGET_FILE:threads_test>)
