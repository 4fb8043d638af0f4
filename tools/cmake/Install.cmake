# The installed tree, and the packages made of it. Its layout is fixed, as the command finds its
# libraries relative to itself.
include(CMakePackageConfigHelpers)

# Makes share/FILE from the output of `shadowverbs ARGUMENT...`, and installs it.
function(shadowverbs_generate file)
  set(output "${PROJECT_BINARY_DIR}/share/${file}")
  cmake_path(GET file PARENT_PATH folder)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/share/${folder}")
  add_custom_command(OUTPUT "${output}" COMMAND shadowverbs ${ARGN} > "${output}"
                     DEPENDS shadowverbs VERBATIM)
  target_sources(shadowverbs_extras PRIVATE "${output}")
  install(FILES "${output}" DESTINATION "share/${folder}")
endfunction()

add_custom_target(shadowverbs_extras ALL)
if(NOT CMAKE_CROSSCOMPILING)
  shadowverbs_generate(man/man1/shadowverbs.1 manual)
  shadowverbs_generate(bash-completion/completions/shadowverbs completion bash)
  shadowverbs_generate(zsh/site-functions/_shadowverbs completion zsh)
endif()

install(TARGETS shadowverbs RUNTIME DESTINATION bin)
install(DIRECTORY traces DESTINATION share/shadowverbs)
install(DIRECTORY docs examples DESTINATION share/doc/shadowverbs OPTIONAL)
install(FILES README.md CONTRIBUTING.md DESTINATION share/doc/shadowverbs OPTIONAL)
install(FILES LICENSE DESTINATION share/doc/shadowverbs RENAME copyright)

write_basic_package_version_file(shadowverbsConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES tools/cmake/shadowverbsConfig.cmake tools/cmake/AddTest.cmake
              "${PROJECT_BINARY_DIR}/shadowverbsConfigVersion.cmake"
        DESTINATION lib/cmake/shadowverbs)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The shadowverbs project")
set(CPACK_PACKAGE_FILE_NAME "shadowverbs-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Gives unmodified programs a verbs device and a connection manager, with no\nhardware, kernel module or root. JSON traces inject faults.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# dpkg-shlibdeps cannot see how old a libibverbs is able to load the provider.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libibverbs1 (>= 34)")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ibverbs-utils, librdmacm1, rdmacm-utils")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "perftest")
include(CPack)
