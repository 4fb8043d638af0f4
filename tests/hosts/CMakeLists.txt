add_compile_definitions(_GNU_SOURCE)

function(add_exchange name)
  add_executable(${name} exchange.c)
  target_link_libraries(${name} PRIVATE ibverbs)
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_options(${name} PRIVATE ${ARGN})
  add_dependencies(hosts_test ${name})
endfunction()

add_executable(hosts_test hosts_test.cpp)
target_link_libraries(hosts_test PRIVATE test_support)
add_test(NAME hosts COMMAND hosts_test)

add_exchange(exchange)
add_exchange(exchange_fortified -O1 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)

# A compiler may come without a sanitizer's runtime, and one sanitizer excludes another.
include(CheckCSourceCompiles)
foreach(sanitizer address thread)
  set(CMAKE_REQUIRED_FLAGS -fsanitize=${sanitizer})
  set(CMAKE_REQUIRED_QUIET ON)
  check_c_source_compiles("int main(void) { return 0; }" HAVE_${sanitizer}_SANITIZER)
  if(HAVE_${sanitizer}_SANITIZER)
    add_exchange(exchange_${sanitizer} -fsanitize=${sanitizer})
  endif()
endforeach()

add_library(exchange_module MODULE exchange.c)
target_link_libraries(exchange_module PRIVATE ibverbs)
add_executable(plugin_host plugin_host.c)
target_link_libraries(plugin_host PRIVATE ${CMAKE_DL_LIBS})
add_executable(confine confine.c)
add_dependencies(hosts_test exchange_module plugin_host confine)
