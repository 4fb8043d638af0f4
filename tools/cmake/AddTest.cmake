# shadowverbs_add_test(NAME name COMMAND program [argument...]
#                      [TRACE file-or-name] [PROFILE name] [SCHEDULE when] [SEED n] [CHECK]
#                      [TIMEOUT seconds] [SERVER program [argument...]] [STOP_SERVER]
#                      [OPTIONS flag...] [WORKING_DIRECTORY folder])
#
# Adds a test that runs COMMAND on a fabric of its own. A program may be an executable target.
function(shadowverbs_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 test "CHECK;STOP_SERVER"
                        "NAME;TRACE;PROFILE;SCHEDULE;SEED;TIMEOUT;WORKING_DIRECTORY"
                        "COMMAND;SERVER;OPTIONS")
  if(NOT DEFINED test_NAME OR NOT DEFINED test_COMMAND)
    message(FATAL_ERROR "shadowverbs_add_test needs NAME and COMMAND")
  elseif(DEFINED test_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "shadowverbs_add_test: unknown arguments: ${test_UNPARSED_ARGUMENTS}")
  elseif(DEFINED test_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "shadowverbs_add_test: no value for ${test_KEYWORDS_MISSING_VALUES}")
  endif()

  set(flags "")
  foreach(key TRACE PROFILE SCHEDULE SEED TIMEOUT)
    if(DEFINED test_${key})
      set(value "${test_${key}}")
      set(file "${CMAKE_CURRENT_SOURCE_DIR}/${value}")
      if(key MATCHES "TRACE|PROFILE" AND EXISTS "${file}" AND NOT IS_DIRECTORY "${file}")
        set(value "${file}")
      endif()
      string(REPLACE ";" "$<SEMICOLON>" value "${value}")
      string(TOLOWER "--${key}" flag)
      list(APPEND flags "${flag}" "${value}")
    endif()
  endforeach()
  if(test_CHECK)
    list(APPEND flags --check)
  endif()
  if(test_STOP_SERVER)
    list(APPEND flags --stop-server)
  endif()
  if(DEFINED test_SERVER)
    _shadowverbs_words(words test_SERVER)
    list(TRANSFORM words REPLACE "'" "'\\\\''")
    list(JOIN words "' '" server)
    list(APPEND flags --server "'${server}'")
  endif()
  if(NOT DEFINED test_WORKING_DIRECTORY)
    set(test_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()

  _shadowverbs_words(command test_COMMAND)
  add_test(NAME "${test_NAME}"
           COMMAND "$<TARGET_FILE:shadowverbs::shadowverbs>" run ${flags} ${test_OPTIONS} --
                   ${command}
           WORKING_DIRECTORY "${test_WORKING_DIRECTORY}")
endfunction()

# Sets RESULT to the command in the variable LIST, with a target's file in place of its name.
function(_shadowverbs_words result list)
  set(words "")
  foreach(word IN LISTS ${list})
    if(words STREQUAL "" AND TARGET "${word}")
      set(word "$<TARGET_FILE:${word}>")
    endif()
    string(REPLACE ";" "$<SEMICOLON>" word "${word}")
    list(APPEND words "${word}")
  endforeach()
  set(${result} "${words}" PARENT_SCOPE)
endfunction()
