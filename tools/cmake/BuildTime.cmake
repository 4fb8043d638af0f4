# Most of a build's time goes into parsing the same headers and instantiating the same templates.
# So the sources of each folder are compiled as one, unless CMAKE_UNITY_BUILD is OFF, and their
# private names must differ. Tests are left apart. Large targets parse the standard library once.

function(shadowverbs_targets_below variable directory)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  get_property(folders DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(folder IN LISTS folders)
    shadowverbs_targets_below(more "${folder}")
    list(APPEND targets ${more})
  endforeach()
  set(${variable} ${targets} PARENT_SCOPE)
endfunction()

function(shadowverbs_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties("${source}" TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP "${group}")
  endforeach()
endfunction()

function(shadowverbs_precompile target)
  foreach(header algorithm array atomic chrono deque filesystem functional map memory mutex optional set
                 span sstream string vector)
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
endfunction()

shadowverbs_targets_below(targets "${PROJECT_SOURCE_DIR}")
foreach(target IN LISTS targets)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "[.]cpp$")
  list(LENGTH sources count)
  get_target_property(is_apart ${target} SOURCES_APART)
  get_target_property(home ${target} SOURCE_DIR)
  string(FIND "${home}/" "${PROJECT_SOURCE_DIR}/tests/" place_of_tests)
  # A compiler cache does better without. A target of few folders has too few units to gain.
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER AND (count GREATER_EQUAL 20 OR
                                          (place_of_tests EQUAL 0 AND count GREATER_EQUAL 6)))
    shadowverbs_precompile(${target})
  endif()
  if(NOT place_of_tests EQUAL 0 AND NOT is_apart AND
     (CMAKE_UNITY_BUILD OR NOT DEFINED CMAKE_UNITY_BUILD))
    list(FILTER sources INCLUDE REGEX "^/")
    shadowverbs_unite(${target} ${sources})
  endif()
endforeach()
