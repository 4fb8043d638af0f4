add_library(shadowverbs_hardware INTERFACE)
shadowverbs_expose_headers(shadowverbs_hardware "${CMAKE_CURRENT_SOURCE_DIR}/hardware")

shadowverbs_glob(sources .)
add_library(shadowverbs_sim STATIC ${sources})
shadowverbs_expose_headers(shadowverbs_sim "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(shadowverbs_sim PUBLIC shadowverbs_hardware Boost::headers Threads::Threads
                                             ${CMAKE_DL_LIBS})
