add_library(shadowverbs_hardware INTERFACE)
shadowverbs_expose_headers(shadowverbs_hardware "${CMAKE_CURRENT_SOURCE_DIR}/hardware")

shadowverbs_glob(sources .)
add_library(shadowverbs_sim STATIC ${sources})
shadowverbs_expose_headers(shadowverbs_sim "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(shadowverbs_sim PUBLIC shadowverbs_hardware Boost::headers Threads::Threads
                                             ${CMAKE_DL_LIBS})
set_source_files_properties(fabric/fabric.cpp PROPERTIES
                            COMPILE_DEFINITIONS "SHADOWVERBS_VERSION=\"${PROJECT_VERSION}\"")
# The shared layout holds std::atomic and std::optional, which offsetof handles on GCC and Clang.
target_compile_options(shadowverbs_sim PUBLIC -Wno-invalid-offsetof)
