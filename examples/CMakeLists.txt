# Each source is built twice: NAME has the bug, and NAME-fixed does not.

# Source lines for the reports, and assertions that stay in.
add_compile_options(-g -O0 -UNDEBUG)

add_library(example_common STATIC common/verbs_kit.c common/cm_kit.c)
find_package(Threads REQUIRED)
target_link_libraries(example_common PUBLIC ibverbs rdmacm Threads::Threads)

add_custom_target(examples)
file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(${name} "${source}")
  add_executable(${name}-fixed "${source}")
  target_compile_definitions(${name}-fixed PRIVATE FIXED)
  foreach(program ${name} ${name}-fixed)
    target_link_libraries(${program} PRIVATE example_common)
    add_dependencies(examples ${program})
  endforeach()
endforeach()
