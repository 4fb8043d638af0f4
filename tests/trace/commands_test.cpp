#include <doctest/doctest.h>

#include "support/files.h"
#include "support/process.h"

namespace sv::test {
namespace {

TEST_CASE("validate judges each file, and fails if any is bad") {
  const TempFolder folder;
  const std::string bad = folder.write("bad.json", "{\"version\": 1,\n \"falts\": []}");
  const Result result =
      run(shadowverbs({"validate", bad, "packet-loss", folder / "none", "pakcet-loss"}));
  INFO(result);
  CHECK(result.status == 125);
  CHECK(result.out == "packet-loss: valid: 1 device, 1 rule, 0 steps\n");
  CHECK(result.printed(bad + R"(:2:2: in a trace: unknown key "falts"; did you mean "faults"?)"));
  CHECK(result.printed("none: cannot read it: No such file or directory"));
  CHECK(result.printed(R"(did you mean "packet-loss"?)"));
  CHECK(run(on_device({"true"}, {"--trace", folder.path()}))
            .printed("cannot read it: Is a directory"));
}

TEST_CASE("validate --print shows how standard input is understood") {
  const Result result = run(shadowverbs({"validate", "--print", "-"}),
                            {.input = R"({"SEED": "0x10", "version": 1,} // x)"});
  CHECK(result.status == 0);
  CHECK(result.out == "{\"version\": 1, \"seed\": 16}\n");
}

TEST_CASE("a profile is validated as one, and not taken for a trace") {
  const TempFolder folder;
  const std::string good = folder.write("good.json", R"({"version": 1, "mtu": 1024})");
  const std::string bad = folder.write("bad.json", R"({"version": 1, "mut": 1024})");
  const Result result = run(shadowverbs({"validate", "--as-profile", good, bad}));
  INFO(result);
  CHECK(result.status == 125);
  CHECK(result.out == good + ": valid\n");
  CHECK(result.printed(R"(did you mean "mtu"?)"));
  CHECK(run(shadowverbs({"validate", "roce"})).printed("give it to --profile"));
}

TEST_CASE("a file wins over a shipped trace of its name") {
  const TempFolder folder;
  folder.write("partition", R"({"version": 1})");
  CHECK(run(shadowverbs({"validate", "partition"}), {.folder = folder.path()}).printed("0 rules"));
}

TEST_CASE("traces lists what is shipped, and prints one as it is") {
  const Result listing = run(shadowverbs({"traces"}));
  CHECK(listing.status == 0);
  for (const char* name : {"  remote-access-error ", "  u12-port-flap ", "  strict "})
    CHECK(listing.printed(name));
  CHECK(run(shadowverbs({"traces", "partition"})).out ==
        read_file(source_path("traces/partition.json")));
  CHECK(run(shadowverbs({"traces", "rxe"})).out ==
        read_file(source_path("traces/profiles/rxe.json")));
}

}  // namespace
}  // namespace sv::test
