# Built only on request: fuzz.sh configures a folder for them.
if(NOT SHADOWVERBS_FUZZ)
  return()
endif()

function(add_fuzzer name library)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE ${library})
  target_compile_options(${name} PRIVATE -O1 -fsanitize=fuzzer)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  # One folder below the build tree's root, like the command, so that shipped profiles are found.
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                           "$<1:${PROJECT_BINARY_DIR}/tests>")
endfunction()

add_fuzzer(trace_fuzzer shadowverbs_trace)
add_fuzzer(walk_fuzzer shadowverbs_shadow)
add_fuzzer(wire_fuzzer shadowverbs_sim)
