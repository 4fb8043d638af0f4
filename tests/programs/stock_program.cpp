#include "stock_program.h"

#include <doctest/doctest.h>

#include <sstream>

namespace sv::test {
namespace {

PairResult run_once(const Words& command, const Words& options) {
  const uint16_t port = free_port();
  Words server = command;
  server.insert(server.end(), {"-p", std::to_string(port)});
  Words client = server;
  client.emplace_back("127.0.0.1");
  return run_pair({.server = server, .client = client, .port = port, .options = options});
}

bool either_printed(const PairResult& result, std::string_view text) {
  return result.server.printed(text) || result.client.printed(text);
}

void check_quiet_success(const PairResult& result) {
  CHECK(result.server.status == 0);
  CHECK(result.client.status == 0);
  CHECK_FALSE(either_printed(result, "shadowverbs:"));
}

}  // namespace

PairResult run_both_sides(const Words& command, const Words& options) {
  // perftest measures the processor's clock, and gives up if it is preempted at a bad moment.
  constexpr int kMostAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    PairResult result = run_once(command, options);
    if (attempt == kMostAttempts || !either_printed(result, "Can't produce a report")) {
      return result;
    }
  }
}

std::vector<uint64_t> measured_sizes(const Result& result) {
  std::vector<uint64_t> sizes;
  std::istringstream lines(result.out);
  for (std::string line; std::getline(lines, line);) {
    uint64_t size = 0;
    uint64_t iterations = 0;
    if (std::istringstream(line) >> size >> iterations) sizes.push_back(size);
  }
  return sizes;
}

void check_pingpong(Words command, const Words& options) {
  command.insert(command.end(), {"-n", "50"});
  const PairResult result = run_both_sides(command, options);
  INFO(result);
  check_quiet_success(result);
  CHECK(result.client.printed(command[0] == "ibv_xsrq_pingpong" ? "success" : "50 iters in"));
  // With -c the server says this of a wrong byte, but still exits with 0.
  CHECK_FALSE(result.server.printed("invalid data"));
}

void check_perftest(const Words& command, const std::vector<uint64_t>& sizes,
                    const Words& options) {
  const PairResult result = run_both_sides(command, options);
  INFO(result);
  check_quiet_success(result);
  CHECK(measured_sizes(result.client) == sizes);
}

}  // namespace sv::test
