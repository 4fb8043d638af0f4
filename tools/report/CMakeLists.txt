find_path(SHADOWVERBS_LIBDW_INCLUDE elfutils/libdwfl.h REQUIRED)
find_library(SHADOWVERBS_LIBDW dw REQUIRED)
shadowverbs_add_tool(LINK shadowverbs_trace "${SHADOWVERBS_LIBDW}" COMMANDS report)
target_include_directories(shadowverbs_report SYSTEM PRIVATE "${SHADOWVERBS_LIBDW_INCLUDE}")

# The page is built into the command.
set(script_files page/elements.js page/ladder.js page/depths.js page/cluster.js page/sections.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/head.html page/style.css
                                       ${script_files})
file(READ page/head.html head)
file(READ page/style.css style)
set(script "\"use strict\";\n")
foreach(file IN LISTS script_files)
  file(READ ${file} part)
  string(APPEND script "${part}")
endforeach()
configure_file(page/page.h.in page.h @ONLY)
target_include_directories(shadowverbs_report PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
