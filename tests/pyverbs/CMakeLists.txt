# The distribution's own interpreter is the one that sees its python3-pyverbs.
foreach(profile default roce)
  add_test(NAME pyverbs.${profile}
           COMMAND shadowverbs run --profile ${profile} -- /usr/bin/python3 -B
                   "${CMAKE_CURRENT_SOURCE_DIR}/run_suite.py" --at-least 130)
  set_tests_properties(pyverbs.${profile} PROPERTIES TIMEOUT 600)
endforeach()
