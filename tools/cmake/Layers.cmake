# Settings and helpers that every layer shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# The C structs of verbs are filled by designator, the rest left zero.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(SHADOWVERBS_WERROR)
  add_compile_options(-Werror)
endif()

find_package(Threads REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)

# Lets TARGET and those who link it include the files of DIRECTORY as "<its name>/file.h". No
# target sees the source root, so including a layer that is not linked fails to build.
function(shadowverbs_expose_headers target directory)
  cmake_path(GET directory FILENAME name)
  set(root "${PROJECT_BINARY_DIR}/layers/${target}")
  file(MAKE_DIRECTORY "${root}")
  file(CREATE_LINK "${directory}" "${root}/${name}" SYMBOLIC)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL "INTERFACE_LIBRARY")
    target_include_directories(${target} INTERFACE "${root}")
  else()
    target_include_directories(${target} PUBLIC "${root}")
  endif()
endfunction()

# Sets VARIABLE to the C++ sources in and below the given folders.
function(shadowverbs_glob variable)
  list(TRANSFORM ARGN APPEND "/*.cpp")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()
