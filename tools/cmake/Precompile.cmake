# Parsing the standard library is two fifths of the time of a build, so targets with many sources
# parse it once. A compiler cache does better without.

function(shadowverbs_precompile_below directory)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "[.]cpp$")
    list(LENGTH sources count)
    if(count GREATER_EQUAL 6)
      foreach(header algorithm array atomic chrono filesystem functional map memory mutex optional
                     span sstream string vector)
        target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
      endforeach()
    endif()
  endforeach()
  get_property(folders DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(folder IN LISTS folders)
    shadowverbs_precompile_below("${folder}")
  endforeach()
endfunction()

if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  shadowverbs_precompile_below("${PROJECT_SOURCE_DIR}")
endif()
