// Each bug once, and a search that says what it covered.
#include <set>

#include "tools/trace/json/node.h"
#include "wayward.h"

namespace sv::test {
namespace {

using tools::json::Node;

const Node& member(const Node& object, const char* key) {
  REQUIRE(object.find(key) != nullptr);
  return object.find(key)->value;
}

// The keys of the trials that it made itself, without the first run.
std::multiset<std::string> trials_in(const std::string& state) {
  std::multiset<std::string> made;
  const Node search = tools::json::parse(read_file(state));
  for (const Node& trial : member(search, "trials").items) {
    const std::string& outcome = member(trial, "outcome").text;
    if (outcome != "passed" && outcome != "failed" && outcome != "not-reached") continue;
    if (!member(trial, "key").text.empty()) made.insert(member(trial, "key").text);
  }
  return made;
}

std::set<std::string> ids_in(const Result& result) {
  const Words ids = lines_after(result.out, "id: ");
  return {ids.begin(), ids.end()};
}

TEST_SUITE_BEGIN("search");

TEST_CASE("ways to one place are one bug, in the summary, the page and the SARIF") {
  const Workplace here;
  const Result result = here.explore({"--kind", "call", "--sarif", "bugs.sarif"},
                                     wayward("three_ways_and_one"), 66, "2 bugs in ");
  INFO(result);
  CHECK(occurrences(result.out, "also when ibv_create_cq") == 2);

  const std::string page = read_file(here / "shadowverbs-bugs/search/index.html");
  for (const std::string& id : ids_in(result)) {
    CHECK(occurrences(page, "href=\"../" + id + ".html\"") == 1);
    CHECK(std::filesystem::exists(here / ("shadowverbs-bugs/" + id + ".html")));
  }
  const Node sarif = tools::json::parse(read_file(here / "bugs.sarif"));
  const Node& results = member(member(sarif, "runs").items.at(0), "results");
  REQUIRE(results.items.size() == 2);
  const Node& where = member(member(results.items[0], "locations").items.at(0), "physicalLocation");
  CHECK(member(member(where, "artifactLocation"), "uri").text.ends_with("/wayward.c"));
}

TEST_CASE("four shards together make exactly the trials of one search") {
  const Workplace here;
  const Words program = wayward("three_ways_and_one");
  const Result whole = here.explore({"-o", "whole"}, program, 66);
  std::multiset<std::string> together;
  for (const std::string shard : {"1", "2", "3", "4"}) {
    run(shadowverbs(
            Words{"explore", "--timeout", "60", "--shard", shard + "/4", "-o", shard, "--"} +
            program),
        {.folder = here.path()});
    together.merge(trials_in(here / (shard + "/search/shard-" + shard + "-of-4.json")));
  }
  CHECK(together.size() > 10);
  CHECK(together == trials_in(here / "whole/search/state.json"));

  const Launch there{.folder = here.path()};
  const Result merged = expect(shadowverbs({"merge", "1", "2", "3", "4"}), 66, "2 bugs in ", there);
  CHECK(ids_in(merged) == ids_in(whole));
  CHECK(together == trials_in(here / "shadowverbs-bugs/search/state.json"));
  expect(shadowverbs({"merge", "--require-complete", "-o", "part", "1", "2"}), 66,
         "only 2 of the 4 shards", there);
  expect(shadowverbs({"merge", "1", "nowhere"}), 125, "nowhere holds no search", there);
  here.explore({"--shard", "1/4", "-o", "other"}, wayward("nothing"), 0);
  expect(shadowverbs({"merge", "1", "other"}), 125, "their commands differ", there);
  here.explore({"--shard", "5/4"}, program, 125, "is not I/N");
}

TEST_CASE("an unfinished search says so, can be made to fail, and can be resumed") {
  const Workplace here;
  const Words counted = shell("echo >>runs; " + line_of(wayward("nothing")));
  const auto runs = [&] { return read_file(here / "runs").size(); };
  here.explore({"--budget", "1ms", "--require-complete", "--resume"}, counted, 66,
               "no fault was tried");
  here.explore({"--require-complete", "--resume"}, counted, 0, "no bug");
  const size_t trials = trials_in(here / "shadowverbs-bugs/search/state.json").size();
  CHECK(runs() == 2 + trials);
  here.explore({"--require-complete", "--resume"}, counted, 0, "no bug");
  CHECK(runs() == 3 + trials);
  here.explore({"--resume", "--kind", "call"}, wayward("nothing"), 0, "starting afresh");
}

}  // namespace
}  // namespace sv::test
