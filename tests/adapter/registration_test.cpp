#include <linux/magic.h>
#include <sys/statfs.h>

#include "subjects.h"

namespace sv::test {
namespace {

TEST_CASE("ibv_reg_mr refuses what Linux refuses, and no more") {
  for (const char* name : {"iova_offset", "empty_region", "read_only", "past_end_of_file"})
    expect(subject({"registration", name}), 0);
}

TEST_CASE("a writable shared mapping of a disk file is refused on request") {
  const Launch launch{.folder = build_path("tests/adapter")};
  struct statfs system {};
  REQUIRE(statfs(launch.folder.c_str(), &system) == 0);
  const Words command{"registration", "disk_file"};
  expect(subject(command), 0, "", launch);
  const bool is_disk = system.f_type != TMPFS_MAGIC;
  expect(subject(command, taking("refuse_file_mappings")), is_disk ? 1 : 0,
         is_disk ? "a shared mapping of the disk file" : "", launch);
}

TEST_CASE("registering again from one place does not search the shared libraries again") {
  expect(subject({"registration", "libraries_are_walked_once"}), 0);
}

}  // namespace
}  // namespace sv::test
