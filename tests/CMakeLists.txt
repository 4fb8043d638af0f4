find_package(doctest CONFIG REQUIRED)

# Tests are many and short-lived: quick to build matters more than quick to run.
add_compile_options(-O0)

add_library(test_main STATIC main.cpp)
target_link_libraries(test_main PUBLIC doctest::doctest)
target_include_directories(test_main PUBLIC .)
target_compile_definitions(test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
