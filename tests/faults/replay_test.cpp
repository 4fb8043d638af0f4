#include <doctest/doctest.h>

#include <sstream>

#include "support/files.h"
#include "support/process.h"

namespace sv::test {
namespace {

// After one SEND from a to b.
std::string scenario(const std::string& step, const std::string& faults = "[]") {
  return R"({"version": 1, "faults": )" + faults + R"(, "steps": [{"do": "pair"},
    {"do": "post_recv", "qp": "b", "wrs": {"wr_id": 7}}, {"do": "post_send", "qp": "a", "wrs": {"wr_id": 1}},
    )" + step +
         "]}";
}

TEST_CASE("each kind of expectation can fail, and shows what came instead") {
  const char* const cases[][3] = {
      {R"({"do": "poll", "cq": "b.recv", "expect": {"wr_id": 7, "byte_len": 8}})",
       "wr_id 7, SUCCESS, byte_len 8", "wr_id 7, SUCCESS, byte_len 64"},
      {R"({"do": "poll", "cq": "b.recv", "expect": {"wr_id": 7, "imm": 0}})",
       "wr_id 7, SUCCESS, imm 0", "wr_id 7, SUCCESS"},
      {R"({"do": "poll", "cq": "b.recv", "expect": {"wr_id": 7, "opcode_not": "RECV"}})",
       "wr_id 7, SUCCESS, opcode not RECV", "wr_id 7, SUCCESS, opcode RECV"},
      {R"({"do": "poll", "cq": "b.recv", "order": "any", "expect": {"wr_id": 7, "qp": "a"}})",
       "wr_id 7, SUCCESS, qp a", "wr_id 7, SUCCESS, qp b"},
      {R"({"do": "poll", "cq": "b.recv", "order": "any", "expect": {"wr_id": 6, "count": 2}})",
       "wr_id 6, SUCCESS", "nothing within 5s"},
      {R"({"do": "poll", "cq": "a.send"})", "nothing more", "wr_id 1, SUCCESS, qp a"},
      {R"({"do": "poll", "cq": "a.recv", "fails": true})", "a negative return",
       "ibv_poll_cq returned 0"},
      {R"({"do": "expect_state", "qp": "a", "state": "ERR"})", "ERR", "RTS"},
      {R"({"do": "expect_port", "state": "DOWN"})", "down", "active"},
      {R"({"do": "expect_cq_events", "cq": "a.send"})", "1", "0"},
      {R"({"do": "expect_async_events", "expect": {"event": "QP_FATAL", "of": "a"}})",
       "QP_FATAL of a", "none"},
      {R"({"do": "write", "mr": "b", "byte": 1}, {"do": "expect_memory", "mr": "b", "length": 2, "byte": 2})",
       "02 02 ...", "01 01 ..."},
      {R"({"do": "expect_counter", "counter": "port_rcv_data", "max": 63})", "from 0 to 63", "64"},
      {R"({"do": "destroy", "cq": "a.send"})", "success", "EBUSY"},
      {R"({"do": "destroy", "qp": "a", "errno": "EBUSY"})", "EBUSY", "success"},
      {R"({"do": "post_recv", "qp": "a", "wrs": {"count": 17}, "errno": "ENOMEM", "bad_wr": 3})",
       "wr_id 3", "wr_id 16"},
  };
  for (const auto& row : cases) {
    const Result result = run(shadowverbs({"replay", "-"}), {.input = scenario(row[0])});
    INFO(result);
    CHECK(result.status == 66);
    CHECK(result.printed("<stdin>:3: "));
    CHECK(
        result.printed(std::string("\n  expected: ") + row[1] + "\n  actual:   " + row[2] + "\n"));
  }
}

TEST_CASE("a rule that never fires fails its scenario, which says how to repeat it") {
  const TempFolder folder;
  const std::string file = folder.write(
      "s.json",
      scenario("", R"({"on": "wr", "match": {"opcode": "RDMA_READ"}, "do": "qp_error"})"));
  const Result result = run(shadowverbs({"replay", "--seed", "9", file}));
  INFO(result);
  CHECK(result.status == 66);
  CHECK(result.printed(R"(it never fired: no WR matched its "opcode")"));
  CHECK(result.printed("to repeat: shadowverbs replay --seed 9 -- " + file));
}

TEST_CASE("a bad file stops all before any is played") {
  const TempFolder folder;
  const std::string junit = folder.write("out.xml", "an earlier result");
  const Result result =
      run(shadowverbs({"replay", "--junit", junit, "send-receive", "packet-loss"}));
  CHECK(read_file(junit).empty());
  CHECK(run(shadowverbs({"replay", folder.path()})).printed("no .json file in this folder"));
  CHECK(result.status == 125);
  CHECK(result.out.empty());
  CHECK(result.printed("it has no \"steps\""));
}

TEST_CASE("JUnit XML counts each verdict, and keeps names as text") {
  const TempFolder folder;
  folder.write("1 <a> & \"b\" \x01\xFF.json", scenario(R"({"do": "poll", "cq": "a.send"})"));
  folder.write("2.json", scenario(""));
  folder.write("3.json", scenario(R"({"do": "destroy", "qp": "a"}, {"do": "destroy", "qp": "a"})"));
  const Result result = run(shadowverbs({"replay", "--junit", folder / "out.xml", folder.path()}));
  INFO(result);
  CHECK(result.status == 125);
  CHECK(result.printed("3.json:3: the QP \"a\" has been destroyed"));
  const char* summary =
      "concat(//testsuite/@tests, //testsuite/@failures, //testsuite/@errors, ' ', "
      "//testcase[failure]/@name, ' ', //testcase[error]/@name)";
  CHECK(run({"xmllint", "--xpath", summary, folder / "out.xml"}).out ==
        "311 1 <a> & \"b\" ?\uFFFD 3\n");
}

TEST_CASE("--device plays on the real clock, and skips what needs faults") {
  const auto on = [](const char* device) {
    return run(on_device(shadowverbs(
        {"replay", "--device", device, "write", "fault-lost-acks", "f5-capabilities-off"})));
  };
  CHECK(on("shadow0").printed("1 passed, 0 failed, 2 skipped"));
  const Result missing = on("other0");
  CHECK(missing.status == 125);
  CHECK(missing.printed("there is no device other0; libibverbs finds shadow0"));
}

TEST_CASE("under the rxe profile, the shipped scenarios end as they did on Soft-RoCE") {
  // What `replay --device rxe0 --shipped` printed there, without its skips and hints.
  const std::string recorded = read_file(source_path("tests/faults/soft-roce/shipped.txt"));
  Words arguments{"replay", "--profile", "rxe"};
  std::istringstream recorded_lines(recorded);
  for (std::string line; std::getline(recorded_lines, line);) {
    if (line.front() != ' ') arguments.push_back(line.substr(line.rfind(' ') + 1));
  }
  std::istringstream lines(run(shadowverbs(arguments)).out);
  recorded_lines = std::istringstream(recorded);
  for (std::string wanted, line; std::getline(recorded_lines, wanted);) {
    while (std::getline(lines, line) &&
           (line.starts_with("  the device: ") || line.starts_with("  to repeat: "))) {
    }
    REQUIRE(line == wanted);
  }
}

}  // namespace
}  // namespace sv::test
