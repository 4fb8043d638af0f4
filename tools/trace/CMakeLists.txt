shadowverbs_add_tool(COMMANDS traces validate)

find_package(nlohmann_json 3.9 CONFIG REQUIRED)
target_link_libraries(shadowverbs_trace PRIVATE nlohmann_json::nlohmann_json)
