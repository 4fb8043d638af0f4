add_library(shadowverbs_shadow INTERFACE)
shadowverbs_expose_headers(shadowverbs_shadow "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(shadowverbs_shadow INTERFACE shadowverbs_hardware Boost::headers)
