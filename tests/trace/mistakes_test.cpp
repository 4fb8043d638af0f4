#include <doctest/doctest.h>

#include <random>

#include "support/files.h"
#include "tools/trace/trace.h"

namespace sv::tools {
namespace {

struct Case {
  std::string text;
  std::string message;  // a part of it
};

std::string complaint(const std::string& text) {
  try {
    parse_trace(text, "t.json");
  } catch (const TraceError& error) {
    return error.what();
  }
  return "accepted";
}

// Each text stands at the start of line 2.
void check_all(const std::string& before, const std::string& after,
               const std::vector<Case>& cases) {
  for (const Case& mistake : cases) {
    const std::string message = complaint(std::string(before).append(mistake.text).append(after));
    CAPTURE(mistake.text);
    CAPTURE(message);
    CHECK(message.find(mistake.message) != std::string::npos);
  }
}

std::string repeated(const std::string& part, size_t times) {
  std::string text;
  while (times-- > 0) text += part;
  return text;
}

TEST_CASE("bad JSON is placed and explained") {
  check_all(
      "", "",
      {
          {"", "t.json:1:1: there is no JSON here"},
          {"// nothing\n", "there is no JSON here"},
          {"[]", "t.json:1:1: expected a trace"},
          {"{}", R"(t.json:1:1: a trace needs the key "version")"},
          {R"({"version": 2})", "t.json:1:13: \"version\": this release reads version 1, not 2"},
          {"{\"version\": 1\r\n  \"seed\": 2}",
           "t.json:2:3: not valid JSON: unexpected string literal; expected '}' or a comma"},
          {R"({"version": 1,, })", "t.json:1:15: not valid JSON"},
          {R"({"version": 1, "faults": [,]})", "t.json:1:27: not valid JSON"},
          {R"({"version": 1)", "unexpected end of input"},
          {R"({"version": 1} {"version": 1})", "t.json:1:16: not valid JSON"},
          {R"({version: 1})",
           R"(t.json:1:2: "version" is not a JSON number, and text needs double quotes)"},
          {R"({'version': 1})", "t.json:1:2: JSON needs plain double quotes"},
          {"{\u201Cversion\u201D: 1}", "t.json:1:2: JSON needs plain double quotes"},
          {"{\"version\": 1, \"description\": \"caf\xE9\"}", "t.json:1:31: this text is not UTF-8"},
          {"{\"version\": 1,\n\"description\": \"a\nb\"}",
           "t.json:2:16: this string is not closed"},
          {R"({"version": 1 /* )", "t.json:1:15: this comment is never closed"},
          {std::string("{\"version\": 1}\0x", 16), "t.json:1:15: this character has no place"},
          {std::string("{\0\"", 3), "the file is UTF-16, but ends in the middle"},
          {R"({"description": "é🔌", "sead": 1})",
           R"(t.json:1:23: in a trace: unknown key "sead"; did you mean "seed"?)"},
      });
}

TEST_CASE("bad values of a trace and its devices") {
  check_all(
      "{\"version\": 1,\n", "}",
      {
          {R"("seed": 1, "Seed": 2)",
           R"(2:12: repeated key "Seed"; "seed" is already given on line 2)"},
          {R"("seed": -1)", "2:9: \"seed\": expected a whole number from 0"},
          {R"("seed": 1.5)", "expected a whole number"},
          {R"("seed": 18446744073709551616)", "expected a whole number"},
          {R"("seed": "1,000")", "a comma in a number is ambiguous"},
          {R"("seed": "1.000")", "is ambiguous"},
          {R"("seed": true)", "expected a whole number"},
          {R"("time_scale": 0)", "expected a number from"},
          {R"("time_scale": "nan")", "expected a number from"},
          {R"("schedule": "lasy")", R"(did you mean "lazy"?)"},
          {R"("profile": "mlx")",
           R"(2:12: no such file, and unknown shipped profile "mlx"; did you mean "mlx5"?)"},
          {R"("devices": [])", "at least one device"},
          {R"("devices": ["a", "a"])", R"(2:18: two devices are named "a")"},
          {R"("devices": ["../x"])", "cannot name a device"},
          {R"("devices": [")" + repeated("x", 64) + "\"]", "longer than the limit of 63 bytes"},
          {R"("devices": [)" + repeated("{},", 17) + "]", "too many devices: the limit is 16"},
          {R"("devices": [{"mtu": 1500}])", "unknown MTU"},
          {R"("devices": [{"limits": {"max_sge": 33}}])", "from 1 to 32"},
          {R"("devices": [{"behaviour": {"lazy_read": true}}])", R"(did you mean "lazy_reads"?)"},
          {R"("devices": [{"behaviour": {"receive_key_status": "SUCCESS"}}])",
           "cannot be reported as SUCCESS"},
          {R"("devices": [{"addresses": ["10.0.0.1/33"]}])", "must be from 1 to 32"},
          {R"("devices": [{"addresses": ["ff02::1"]}])", "not a unicast address"},
          {R"("devices": [{"addresses": "10.0.0.1"}, {"addresses": "::ffff:10.0.0.1"}])",
           "two devices have the address 10.0.0.1"},
      });
}

TEST_CASE("impossible rules") {
  check_all(
      "{\"version\": 1, \"faults\": [\n{", "}]}",
      {
          {R"("do": "drop")", R"(2:1: a rule needs the key "on")"},
          {R"("on": "wr", "nht": 3)", R"(2:14: in a rule: unknown key "nht"; did you mean "nth"?)"},
          {R"("on": "packet", "prob": 1)", R"(did you mean "probability"?)"},
          {R"("on": "wr", "opcode": "SEND", "do": "qp_error")",
           R"(2:14: in a rule: "opcode" belongs inside "match")"},
          {R"("on": "wr", "match": {"nth": 1}, "do": "qp_error")",
           R"(2:24: in a match: "nth" belongs outside it, in a rule)"},
          {R"("on": "wr", "do": "drop")",
           R"(2:20: impossible rule: "drop" needs "on": packet or cm)"},
          {R"("on": "wr", "do": "fail")", R"(needs the key "status")"},
          {R"("on": "wr", "do": "fail", "status": "IBV_WC_REM_ACESS_ERR")",
           R"(did you mean "REM_ACCESS_ERR"?)"},
          {R"("on": "wr", "do": "fail", "status": "SUCCESS")",
           "no device fails a send with SUCCESS"},
          {R"("on": "recv", "do": "fail", "status": "RETRY_EXC_ERR")", "no device fails a receive"},
          {R"("on": "wr", "match": {"qp_type": "UD"}, "do": "fail", "status": "REM_OP_ERR")",
           "needs RC or XRC"},
          {R"("on": "wr", "match": {"qp_type": "UD", "opcode": "RDMA_READ"}, "do": "qp_error")",
           "does not have this opcode"},
          {R"("on": "wr", "match": {"opcode": "RDMA_READ"}, "do": "fail", "status": "RNR_RETRY_EXC_ERR")",
           "takes no receive"},
          {R"("on": "recv", "match": {"opcode": "RDMA_WRITE"}, "do": "rnr")", "takes no receive"},
          {R"("on": "packet", "match": {"kind": "ack", "qp_type": "UC"}, "do": "drop")",
           "needs RC or XRC"},
          {R"("on": "packet", "match": {"kind": "read_response", "opcode": "SEND"}, "do": "drop")",
           "only READs"},
          {R"("on": "packet", "match": {"opcode": []}, "do": "drop")",
           "an empty list matches nothing"},
          {R"("on": "packet", "match": {"verb": "ibv_reg_mr"}, "do": "drop")",
           R"(it needs "on": call)"},
          {R"("on": "packet", "match": {"device": "shadow1"}, "do": "drop")",
           R"(did you mean "shadow0"?)"},
          {R"("on": "packet", "match": {"min_length": 9, "max_length": 8}, "do": "drop")",
           "above the greatest"},
          {R"("on": "packet", "match": {"process": "./server"}, "do": "drop")",
           "without its folder"},
          {R"("on": "packet", "do": "drop", "status": "FATAL_ERR")",
           R"(2:32: impossible rule: "status" means nothing)"},
          {R"("on": "packet", "do": "drop", "probability": 1.5)", "a number from 0 to 1"},
          {R"("on": "packet", "do": "drop", "probability": 0)", "it never fires"},
          {R"("on": "packet", "do": "drop", "nth": 0)", "a whole number from 1"},
          {R"("on": "packet", "do": "drop", "nth": 2, "every": 3)", R"(use "after" with "every")"},
          {R"("on": "packet", "do": "delay")", R"(needs the key "for")"},
          {R"("on": "packet", "do": "delay", "for": 5)", "a duration with a unit"},
          {R"("on": "packet", "do": "delay", "for": "-5ms")", "a duration from 0"},
          {R"("on": "packet", "do": "delay", "for": "1s", "duration": "2s")", "repeated key"},
          {R"("on": "call", "do": "errno", "errno": 0)", R"(needs the key "errno")"},
          {R"("on": "call", "do": "errno", "errno": "ENOMEN")", R"(did you mean "ENOMEM"?)"},
          {R"("on": "call", "match": {"verb": "ibv_post_sned"}, "do": "qp_error")",
           R"(did you mean "ibv_post_send"?)"},
          {R"("on": "call", "match": {"verb": "ibv_alloc_pd", "wr_id": 1}, "do": "qp_error")",
           "a verb that posts WRs"},
          {R"("on": "cqe", "do": "hold", "until": "arm", "polls": 2)", R"(needs "until": "polls")"},
          {R"("on": "cm", "match": {"message": "addr"}, "do": "disconnect")",
           "send the peer nothing"},
          {R"("on": "cm", "match": {"message": ["req", "join"]}, "do": "duplicate")",
           "send the peer nothing"},
          {R"("on": "cm", "match": {"message": "route", "direction": "in"}, "do": "drop")",
           "send the peer nothing"},
          {R"("on": "wr", "per": "process", "do": "qp_error")", "It can be qp or run"},
          {R"("on": "call", "Verb": "ibv_reg_mr", "do": "qp_error")", R"(belongs inside "match")"},
          {R"("on": "cm", "match": {"message": "dreq"}, "do": "reject")", "can be rejected"},
          {R"("on": "cm", "match": {"message": "req"}, "do": "fail", "event": "ADDR_ERROR")",
           "needs the message addr"},
          {R"("on": "time", "nth": 2, "do": "partition")", R"("nth" means nothing)"},
          {R"("on": "time", "do": "port_down", "port": 2)", "last port is 1"},
          {R"("on": "time", "do": "cm_event", "event": "UNREACHABLE")",
           "raises ADDR_CHANGE or DEVICE_REMOVAL"},
      });
}

TEST_CASE("bad steps") {
  check_all(
      "{\"version\": 1, \"steps\": [{\"do\": \"pair\"},\n{", "}]}",
      {
          {R"("qp": "a")", R"(2:1: a step is an object with the key "do")"},
          {R"("do": "pol")", R"(did you mean "poll"?)"},
          {R"("do": "poll", "cq": "a.snd")",
           R"(2:22: "cq": unknown CQ "a.snd"; did you mean "a.send"?)"},
          {R"("do": "poll", "cq": "a.send", "expect": [{}])",
           R"(a completion needs the key "wr_id")"},
          {R"("do": "destroy", "qp": "a", "mr": "a")", "exactly one of the keys"},
          {R"("do": "post_send", "qp": "a", "wrs": {}, "bad_wr": 0)", R"(needs the key "errno")"},
          {R"("do": "pair", "qps": ["c"])", "two different names"},
          {R"("do": "remove_fault", "name": "cut")", R"(unknown rule "cut")"},
      });
}

TEST_CASE("each limit holds exactly") {
  const auto with_rules = [](size_t count) {
    return R"({"version": 1, "faults": [)" + repeated(R"({"on": "cm", "do": "drop"},)", count) +
           "]}";
  };
  const auto nested = [](size_t depth) {
    return R"({"version": 1, "comment": )" + repeated("[", depth - 1) + repeated("]", depth - 1) +
           "}";
  };
  const auto padded = [](size_t size) { return R"({"version": 1})" + std::string(size - 14, ' '); };
  check_all("", "",
            {
                {with_rules(10000), "accepted"},
                {with_rules(10001), "too many rules: the limit is 10000"},
                {nested(64), "accepted"},
                {nested(65), "nested more than 64 levels deep"},
                {repeated("[", 1 << 20), "1:65: nested more than 64 levels deep"},
                {padded(16 << 20), "accepted"},
                {padded((16 << 20) + 1), "larger than the limit of 16 MiB"},
                {"[" + repeated("0,", 1 << 20), "more than 1000000 keys and values"},
            });
  CHECK_THROWS_WITH(load_trace("/dev/zero"), "/dev/zero:1:1: larger than the limit of 16 MiB");
}

TEST_CASE("a damaged file is read, or refused with its place") {
  const std::string original =
      test::read_file(test::source_path("traces/scenarios/fault-partition-heals.json"));
  std::mt19937 chance(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text = original;
    const size_t at = chance() % text.size();
    text.replace(at, chance() % 4,
                 round % 2 == 0 ? std::string(1, static_cast<char>(chance()))
                                : original.substr(chance() % text.size(), chance() % 9));
    const std::string message = complaint(text);
    CAPTURE(text);
    REQUIRE((message == "accepted" || message.starts_with("t.json:")));
  }
}

}  // namespace
}  // namespace sv::tools
