add_library(shadowverbs_cli STATIC installation.cpp outputs.cpp quote.cpp)
shadowverbs_expose_headers(shadowverbs_cli "${PROJECT_SOURCE_DIR}/tools")
target_compile_definitions(shadowverbs_cli PUBLIC SHADOWVERBS_VERSION="${PROJECT_VERSION}")
