// The shipped fault traces, against stock programs in two processes.
#include <doctest/doctest.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <set>

#include "support/files.h"
#include "support/process.h"
#include "tools/trace/json/node.h"

namespace sv::test {
namespace {

struct Program {
  std::string server;
  std::string client;
};

Program with_localhost(const std::string& server) { return {server, server + " localhost"}; }

const Program kPingpong = with_localhost("ibv_rc_pingpong -c -e -p {port}");
const Program kAcrossHosts{kPingpong.server + " -g 0", kPingpong.server + " -g 0 {server}"};
const Program kByAddress{kPingpong.server + " -g 3", kPingpong.server + " -g 3 {server}"};
const Program kWrites = with_localhost("ib_write_bw -F -n 500 -s 64 -p {port}");
const Program kRping{"rping -s -V -C 200 -a 127.0.0.1 -p {port}",
                     "rping -c -V -C 200 -a 127.0.0.1 -p {port}"};

constexpr const char* kRetryExceeded = "Failed status transport retry counter exceeded (12)";
constexpr const char* kFlushed = "Failed status Work Request Flushed Error";

Words command_for(const Program& program, Words options) {
  options.insert(options.end(), {"--server", program.server});
  return on_device({"sh", "-c", "exec " + program.client}, options);
}

Result run_under(const std::string& trace, const Program& program, Words options = {}) {
  options.insert(options.end(), {"--trace", trace});
  return run(command_for(program, options), {.unprivileged = true});
}

TEST_CASE("ibv_rc_pingpong passes under 1% loss, duplication and reordering") {
  const Result result = run_under("bad-network", kPingpong);
  INFO(result);
  CHECK(result.status == 0);  // so each of the three rules has fired
  CHECK(result.printed("1000 iters"));
  CHECK_FALSE(result.printed("invalid data"));
}

TEST_CASE("ibv_rc_pingpong reports retry exceeded under a partition") {
  const Result result = run_under("partition", kPingpong);
  INFO(result);
  CHECK(result.status == 1);
  CHECK(result.printed(kRetryExceeded));
  CHECK(result.printed("to repeat: shadowverbs run --trace partition"));
}

// Sorted, since it is each stream's list that is repeatable, not how the streams interleave.
Words decisions_under(const std::string& seed) {
  const TempFolder folder;
  const Program brief = with_localhost("ibv_rc_pingpong -c -e -n 100 -p {port}");
  const Result result =
      run(command_for(brief, {"--trace", source_path("tests/faults/chancy.json"), "--seed", seed,
                              "--report", folder / "report.json"}));
  INFO(result);
  REQUIRE(result.status == 0);
  const tools::json::Node report = tools::json::parse(read_file(folder / "report.json"));
  Words decisions;
  for (const tools::json::Node& decision : report.find("decisions")->value.items) {
    decisions.push_back(tools::json::on_one_line(decision));
  }
  std::sort(decisions.begin(), decisions.end());
  return decisions;
}

void check_one_list(int runs) {
  const Words first = decisions_under("1");
  CHECK(first.size() > 50);
  for (int round = 1; round < runs; ++round) REQUIRE(decisions_under("1") == first);
  CHECK(decisions_under("2") != first);
}

TEST_CASE("one seed gives one list of decisions") { check_one_list(3); }

TEST_CASE("one seed gives one list of decisions in 100 runs" * doctest::test_suite("slow")) {
  check_one_list(100);
}

// A side that only waits for its failed peer may wait for ever, so the end is not waited for.
void check_shows(const Words& command, const char* text) {
  Process process(command);
  const bool shown = process.wait_for_output(text);
  process.signal(SIGTERM);
  const Result result = process.wait();
  INFO(result);
  CHECK(shown);
}

// Armed once the connection is up, since a loaded machine may take more than its second for that.
TEST_CASE("forced-disconnect ends a running connection" * doctest::test_suite("slow")) {
  const std::string script = R"(
    rping -c -a 127.0.0.1 -p "$1" &
    "$0" inject --wait busy '{"name": "busy", "on": "wr", "nth": 5, "do": "delay", "for": "1us"}'
    "$0" inject forced-disconnect
    wait $!)";
  check_shows(on_device({"sh", "-c", script, shadowverbs_path(), "{port}"},
                        {"--server", "rping -s -a 127.0.0.1 -p {port}"}),
              "client DISCONNECT EVENT");
}

struct Effect {
  const char* trace;
  const Program& program;
  const char* shown;  // null: the run passes, and so its rules have fired
};

TEST_CASE("each shipped fault trace has its effect" * doctest::test_suite("slow")) {
  const Effect effects[] = {
      {"address-change", kRping, "RDMA_CM_EVENT_ADDR_CHANGE"},
      {"address-error", kRping, "RDMA_CM_EVENT_ADDR_ERROR"},
      {"address-flap", kByAddress, kRetryExceeded},
      {"bad-network", kPingpong, nullptr},
      {"brief-partition", kPingpong, nullptr},
      {"connection-rejected", kRping, "RDMA_CM_EVENT_REJECTED, error 28"},
      {"connection-slow", kRping, nullptr},
      {"connection-timeout", kRping, "RDMA_CM_EVENT_UNREACHABLE"},
      {"cq-overrun", kPingpong, "poll CQ failed"},
      {"device-fatal", kPingpong, kFlushed},
      {"device-removal", kRping, "cma detected device removal"},
      {"device-replug", kPingpong, kFlushed},
      {"device-reset", kPingpong, kFlushed},
      {"host-crash", kAcrossHosts, "SIGKILL"},
      {"host-down", kPingpong, kRetryExceeded},
      {"host-freeze", kAcrossHosts, nullptr},
      {"host-partition", kAcrossHosts, kRetryExceeded},
      {"late-receives", kPingpong, nullptr},
      {"late-send-completions", kPingpong, nullptr},
      {"link-degraded", kPingpong, nullptr},
      {"local-protection-error", kPingpong, "Failed status local protection error"},
      {"lost-acks", kPingpong, kRetryExceeded},
      {"lost-wakeup", kPingpong, nullptr},
      {"one-way-partition", kPingpong, kRetryExceeded},
      {"packet-duplication", kPingpong, nullptr},
      {"packet-loss", kPingpong, nullptr},
      {"packet-reordering", kPingpong, nullptr},
      {"partition", kPingpong, kRetryExceeded},
      {"port-down", kPingpong, kRetryExceeded},
      {"port-flap", kPingpong, nullptr},
      {"port-flapping", kPingpong, nullptr},
      {"qp-fatal", kPingpong, kFlushed},
      {"rail-down", kAcrossHosts, kRetryExceeded},
      {"receive-too-short", kPingpong, "Failed status local length error"},
      {"receiver-not-ready", kPingpong, nullptr},
      {"registration-fails", kPingpong, "Couldn't register MR"},
      {"remote-access-error", kWrites, "Failed status 10"},
      {"retry-exceeded", kPingpong, kRetryExceeded},
      {"rnr-retry-exceeded", kPingpong, "Failed status RNR retry counter exceeded"},
      {"route-error", kRping, "RDMA_CM_EVENT_ROUTE_ERROR"},
      {"send-queue-full", kPingpong, "Couldn't post send"},
      // The bit is in the remote key that the client advertises.
      {"silent-corruption", kRping, "cq completion failed status 10"},
      {"slow-network", kPingpong, nullptr},
  };
  std::set<std::string> untried;
  for (const auto& entry : std::filesystem::directory_iterator(source_path("traces"))) {
    if (entry.path().extension() == ".json") untried.insert(entry.path().stem());
  }
  untried.erase("forced-disconnect");
  for (const Effect& effect : effects) {
    untried.erase(effect.trace);
    CAPTURE(std::string(effect.trace));
    if (effect.shown == nullptr) {
      const Result result = run_under(effect.trace, effect.program);
      INFO(result);
      CHECK(result.status == 0);
      continue;
    }
    check_shows(command_for(effect.program, {"--trace", effect.trace}), effect.shown);
  }
  CHECK(untried.empty());
}

}  // namespace
}  // namespace sv::test
