#include <doctest/doctest.h>

#include "support/files.h"
#include "support/process.h"
#include "tools/trace/files.h"
#include "tools/trace/trace.h"

namespace sv::tools {
namespace {

std::string schema_path() { return test::source_path("traces/schema/trace.schema.json"); }

// One word for each line of JSON, from an independent validator.
std::string verdicts(const std::string& lines) {
  const char* script = R"(
import json, sys, jsonschema
schema = json.load(open(sys.argv[1], encoding="utf-8"))
jsonschema.Draft7Validator.check_schema(schema)
for line in sys.stdin:
    print("valid" if jsonschema.Draft7Validator(schema).is_valid(json.loads(line)) else line.strip())
)";
  const test::Result result =
      test::run({"/usr/bin/python3", "-c", script, schema_path()}, {.input = lines});
  INFO(result);
  REQUIRE(result.status == 0);
  return result.out;
}

TEST_CASE("the shipped schema is the one that the reader's tables make") {
  INFO("to mend it: shadowverbs traces --schema > traces/schema/trace.schema.json");
  CHECK((test::read_file(schema_path()) == trace_schema()));
}

TEST_CASE("the schema accepts every shipped trace, and other spellings of words and numbers") {
  std::string lines =
      R"({"version": "1", "faults": [{"on": "WR", "nth": "3", "do": "fail", "status": "ibv_wc_fatal_err"}]})"
      "\n";
  std::string expected = "valid\n";
  for (const Shelf shelf : {Shelf::faults, Shelf::scenarios}) {
    for (const ShippedFile& file : shipped(shelf)) {
      lines += json::on_one_line(json::parse(test::read_file(file.path))) + "\n";
      expected += "valid\n";
    }
  }
  CHECK(verdicts(lines) == expected);
}

TEST_CASE("the schema refuses what the reader does") {
  std::string lines;
  for (const char* text : {
           R"({})",
           R"({"version": 1, "sead": 1})",
           R"({"version": 1, "devices": [{"limits": {"max_sge": 33}}]})",
           R"({"version": 1, "faults": [{"on": "packet"}]})",
           R"({"version": 1, "faults": [{"on": "packet", "do": "lose"}]})",
           R"({"version": 1, "faults": [{"on": "packet", "do": "drop", "probability": 2}]})",
           R"({"version": 1, "faults": [{"on": "packet", "do": "delay", "for": 5}]})",
           R"({"version": 1, "steps": [{"do": "advance", "by": "1s", "qp": "a"}]})",
           R"({"version": 1, "steps": [{"do": "repeat", "times": 2, "steps": [{"do": "pol"}]}]})",
       }) {
    CHECK_THROWS_AS(parse_trace(text, "t"), TraceError);
    lines += std::string(text) + "\n";
  }
  CHECK(verdicts(lines) == lines);
}

// Every key of the schema, and every word but those of the system's errno.
void collect_words(const json::Node& node, std::string_view key, std::vector<std::string>& words) {
  for (const json::Node& item : node.items) {
    if (key == "enum") words.push_back(item.text);
    collect_words(item, "", words);
  }
  for (const json::Member& member : node.members) {
    if (key == "properties") words.push_back(member.key);
    if (key != "definitions" || member.key != "errno")
      collect_words(member.value, member.key, words);
  }
}

TEST_CASE("the manual names every key and word of the format") {
  const std::string manual = test::read_file(test::source_path("docs/reference/traces.md")) +
                             test::read_file(test::source_path("docs/reference/devices.md")) +
                             test::read_file(test::source_path("docs/reference/scenarios.md"));
  std::vector<std::string> words;
  collect_words(json::parse(trace_schema()), "", words);
  REQUIRE(words.size() > 300);
  std::string missing;
  for (const std::string& word : words) {
    if (manual.find("`" + word + "`") == std::string::npos) missing += " " + word;
  }
  CHECK(missing == "");
}

}  // namespace
}  // namespace sv::tools
