add_library(shadowverbs_hardware INTERFACE)
shadowverbs_expose_headers(shadowverbs_hardware "${CMAKE_CURRENT_SOURCE_DIR}/hardware")

shadowverbs_glob(sources .)
add_library(shadowverbs_sim STATIC ${sources})
shadowverbs_expose_headers(shadowverbs_sim "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(shadowverbs_sim PUBLIC shadowverbs_hardware Boost::headers Threads::Threads
                                             ${CMAKE_DL_LIBS})
find_path(SHADOWVERBS_LIBDEFLATE_INCLUDE libdeflate.h REQUIRED)
find_library(SHADOWVERBS_LIBDEFLATE deflate REQUIRED)
target_include_directories(shadowverbs_sim SYSTEM PRIVATE "${SHADOWVERBS_LIBDEFLATE_INCLUDE}")
target_link_libraries(shadowverbs_sim PRIVATE "${SHADOWVERBS_LIBDEFLATE}")

# A folder may include only those before it.
set(layers hardware os config ib transport fabric log memory process device faults net engine
           wire service cm sysfs)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h)
add_custom_command(
  OUTPUT layers.checked
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${CMAKE_CURRENT_SOURCE_DIR}" "-DORDER=${layers}" -P
          "${PROJECT_SOURCE_DIR}/tools/cmake/CheckIncludes.cmake"
  COMMAND "${CMAKE_COMMAND}" -E touch layers.checked
  DEPENDS ${sources} ${headers}
  COMMENT "Checking the layers of sim/"
  VERBATIM)
target_sources(shadowverbs_sim PRIVATE layers.checked)

set_source_files_properties(fabric/fabric.cpp PROPERTIES
                            COMPILE_DEFINITIONS "SHADOWVERBS_VERSION=\"${PROJECT_VERSION}\"")
# The shared layout holds std::atomic and std::optional, which offsetof handles on GCC and Clang.
target_compile_options(shadowverbs_sim PUBLIC -Wno-invalid-offsetof)
