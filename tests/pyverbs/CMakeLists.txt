# The distribution's own interpreter is the one that sees its python3-pyverbs.
function(add_pyverbs_run name)
  add_test(NAME pyverbs.${name}
           COMMAND shadowverbs run ${ARGN} -- /usr/bin/python3 -B
                   "${CMAKE_CURRENT_SOURCE_DIR}/run_suite.py" --at-least 130)
  set_tests_properties(pyverbs.${name} PROPERTIES TIMEOUT 600)
endfunction()

add_pyverbs_run(default)
add_pyverbs_run(roce --profile roce)

# The suite leaves its objects to Python's collector, so what is suppressed here is true.
add_pyverbs_run(check --check --suppress region-deregistered-in-flight,ah-destroyed-in-flight
                --suppress qp-destroyed-busy)
set_tests_properties(pyverbs.check PROPERTIES LABELS slow)
