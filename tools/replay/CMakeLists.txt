find_library(SHADOWVERBS_IBVERBS ibverbs REQUIRED)
shadowverbs_add_tool(LINK shadowverbs_control shadowverbs_report shadowverbs_run ${SHADOWVERBS_IBVERBS}
                     COMMANDS replay)
