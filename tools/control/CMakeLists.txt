shadowverbs_add_tool(LINK shadowverbs_trace shadowverbs_run COMMANDS inject)

# What <shadowverbs/control.h> loads. Like the provider, it brings its own libstdc++.
get_target_property(sources shadowverbs_control SOURCES)
list(FILTER sources EXCLUDE REGEX "/library/[^/]*$")
set_target_properties(shadowverbs_control PROPERTIES SOURCES "${sources}")

add_library(shadowverbs_control_header INTERFACE)
add_library(shadowverbs::control ALIAS shadowverbs_control_header)
target_include_directories(shadowverbs_control_header INTERFACE include)
target_link_libraries(shadowverbs_control_header INTERFACE ${CMAKE_DL_LIBS})

add_library(shadowverbs_control_library MODULE library/calls.cpp)
set_target_properties(
  shadowverbs_control_library
  PROPERTIES OUTPUT_NAME shadowverbs-control
             LIBRARY_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/lib/shadowverbs>")
target_link_libraries(shadowverbs_control_library PRIVATE shadowverbs_control shadowverbs::control)
target_link_options(
  shadowverbs_control_library PRIVATE -static-libstdc++ LINKER:--gc-sections,-z,nodelete
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/library/exports.map")
add_dependencies(shadowverbs shadowverbs_control_library)

if(SHADOWVERBS_INSTALL)
  install(TARGETS shadowverbs_control_library LIBRARY DESTINATION lib/shadowverbs
          COMPONENT shadowverbs)
  install(DIRECTORY include/ DESTINATION include COMPONENT shadowverbs)
endif()
