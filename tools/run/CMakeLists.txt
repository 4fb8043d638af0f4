find_path(SHADOWVERBS_LIBNL_INCLUDE netlink/route/link.h PATH_SUFFIXES libnl3 REQUIRED)
find_library(SHADOWVERBS_LIBNL nl-3 REQUIRED)
find_library(SHADOWVERBS_LIBNL_ROUTE nl-route-3 REQUIRED)
shadowverbs_add_tool(LINK shadowverbs_trace shadowverbs_report "${SHADOWVERBS_LIBNL_ROUTE}"
                          "${SHADOWVERBS_LIBNL}" COMMANDS run env on)
target_include_directories(shadowverbs_run SYSTEM PRIVATE "${SHADOWVERBS_LIBNL_INCLUDE}")
add_dependencies(shadowverbs shadowverbs_preload shadowverbs_provider)
