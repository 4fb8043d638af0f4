#include <doctest/doctest.h>

#include "sim/os/text.h"
#include "tools/trace/fields/words.h"
#include "tools/trace/files.h"
#include "tools/trace/trace.h"

namespace sv::tools {
namespace {

sim::Rule unplaced(sim::Rule rule) {
  rule.place = {};
  return rule;
}

// False if the rule is refused.
bool reads_back(const std::string& text) {
  static const sim::FabricConfig config = load_trace("", {.hosts = 2}).config;
  std::vector<sim::Rule> rules;
  try {
    rules = parse_rules(text, "t", config);
  } catch (const TraceError&) {
    return false;
  }
  CAPTURE(text);
  CHECK(parse_rules(write_rule(rules.at(0), config), "t", config) == rules);
  return true;
}

TEST_CASE("every shipped trace reads back as it was written") {
  for (const Shelf shelf : {Shelf::faults, Shelf::scenarios}) {
    REQUIRE(shipped(shelf).size() >= (shelf == Shelf::faults ? 20 : 60));
    for (const ShippedFile& file : shipped(shelf)) {
      CAPTURE(file.name);
      const Trace trace = load_trace(file.name);
      const Trace again = parse_trace(write_trace(trace), "t");
      CHECK_FALSE(trace.description.empty());
      CHECK(trace.steps.empty() == (shelf == Shelf::faults));
      CHECK(write_trace(again) == write_trace(trace));
      CHECK(again.config.devices == trace.config.devices);
      CHECK(again.config.time_scale == trace.config.time_scale);
      CHECK(again.steps.size() == trace.steps.size());
      REQUIRE(again.rules.size() == trace.rules.size());
      for (size_t index = 0; index < trace.rules.size(); ++index) {
        CHECK(unplaced(again.rules[index]) == unplaced(trace.rules[index]));
      }
    }
  }
}

TEST_CASE("any rule that is accepted reads back as it was written") {
  const std::vector<std::string> keys{
      R"("name": "a \"b\"\n")",
      R"("at": "1500us")",
      R"("nth": 4)",
      R"("after": 2, "every": 3)",
      R"("probability": 0.1234567890123, "times": 2)",
      R"("per": "run")",
      R"("optional": true)",
      R"("status": "GENERAL_ERR")",
      R"("errno": 4000)",
      R"("event": "QP_FATAL")",
      R"("event": "UNREACHABLE")",
      R"("event": "ADDR_CHANGE")",
      R"("for": "0")",
      R"("for": "90s")",
      R"("silent": true)",
      R"("polls": 1)",
      R"("until": "receive")",
      R"("reason": 8)",
      R"("port": 1)",
      R"("speed": "QDR", "rate": "1.5Gb/s")",
      R"("address": "10.0.0.1/8")",
      R"("period": "1s", "times": 2)",
      R"("match": {"host": "node2", "port": 1, "peer": "node1"})",
      R"("from": {"process": "x"}, "to": 0, "one_way": true)",
      R"("match": {"qp": 2, "qp_type": ["RC", "UD"], "process": 3})",
      R"("match": {"opcode": ["SEND", "RDMA_READ"], "length": 0})",
      R"("match": {"wr_id": 0, "signaled": false, "site": "a+0x1"})",
      R"("match": {"verb": ["ibv_reg_mr", "rdma_get_cm_event"]})",
      R"("match": {"queue": "send"})",
      R"("match": {"kind": "nak", "direction": "in"})",
      R"("match": {"message": ["req", "join"]})"};
  for (const std::string_view action : words::actions().names()) {
    size_t accepted = 0;
    for (const std::string_view point : words::points().names()) {
      for (const std::string& key : keys) {
        const std::string start =
            sim::concat(R"({"on": ")", point, R"(", "do": ")", action, "\", ", key);
        if (!reads_back(start + "}")) continue;
        ++accepted;
        reads_back(sim::concat(start, ", ", keys[accepted % keys.size()], "}"));
      }
    }
    CAPTURE(action);
    CHECK(accepted > 0);
  }
}

}  // namespace
}  // namespace sv::tools
