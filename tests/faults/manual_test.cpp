// Runs the JSON and C examples in the pages on traces and profiles; tests/docs runs the commands.
#include <doctest/doctest.h>

#include "support/files.h"
#include "support/process.h"

namespace sv::test {
namespace {

Words blocks_in(const std::string& language) {
  const std::string text = read_file(source_path("docs/faults.md")) +
                           read_file(source_path("docs/devices.md")) +
                           read_file(source_path("docs/clusters.md"));
  const std::string fence = "```" + language + "\n";
  Words blocks;
  for (size_t at = 0; (at = text.find(fence, at)) != std::string::npos;) {
    at += fence.size();
    blocks.push_back(text.substr(at, text.find("```", at) - at));
  }
  REQUIRE_FALSE(blocks.empty());
  return blocks;
}

TEST_CASE("the scenarios pass, and the other traces make their fabrics") {
  for (const std::string& block : blocks_in("json")) {
    const bool is_scenario = block.find("\"steps\"") != std::string::npos;
    const Result result = run(is_scenario ? shadowverbs({"replay", block})
                                          : on_device({"ibv_devinfo"}, {"--trace", block}));
    INFO(result);
    const bool has_idle_rules = !is_scenario && block.find("\"faults\"") != std::string::npos;
    CHECK(result.status == (has_idle_rules ? 66 : 0));
  }
}

TEST_CASE("the C program builds as strict C99, passes in a run, and says why it cannot outside") {
  const TempFolder folder;
  const std::string program = folder / "program";
  const std::string compile = "exec \"$0\" " C_FLAGS " \"$@\"";
  for (const std::string& block : blocks_in("c")) {
    const Result built =
        run({"sh", "-c", compile, C_COMPILER, "-std=c99", "-Wall", "-Wextra", "-Wconversion",
             "-Werror", "-I" + source_path("tools/control/include"),
             folder.write("program.c", block), "-o", program, "-libverbs", "-ldl"});
    INFO(built);
    REQUIRE(built.status == 0);
    const Launch leaky{.environment = {"LSAN_OPTIONS=detect_leaks=0"}};
    CHECK(run(on_device({program}), leaky).status == 0);
    const Result outside = run({program}, leaky);
    CHECK(outside.status == 1);
    CHECK(outside.printed("was not started by `shadowverbs run`"));
  }
}

}  // namespace
}  // namespace sv::test
