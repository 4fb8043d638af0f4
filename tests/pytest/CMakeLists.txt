add_test(NAME pytest COMMAND /usr/bin/python3 -B -m pytest -q -p no:cacheprovider -p pytester
                             "${CMAKE_CURRENT_SOURCE_DIR}/test_plugin.py")
set_tests_properties(pytest PROPERTIES ENVIRONMENT
                                       "PYTHONPATH=${PROJECT_BINARY_DIR}/lib/python3/dist-packages")
