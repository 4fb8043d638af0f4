#include <doctest/doctest.h>

#include "stack.h"
#include "support/files.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("qemu");

TEST_CASE("explore reports the crash of a migration's destination, once") {
  require_program("qemu-system-x86_64");
  const TempFolder folder;
  const Result result =
      run(in_namespace(
              shadowverbs({"explore", "--kind", "cm", "--timeout", "60", "--budget", "600", "--",
                           "python3", source_path("tests/stacks/migrate.py"), kNamespaceAddress})),
          {.timeout = std::chrono::seconds(700), .folder = folder.path()});
  INFO(result);
  CHECK(result.status == 66);
  const std::string crash = "qemu-system-x86_64 crashed (";
  REQUIRE(result.printed(crash));
  CHECK(result.out.find(crash) == result.out.rfind(crash));
}

}  // namespace
}  // namespace sv::test
