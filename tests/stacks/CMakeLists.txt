file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(stacks_test ${sources})
target_link_libraries(stacks_test PRIVATE test_support)

# A suite for each stack. Status 77 means that it could not make its network namespace.
function(add_stack_test suite)
  add_test(NAME stacks.${suite} COMMAND stacks_test --test-suite=${suite})
  set_tests_properties(stacks.${suite} PROPERTIES LABELS "${ARGN}" TIMEOUT 900
                                                  SKIP_RETURN_CODE 77)
endfunction()

add_stack_test(librdmacm)
add_stack_test(iwarp slow)
add_stack_test(multicast slow)
add_stack_test(benchmarks slow)
add_stack_test(ucx slow)
add_stack_test(libfabric slow)
add_stack_test(qemu slow)

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  add_executable(mpi_collectives mpi/collectives.c)
  target_link_libraries(mpi_collectives PRIVATE MPI::MPI_C)
  add_dependencies(stacks_test mpi_collectives)
  add_stack_test(mpi slow)
endif()
