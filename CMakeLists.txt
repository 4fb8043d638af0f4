cmake_minimum_required(VERSION 3.22)
project(shadowverbs VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "An RDMA device in user space that fails on demand")

option(SHADOWVERBS_BUILD_TESTS "Build the tests, examples and benchmarks" OFF)
option(SHADOWVERBS_BUILD_EXAMPLES "Build the examples" OFF)
option(SHADOWVERBS_INSTALL "Make the rules to install and package" ${PROJECT_IS_TOP_LEVEL})
option(SHADOWVERBS_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(tools/cmake/Layers.cmake)

add_subdirectory(shadow)
add_subdirectory(sim)
add_subdirectory(provider)
add_subdirectory(tools)

# What find_package(shadowverbs) gives, for projects that use FetchContent or add_subdirectory.
add_executable(shadowverbs::shadowverbs ALIAS shadowverbs)
include(tools/cmake/AddTest.cmake)

if(SHADOWVERBS_INSTALL)
  include(tools/cmake/Install.cmake)
endif()
if(SHADOWVERBS_BUILD_TESTS)
  enable_testing()
endif()
if(SHADOWVERBS_BUILD_TESTS OR SHADOWVERBS_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(SHADOWVERBS_BUILD_TESTS)
  add_subdirectory(tests)
endif()

include(tools/cmake/BuildTime.cmake)
