// The programs of Debian's perftest, unmodified and unprivileged.
#include <doctest/doctest.h>

#include "stock_program.h"

namespace sv::test {
namespace {

struct Program {
  Words command;
  uint64_t default_size;
  uint64_t largest_size;  // with -a; 0 if it has only one
};

constexpr uint64_t kDefaultMtu = 4096;
constexpr uint64_t kRoceMtu = 1024;
constexpr uint64_t kLargest = 8 << 20;

std::vector<Program> programs(uint64_t mtu = kDefaultMtu) {
  return {{{"ib_send_lat"}, 2, kLargest},
          {{"ib_send_bw"}, 65536, kLargest},
          {{"ib_send_lat", "-c", "UD"}, 2, mtu},
          {{"ib_send_bw", "-c", "UD"}, mtu, mtu},
          {{"ib_write_lat"}, 2, kLargest},
          {{"ib_write_bw"}, 65536, kLargest},
          {{"ib_read_lat"}, 2, kLargest},
          {{"ib_read_bw"}, 65536, kLargest},
          {{"ib_atomic_lat"}, 8, 0},
          {{"ib_atomic_bw"}, 8, 0}};
}

// 300 iterations go round the default send queue of 128 more than twice.
void check_at_default_sizes(const Words& options, uint64_t mtu = kDefaultMtu) {
  for (Program& program : programs(mtu)) {
    program.command.insert(program.command.end(), {"-n", "300"});
    check_perftest(program.command, {program.default_size}, options);
  }
}

TEST_CASE("the perftest programs pass") { check_at_default_sizes({}); }

TEST_CASE("ib_write_bw reports the status that a trace gives its 100th WRITE") {
  const std::string trace = R"({"version": 1, "faults": [
    {"on": "wr", "match": {"opcode": "RDMA_WRITE"}, "nth": 100,
     "do": "fail", "status": "REM_ACCESS_ERR"}]})";
  const PairResult result = run_both_sides({"ib_write_bw"}, {"--trace", trace});
  INFO(result);
  CHECK(result.client.status == 1);
  CHECK(result.client.printed("Failed status 10:"));
  CHECK(measured_sizes(result.client).empty());
}

TEST_SUITE("slow") {
  TEST_CASE("the perftest programs pass at every size") {
    for (Program& program : programs()) {
      if (program.largest_size == 0) continue;
      std::vector<uint64_t> sizes;
      for (uint64_t size = 2; size <= program.largest_size; size *= 2) sizes.push_back(size);
      program.command.insert(program.command.end(), {"-a", "-n", "10"});
      check_perftest(program.command, sizes);
    }
  }

  TEST_CASE("the perftest programs pass on RoCE") {
    check_at_default_sizes({"--profile", "roce"}, kRoceMtu);
  }

  // The suppressed note is true of the client of ib_send_bw and the server of ib_atomic_lat.
  TEST_CASE("--check finds nothing false in the perftest programs") {
    check_at_default_sizes({"--check", "--suppress", "objects-leaked,buffer-shared,locked-memory"});
  }

  TEST_CASE("the perftest programs pass under every schedule and under strict") {
    check_at_default_sizes({"--schedule", "lazy"});
    check_at_default_sizes({"--schedule", "random"});
    check_at_default_sizes({"--profile", "strict"});
  }
}

}  // namespace
}  // namespace sv::test
