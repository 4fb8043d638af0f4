# These run inside `shadowverbs run`, and call libc as programs do.
add_executable(preload_test descriptors_test.cpp paths_test.cpp)
target_link_libraries(preload_test PRIVATE test_support ibverbs Threads::Threads ${CMAKE_DL_LIBS})
add_test(NAME loading.preload COMMAND shadowverbs run --timeout 300 -- $<TARGET_FILE:preload_test>)

add_executable(refusals_test refusals_test.cpp)
target_link_libraries(refusals_test PRIVATE test_support ibverbs Threads::Threads)
add_test(NAME loading.refusals COMMAND shadowverbs run --profile roce --
                                       $<TARGET_FILE:refusals_test> --test-suite-exclude=gaps)
add_test(NAME loading.gaps COMMAND shadowverbs run --profile roce-gaps --
                                   $<TARGET_FILE:refusals_test> --test-suite=gaps)

# These start the command.
add_executable(command_test command_test.cpp fabrics_test.cpp pair_test.cpp releases_test.cpp
                            run_test.cpp sysfs_test.cpp)
target_link_libraries(command_test PRIVATE test_support shadowverbs_provider_headers shadowverbs_cli
                                           ${CMAKE_DL_LIBS})
foreach(suite command fabrics pair releases run sysfs)
  add_test(NAME loading.${suite} COMMAND command_test --source-file=*/${suite}_test.cpp)
  set_tests_properties(loading.${suite} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

# A program with no loader at all.
add_executable(static_program static_program.c)
target_compile_options(static_program PRIVATE -fno-sanitize=all)
target_link_options(static_program PRIVATE -static -fno-sanitize=all)
add_dependencies(command_test static_program)

# And one that takes its libibverbs from its own folder.
add_executable(bundling_program static_program.c)
target_link_libraries(bundling_program PRIVATE -Wl,--no-as-needed ibverbs)
set_target_properties(bundling_program PROPERTIES BUILD_RPATH "$ORIGIN")
add_dependencies(command_test bundling_program)
