# Debian's RapidCheck comes without a CMake package.
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

add_executable(shadow_test model.cpp property_test.cpp queues_test.cpp)
target_link_libraries(shadow_test PRIVATE test_main shadowverbs_shadow "${RAPIDCHECK_LIBRARY}")
add_test(NAME shadow COMMAND shadow_test)
