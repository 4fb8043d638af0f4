set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/lib/shadowverbs>")

add_library(shadowverbs_provider_headers INTERFACE)
shadowverbs_expose_headers(shadowverbs_provider_headers "${CMAKE_CURRENT_SOURCE_DIR}")

# The preload library enters every child process, so it needs nothing but libc. It has no cleanups
# either, which lets a cancelled thread unwind through it.
shadowverbs_glob(preload_sources preload)
add_library(shadowverbs_preload MODULE ${preload_sources})
set_target_properties(shadowverbs_preload PROPERTIES OUTPUT_NAME shadowverbs-preload
                      LINKER_LANGUAGE C DISABLE_PRECOMPILE_HEADERS ON UNITY_BUILD OFF SOURCES_APART ON)
target_link_libraries(shadowverbs_preload PRIVATE shadowverbs_provider_headers)
target_include_directories(shadowverbs_preload
                           PRIVATE $<TARGET_PROPERTY:shadowverbs_sim,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(shadowverbs_preload PRIVATE -fno-exceptions -fno-rtti -fno-sanitize=all
                                                   -fasynchronous-unwind-tables -U_GLIBCXX_ASSERTIONS)
target_link_options(shadowverbs_preload PRIVATE -fno-sanitize=all
                    LINKER:--as-needed,-z,now,-z,defs,-Bsymbolic)
# Its dlopen() must end in a tail call, whatever the build type.
set_source_files_properties(preload/deep_binding.cpp PROPERTIES COMPILE_OPTIONS -O2)

# The provider brings its own libstdc++, as the program's may be older. libgcc_s stays shared: glibc
# cancels threads with it, and a second unwinder cannot take part in that.
shadowverbs_glob(sources .)
list(FILTER sources EXCLUDE REGEX "/preload/[^/]*$")
add_library(shadowverbs_provider MODULE ${sources})
set_target_properties(shadowverbs_provider PROPERTIES OUTPUT_NAME shadowverbs
                      LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# librdmacm's header and the kernel's declare the same names.
set_source_files_properties(cm/acknowledgements.cpp cm/teardown_order.cpp PROPERTIES
                            SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(shadowverbs_provider PRIVATE shadowverbs_provider_headers shadowverbs_shadow
                                                   shadowverbs_sim)
target_link_options(
  shadowverbs_provider PRIVATE -static-libstdc++ LINKER:--gc-sections,-z,nodelete,-z,now
  LINKER:--wrap=read,--wrap=__read_chk,--wrap=write
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_options(shadowverbs_provider PRIVATE LINKER:-z,defs)
endif()

# libibverbs asks for a provider by the number of its private ABI. The numbers that are not
# supported, past and to come, have links too, so that their users are told why there is no device.
set(numbers 22 25 33 34 57 59)
foreach(number RANGE 64 79)
  list(APPEND numbers ${number})
endforeach()
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib/shadowverbs")
set(links "")
foreach(number IN LISTS numbers)
  set(link "${PROJECT_BINARY_DIR}/lib/shadowverbs/libshadowverbs-rdmav${number}.so")
  file(CREATE_LINK libshadowverbs.so "${link}" SYMBOLIC)
  list(APPEND links "${link}")
endforeach()

# In a program built with ThreadSanitizer, it sees our calls of malloc and memcpy, but not the atomics
# that order them. When we are built with it too, it sees all, and only
# Boost.Lockfree is suppressed, whose free list reads recycled nodes by design.
set(suppressions "${PROJECT_BINARY_DIR}/lib/shadowverbs/shadowverbs-tsan.supp")
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[^ ]*thread")
  file(WRITE "${suppressions}" "race:boost::lockfree::\n")
else()
  file(COPY_FILE "${CMAKE_CURRENT_SOURCE_DIR}/shadowverbs-tsan.supp" "${suppressions}")
endif()

if(SHADOWVERBS_INSTALL)
  install(TARGETS shadowverbs_preload shadowverbs_provider LIBRARY DESTINATION lib/shadowverbs)
  install(FILES ${links} "${suppressions}" DESTINATION lib/shadowverbs)
endif()
