# For interop.sh, which `./dev interop` runs.
add_executable(nfs_null nfs_null.c)
target_link_libraries(nfs_null PRIVATE example_common)
