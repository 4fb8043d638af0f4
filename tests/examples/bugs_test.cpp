// Each example's bug is caught with a message that leads to its cause, and its fix is clean.
#include <algorithm>
#include <csignal>
#include <filesystem>
#include <set>

#include "support/expect.h"
#include "support/files.h"

namespace sv::test {
namespace {

constexpr int kAborted = 128 + SIGABRT;
constexpr int kHung = 124;

struct Example {
  std::string name;
  std::string trace;  // its keys; they bring the bug out
  int status;
  Words clues;
  std::string explored;  // what `explore` says of it with no trace
  int fixed_status = 0;  // 1 where the right answer to the fault is an error exit
};

std::string fault(const std::string& rule) { return R"("faults": [{)" + rule + "}]"; }

std::string late_completion(const std::string& queue) {
  return fault(R"("on": "cqe", "nth": 1, "do": "hold", "until": "polls", "polls": 64, "for": "9s",
                  "match": {"queue": ")" +
               queue + R"("})");
}

const std::string kRefusedWr =
    fault(R"("on": "wr", "match": {"qp": 1}, "nth": 1, "do": "fail", "status": "REM_OP_ERR")");

const std::vector<Example> kExamples{
    {"f2-mixed-completion", "", 1, {"the PD is still used by 2 regions"}, "ibv_dealloc_pd"},
    {"f3-late-receives",
     late_completion("recv"),
     1,
     {"rnr-without-retries"},
     "rnr-without-retries"},
    {"f3-send-queue-size",
     late_completion("send"),
     1,
     {"the send queue is full (max_send_wr is 4)"},
     "ibv_post_send"},
    {"f4-drain-marker",
     "",
     1,
     {"the receive queue is full (max_recv_wr is 8)", "by drain ("},
     "ibv_post_recv"},
    {"f4-lost-wakeup", "", kHung, {"every completion was delivered"}, "completion was delivered"},
    {"f5-missing-opcode",
     R"("devices": [{"name": "shadow0", "limits": {"max_sge": 1}}])",
     1,
     {"REM_ACCESS_ERR", "RDMA_WRITE", "opcode"},
     "when the device's max_s"},
    {"u1-never-signaled", "", 1, {"send-queue-unsignaled"}, "send-queue-unsignaled"},
    {"u2-reply-frees-slot",
     R"("profile": "strict")",
     1,
     {"a completion that covers it has been polled"},
     "max_send_wr"},
    {"u3-failed-opcode", kRefusedWr, kAborted, {"no valid opcode"}, "no valid opcode", 1},
    {"u4-destroy-busy", "", 1, {"qp-destroyed-busy"}, "ibv_dealloc_pd"},
    {"u5-flush-after-free", kRefusedWr, kAborted, {"WR_FLUSH_ERR"}, "WR_FLUSH_ERR", 1},
    {"u6-accept-rnr-zero", late_completion("recv"), 1, {"rnr_retry_count"}, "rnr-without-retries"},
    {"u7-silent-peer",
     R"("time_scale": 0.1, )" + fault(R"("on": "wr", "match": {"qp": 2}, "do": "host_down")"),
     kHung,
     {"1 receive waiting for the peer to send"},
     "waiting for the peer to send",
     1},
    {"u8-arm-race",
     fault(R"("on": "cqe", "nth": 1, "do": "hold", "until": "arm", "for": "9s")"),
     kHung,
     {"wait-with-completions"},
     "wait-with-completions"},
    {"u9-shared-cq", "", 66, {"cq-too-small"}, "cq-too-small"},
    {"u10-ack-wrong-cq", "", kHung, {"events-unacknowledged"}, "events-unacknowledged"},
    {"u11-buffer-reuse",
     "",
     66,
     {"send-buffer-changed", "u11-buffer-reuse.c:"},
     "send-buffer-changed"},
    {"u12-port-flap",
     R"("time_scale": 0.01, )" +
         fault(R"("on": "wr", "nth": 2, "do": "port_down", "for": "800ms")"),
     kHung,
     {"RETRY_EXC_ERR", "QP 1 (RC, ERR)"},
     "(RC, ERR)"},
    {"u13-device-removal",
     fault(R"("on": "cm", "match": {"message": "rep"}, "do": "cm_event",
              "event": "DEVICE_REMOVAL")"),
     kAborted,
     {"DEVICE_REMOVAL"},
     "DEVICE_REMOVAL",
     1},
    {"u14-failed-reconnect",
     fault(R"("on": "wr", "nth": 1, "do": "fail", "status": "REM_OP_ERR"},
              {"on": "call", "match": {"verb": "ibv_reg_mr"}, "nth": 4, "do": "errno", "errno": "ENOMEM")"),
     kAborted,
     {"released twice"},
     ", and then ibv_reg_mr",
     1},
    {"u15-early-completion",
     fault(
         R"("on": "call", "match": {"verb": "ibv_post_send"}, "do": "delay_return", "for": "500ms")"),
     kAborted,
     {"for no request"},
     "is slow to return"},
};

std::string path_of(const Example& example, const char* ending = "") {
  return build_path("examples/" + example.name + ending);
}

Words options_of(const Example& example, const TempFolder& folder) {
  const std::string trace =
      R"({"version": 1)" + (example.trace.empty() ? "" : ", " + example.trace) + "}";
  return {"--check", "--report", folder / "run.json", "--trace", trace};
}

TEST_CASE("every example is listed here and in the manual") {
  const std::string manual = read_file(source_path("docs/reference/examples.md"));
  std::set<std::string> present;
  for (const auto& entry : std::filesystem::directory_iterator(source_path("examples"))) {
    if (entry.path().extension() == ".c") present.insert(entry.path().stem());
  }
  for (const Example& example : kExamples) {
    CHECK(present.erase(example.name) == 1);
    CHECK_MESSAGE(manual.find(example.name + ".c") != std::string::npos, example.name);
  }
  CHECK(present.empty());
}

TEST_CASE("each bug is caught") {
  for (const Example& example : kExamples) {
    const TempFolder folder;
    const auto attempt = [&](const char* timeout) {
      Words options = options_of(example, folder);
      options.insert(options.end(), {"--timeout", timeout});
      return run(on_device({path_of(example)}, options));
    };
    // On a busy machine a second may be up before the program has got as far as its bug.
    Result result = attempt("1");
    const auto is_shown = [&](const std::string& clue) { return result.printed(clue); };
    if (result.status == kHung &&
        (example.status != kHung || !std::ranges::all_of(example.clues, is_shown)))
      result = attempt("20");
    INFO(result);
    CHECK(result.status == example.status);
    for (const std::string& clue : example.clues) CHECK_MESSAGE(result.printed(clue), clue);
  }
}

TEST_CASE("each fix is clean under the same trace") {
  for (const Example& example : kExamples) {
    const TempFolder folder;
    Words options = options_of(example, folder);
    // Their kit posts one buffer for all receives.
    options.insert(options.end(), {"--suppress", "buffer-shared"});
    const Result result =
        expect(on_device({path_of(example, "-fixed")}, options), example.fixed_status);
    INFO(result);
    CHECK(!result.printed("shadowverbs: finding"));
    if (example.fixed_status == 0) CHECK(result.err.empty());
  }
}

TEST_SUITE("searches") {
  TEST_CASE("explore finds each bug with no trace") {
    for (const Example& example : kExamples) {
      const TempFolder folder;
      Words words{"explore", "--max-bugs", "1", "-o", folder.path()};
      const bool always_hangs = example.status == kHung && example.trace.empty();
      if (always_hangs) words.insert(words.end(), {"--timeout", "5"});
      words.insert(words.end(), {"--", path_of(example)});
      const Result result = run(shadowverbs(words), {.timeout = std::chrono::minutes(6)});
      INFO(result);
      CHECK(result.status != 0);
      CHECK(result.printed("bug 1: "));
      CHECK(result.printed(example.explored));
    }
  }

  TEST_CASE("explore finds no bug in a fix") {
    for (const Example& example : kExamples) {
      const TempFolder folder;
      expect(shadowverbs({"explore", "--jobs", "2", "--timeout", "20", "-o", folder.path(), "--",
                          path_of(example, "-fixed")}),
             0, "no bug in ", {.timeout = std::chrono::minutes(6)});
    }
  }
}

}  // namespace
}  // namespace sv::test
