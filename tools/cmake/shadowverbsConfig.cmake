# For find_package(shadowverbs): the targets shadowverbs::shadowverbs and shadowverbs::control, and
# the function shadowverbs_add_test().
cmake_policy(PUSH)
cmake_policy(VERSION 3.16...3.25)

get_filename_component(_shadowverbs_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." REALPATH)
if(NOT TARGET shadowverbs::shadowverbs)
  add_executable(shadowverbs::shadowverbs IMPORTED)
  set_target_properties(shadowverbs::shadowverbs
                        PROPERTIES IMPORTED_LOCATION "${_shadowverbs_prefix}/bin/shadowverbs")
  add_library(shadowverbs::control INTERFACE IMPORTED)
  set_target_properties(
    shadowverbs::control PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_shadowverbs_prefix}/include"
                                    INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}")
endif()
unset(_shadowverbs_prefix)
include("${CMAKE_CURRENT_LIST_DIR}/AddTest.cmake")

cmake_policy(POP)
