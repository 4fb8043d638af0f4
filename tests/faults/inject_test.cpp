#include <doctest/doctest.h>

#include "support/files.h"
#include "support/pair.h"

namespace sv::test {
namespace {

constexpr const char* kCut = R"({"name": "cut", "on": "time", "do": "partition"})";

// A run that stays until the test ends.
struct Lab {
  Result inject(Words arguments) const {
    arguments.insert(arguments.begin(), {"inject", "--fabric", name});
    return run(shadowverbs(arguments));
  }

  const std::string name = unique_fabric_name();
  Process process{on_device({"sh", "-c", "echo up; exec sleep 100"}, {"--fabric", name})};
};

TEST_CASE("rules are added, listed and removed") {
  const Lab lab;
  REQUIRE(lab.process.wait_for_output("up"));
  CHECK(lab.inject({kCut, "packet-loss"}).out == "1\n2\n");
  CHECK(
      lab.inject({}).out ==
      "1\tmatched 1\tfired 1\t" + std::string(kCut) +
          "\n"
          "2\tmatched 0\tfired 0\t{\"on\": \"packet\", \"probability\": 0.01, \"do\": \"drop\"}\n");
  CHECK(lab.inject({"--wait", "cut"}).status == 0);
  CHECK(lab.inject({"--wait", "2", "--timeout", "10ms"}).status == 124);

  SUBCASE("a mistake changes nothing") {
    const Result bad = lab.inject(
        {"--remove", "cut", R"({"on": "wr", "match": {"device": "shadow1"}, "do": "qp_error"})"});
    CHECK(bad.status == 125);
    CHECK(bad.printed("unknown device"));
    CHECK(lab.inject({"--remove", "cat"}).printed(R"(did you mean "cut"?)"));
    CHECK(lab.inject({"--list"}).printed("cut"));
  }
  SUBCASE("by name and by id") {
    CHECK(lab.inject({"--remove", "cut", "--list"}).out.starts_with("2\t"));
    CHECK(lab.inject({"--remove", "2", "--list"}).out.empty());
  }
  SUBCASE("a list, as JSON text") {
    CHECK(lab.inject({R"([{"on": "recv", "do": "rnr"}, {"on": "cqe", "do": "stale"}])"}).out ==
          "3\n4\n");
  }
  SUBCASE("all at once") { CHECK(lab.inject({"--remove-all", "--list"}).out.empty()); }
}

TEST_CASE("a fabric that is not there is not made") {
  const Result result = run(shadowverbs({"inject", "--fabric", unique_fabric_name(), kCut}));
  CHECK(result.status == 125);
  CHECK(result.printed("unknown fabric"));
}

TEST_CASE("a script cuts the link under a running program") {
  const std::string script = R"(
    "$0" inject '{"name": "busy", "on": "wr", "nth": 50, "do": "delay", "for": "1us"}'
    ibv_rc_pingpong -e -n 100000000 -p "$1" localhost &
    "$0" inject --wait busy
    "$0" inject '{"on": "wr", "match": {"process": 2}, "do": "partition"}'
    wait $!)";
  const Result result = run(on_device({"sh", "-c", script, shadowverbs_path(), "{port}"},
                                      {"--time-scale", "0.1", "--stop-server", "--server",
                                       "ibv_rc_pingpong -e -n 100000000 -p {port}"}));
  INFO(result);
  CHECK(result.status == 1);
  CHECK(result.printed("transport retry counter exceeded"));
}

}  // namespace
}  // namespace sv::test
