// The JSON report and the timeline.
#include <map>
#include <set>

#include "programs.h"
#include "tools/report/formats/files.h"
#include "tools/report/formats/json.h"
#include "tools/trace/json/node.h"

namespace sv::test {
namespace {

using tools::Report;

Report report_of(const Words& command, Words options = {}) {
  const TempFolder folder;
  options.insert(options.end(), {"--report", folder / "run.json"});
  const Result result = run(on_device(command, options));
  INFO(result);
  Report report = tools::load_report(folder / "run.json");
  CHECK(report.status == result.status);
  return report;
}

// Whether the ladder has rungs of these kinds in this order, with any others between them.
bool climbs(const tools::Ladder& ladder, const Words& kinds) {
  auto wanted = kinds.begin();
  for (const tools::Rung& rung : ladder.rungs) {
    if (wanted != kinds.end() && rung.kind == *wanted) ++wanted;
  }
  return wanted == kinds.end();
}

TEST_CASE("a report has the verdict, the cause and the two sides around the failure") {
  const Report report = report_of(
      example("f3-send-queue-size-fixed"),
      {"--trace",
       R"({"version": 1, "faults": [{"on": "wr", "nth": 6, "do": "fail", "status": "REM_OP_ERR"}]})"});
  CHECK(report.verdict == "failed");
  CHECK(contains(report.cause, "REM_OP_ERR"));
  REQUIRE(report.decisions.size() == 1);
  CHECK(report.decisions[0].match == 6);
  REQUIRE(!report.ladders.empty());
  CHECK(report.ladders[0].sides.size() == 2);
  CHECK(climbs(report.ladders[0],
               {"post-send", "request", "response", "fault", "remark", "retired", "completion"}));
  REQUIRE(!report.depths.empty());
  CHECK(report.depths[0].peak == 3);
  CHECK(report.left_out.empty());
}

TEST_CASE("the verdict goes by the command's own status") {
  const auto verdict = [](const char* script) {
    return report_of({"sh", "-c", script}, {"--trace", "packet-loss"}).verdict;
  };
  CHECK(verdict("exit 0") == "check-failed");
  CHECK(verdict("exit 66") == "failed");
  CHECK(verdict("exit 156") == "failed");
  CHECK(verdict("kill -KILL $$") == "crashed");
}

TEST_CASE("a storm of retries does not hide the post that began it") {
  const TempFolder folder;
  run_until_stalled({"--report", folder / "run.json"});
  const Report report = tools::load_report(folder / "run.json");
  CHECK(report.verdict == "timed-out");
  REQUIRE(!report.ladders.empty());
  CHECK(climbs(report.ladders.back(), {"post-send", "request", "response", "retry"}));
  CHECK(std::ranges::any_of(report.ladders.back().rungs, &tools::Rung::repeats));
}

TEST_CASE("after a million events and SIGKILL, the first failure is still there") {
  const Report report = report_of(traffic({"flood", "200000", "kill"}));
  CHECK(report.verdict == "crashed");
  CHECK(report.events_total > 1'000'000);
  CHECK(report.events_kept < 200'000);
  CHECK(contains(report.cause, "REM_ACCESS_ERR"));
  REQUIRE(!report.left_out.empty());
  CHECK(contains(report.left_out[0], std::to_string(report.events_total)));
  REQUIRE(!report.ladders.empty());
  CHECK(climbs(report.ladders[0], {"retired", "post-send", "request", "remark", "completion"}));
  CHECK(tools::report_json(report).size() < 1'000'000);
}

TEST_CASE("one seed gives one list of decisions") {
  const auto decisions = [](const char* seed) {
    const Report report = report_of(
        example("u1-never-signaled-fixed"),
        {"--seed", seed, "--trace",
         R"({"version": 1, "faults": [{"on": "wr", "probability": 0.3, "do": "delay", "for": "1us"}]})"});
    REQUIRE(report.decisions.size() == report.rules.at(0).fired);
    return tools::report_json({.decisions = report.decisions});
  };
  CHECK(decisions("5") == decisions("5"));
  CHECK(decisions("5") != decisions("6"));
}

TEST_CASE("a stored report of version 1 still opens, and loses nothing") {
  const std::string stored = source_path("tests/promises/0.1.0/report.json");
  const Result printed = run(shadowverbs({"report", stored}));
  INFO(printed);
  CHECK(printed.status == 0);
  CHECK(printed.printed("finding wait-with-completions: "));
  CHECK(printed.printed("u8-arm-race.c:"));
  CHECK(printed.printed("is asleep in ibv_get_cq_event"));

  const TempFolder folder;
  CHECK(run(shadowverbs({"report", stored, "-o", folder / "page.html"})).status == 0);
  CHECK(contains(read_file(folder / "page.html"), "wait-with-completions"));
  CHECK(tools::report_json(tools::load_report(stored)) == read_file(stored));
}

TEST_CASE("a file that is no report of ours is refused, with the place") {
  const TempFolder folder;
  const auto opened = [&](const std::string& text) {
    return run(shadowverbs({"report", folder.write("r.json", text)}));
  };
  const std::string start = R"({"format": "shadowverbs-report", )";
  CHECK(opened(R"({"version": 1})").printed("r.json:1:1: this is not a report"));
  CHECK(opened(start + R"("version": 2})").printed("this report has version 2"));
  CHECK(
      opened(start + "\"version\": 1,\n\"findings\": 3}").printed("r.json:2:13: expected a list"));
  CHECK(opened(start).status == 125);
  CHECK(opened(start + R"("version": 1, "added_later": [1]})").status == 0);
  CHECK(opened(start + R"("version": 1, "command": "a\u001b[2Jb"})").printed("a?[2Jb"));
}

TEST_CASE("the timeline has a span for each WR and a counter for each queue") {
  const TempFolder folder;
  const Result result =
      run(on_device(example("f3-send-queue-size-fixed"), {"--timeline", folder / "t.json"}));
  REQUIRE(result.status == 0);
  const tools::json::Node root = tools::json::parse(read_file(folder / "t.json"));
  std::map<std::string, double> begun;
  std::set<std::string> counters;
  size_t ended = 0;
  for (const tools::json::Node& event : root.find("traceEvents")->value.items) {
    const auto field = [&](const char* key) { return event.find(key)->value.text; };
    if (field("ph") == "b") begun[field("id")] = std::stod(field("ts"));
    if (field("ph") == "e") ended += begun.at(field("id")) <= std::stod(field("ts")) ? 1 : 0;
    if (field("ph") == "C") counters.insert(field("name"));
  }
  CHECK(ended == 16 * 3 + 16);
  CHECK(counters == std::set<std::string>{"QP 1 send queue", "QP 2 receive queue"});
}

}  // namespace
}  // namespace sv::test
