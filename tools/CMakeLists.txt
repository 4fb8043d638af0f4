# shadowverbs_add_tool([LINK library...] [COMMANDS name...])
#
# Called in tools/FOLDER/CMakeLists.txt, it makes the library shadowverbs_FOLDER from the folder's
# sources, whose headers are included as "tools/FOLDER/file.h". For each name in COMMANDS the folder
# defines `sv::tools::Command NAME_command()`, which becomes a subcommand of `shadowverbs`.
function(shadowverbs_add_tool)
  cmake_parse_arguments(PARSE_ARGV 0 tool "" "" "LINK;COMMANDS")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  shadowverbs_glob(sources .)
  add_library(shadowverbs_${folder} STATIC ${sources})
  target_link_libraries(shadowverbs_${folder} PUBLIC shadowverbs_cli shadowverbs_sim ${tool_LINK})
  target_link_libraries(shadowverbs PRIVATE shadowverbs_${folder})
  set_property(TARGET shadowverbs APPEND PROPERTY SUBCOMMANDS ${tool_COMMANDS})
endfunction()

find_package(CLI11 CONFIG REQUIRED)

# Nothing here is on a data path, and optimising it would take most of the build's time.
add_compile_options($<$<CONFIG:Release>:-O1> $<$<CONFIG:Sanitize>:-O0>)

add_executable(shadowverbs cli/main.cpp)
target_link_libraries(shadowverbs PRIVATE shadowverbs_cli CLI11::CLI11)
set_target_properties(shadowverbs PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                             "$<1:${PROJECT_BINARY_DIR}/bin>")
set_source_files_properties(
  cli/main.cpp PROPERTIES COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS
                          SHADOWVERBS_DESCRIPTION="${PROJECT_DESCRIPTION}")

file(GLOB tools CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(tool IN LISTS tools)
  cmake_path(GET tool PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()

get_property(names TARGET shadowverbs PROPERTY SUBCOMMANDS)
list(SORT names)
set(declarations "")
set(calls "")
foreach(name IN LISTS names)
  string(APPEND declarations "Command ${name}_command();\n")
  string(APPEND calls "${name}_command(), ")
endforeach()
configure_file(cli/all_commands.cpp.in all_commands.cpp @ONLY)
target_sources(shadowverbs PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/all_commands.cpp")

# The build tree is laid out as an installation is.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/shadowverbs")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/traces" "${PROJECT_BINARY_DIR}/share/shadowverbs/traces"
     SYMBOLIC)
