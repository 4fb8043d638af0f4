# Configure with Clang, -DSHADOWVERBS_FUZZ=ON and
# -DCMAKE_CXX_FLAGS=-fsanitize=fuzzer-no-link,address,undefined.
set(decoder commands.cpp executor.cpp path_record.cpp responses.cpp socket_address.cpp)
list(TRANSFORM decoder PREPEND "${PROJECT_SOURCE_DIR}/provider/cm/")
add_executable(cm_fuzzer cm_fuzzer.cpp ${decoder})
target_link_libraries(cm_fuzzer PRIVATE shadowverbs_provider_headers shadowverbs_sim)
target_compile_options(cm_fuzzer PRIVATE -O1 -fsanitize=fuzzer)
target_link_options(cm_fuzzer PRIVATE -fsanitize=fuzzer)
