# 0.1.0/ is what that release gave its users. Nothing in it is ever edited.
add_executable(promises_test promises_test.cpp)
target_link_libraries(promises_test PRIVATE test_support)

add_executable(promises_control control.c)
target_include_directories(promises_control PRIVATE 0.1.0/include)
target_link_libraries(promises_control PRIVATE ibverbs ${CMAKE_DL_LIBS})
add_dependencies(promises_test promises_control examples)

add_test(NAME promises COMMAND promises_test)
