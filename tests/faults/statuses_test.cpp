// Every status and every async event that a rule can give, each as a scenario.
#include <doctest/doctest.h>

#include "sim/config/names.h"
#include "sim/os/text.h"
#include "support/process.h"

namespace sv::test {
namespace {

using sim::concat;

void replay(const std::string& rule, const std::string& steps) {
  const Result result = run(shadowverbs(
      {"replay", concat(R"({"version": 1, "faults": )", rule, R"(, "steps": [)", steps, "]}")}));
  INFO(result);
  CHECK(result.status == 0);
}

// Of three SENDs from a to b, the second meets the rule.
constexpr const char* kThreeSends = R"({"do": "pair"},
    {"do": "post_recv", "qp": "b", "wrs": {"wr_id": 1, "count": 3}},
    {"do": "post_send", "qp": "a", "wrs": {"wr_id": 1, "count": 3}},)";

std::string second_fails(const char* cq, const char* status) {
  return concat(R"({"do": "poll", "cq": ")", cq,
                R"(", "expect": [{"wr_id": 1}, {"wr_id": 2, "status": ")", status,
                R"("}, {"wr_id": 3, "status": "WR_FLUSH_ERR"}]},)");
}

std::string is_in(const char* qp, const char* state) {
  return concat(R"({"do": "expect_state", "qp": ")", qp, R"(", "state": ")", state, R"("},)");
}

std::string failing(const char* point, const char* status) {
  return concat(R"({"on": ")", point, R"(", "nth": 2, "do": "fail", "status": ")", status, R"("})");
}

constexpr const char* kSecondUntouched =
    R"({"do": "expect_memory", "mr": "b", "offset": 64, "length": 128},)";

TEST_CASE("a send that fails on its own side leaves the peer up") {
  for (const char* status :
       {"LOC_LEN_ERR", "LOC_QP_OP_ERR", "LOC_PROT_ERR", "MW_BIND_ERR", "BAD_RESP_ERR", "FATAL_ERR",
        "GENERAL_ERR", "RESP_TIMEOUT_ERR", "RETRY_EXC_ERR", "RNR_RETRY_EXC_ERR", "WR_FLUSH_ERR"}) {
    replay(failing("wr", status),
           concat(kThreeSends, second_fails("a.send", status), is_in("a", "ERR"), is_in("b", "RTS"),
                  kSecondUntouched, R"({"do": "poll", "cq": "b.recv", "expect": {"wr_id": 1}})"));
  }
}

TEST_CASE("a send that the responder refuses fails both sides") {
  for (const char* status : {"REM_INV_REQ_ERR", "REM_ACCESS_ERR", "REM_OP_ERR"}) {
    replay(failing("wr", status), concat(kThreeSends, second_fails("a.send", status),
                                         is_in("a", "ERR"), is_in("b", "ERR"), kSecondUntouched));
  }
}

TEST_CASE("a receive that fails is NAKed") {
  const std::pair<const char*, const char*> outcomes[] = {
      {"LOC_LEN_ERR", "REM_INV_REQ_ERR"},   {"REM_INV_REQ_ERR", "REM_INV_REQ_ERR"},
      {"LOC_ACCESS_ERR", "REM_ACCESS_ERR"}, {"LOC_PROT_ERR", "REM_OP_ERR"},
      {"LOC_QP_OP_ERR", "REM_OP_ERR"},      {"FATAL_ERR", "REM_OP_ERR"},
      {"GENERAL_ERR", "REM_OP_ERR"},        {"WR_FLUSH_ERR", "RETRY_EXC_ERR"}};
  for (const auto& [receiver, sender] : outcomes) {
    replay(failing("recv", receiver), concat(kThreeSends, second_fails("b.recv", receiver),
                                             second_fails("a.send", sender), is_in("b", "ERR")));
  }
}

TEST_CASE("every async event can be raised") {
  for (const std::string_view event : sim::kEventNames) {
    const auto of = [](std::string_view name) { return concat(R"({"event": ")", name, R"("},)"); };
    const bool spreads = event == "CQ_ERR" || event == "SRQ_ERR";
    const bool fails_qp =
        spreads || event == "QP_FATAL" || event == "QP_REQ_ERR" || event == "QP_ACCESS_ERR";
    replay(
        concat(R"({"on": "time", "at": "1ms", "do": "async_event", "event": ")", event, R"("})"),
        concat(
            R"({"do": "create_srq", "name": "pool"}, {"do": "create_qp", "name": "a", "srq": "pool", "type": "UD"},
                     {"do": "connect", "qp": "a"}, {"do": "expect_async_events", "expect": [)",
            of(event), spreads ? of("QP_FATAL") : "", fails_qp ? of("QP_LAST_WQE_REACHED") : "",
            "]},", is_in("a", fails_qp ? "ERR" : "RTS")));
  }
}

}  // namespace
}  // namespace sv::test
