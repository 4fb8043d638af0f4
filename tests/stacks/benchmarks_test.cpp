#include <doctest/doctest.h>

#include "stack.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("benchmarks");

TEST_CASE("perftest through the connection manager") {
  for (const std::string program : {"ib_send_bw", "ib_write_bw", "ib_read_bw", "ib_send_lat",
                                    "ib_write_lat", "ib_read_lat", "ib_send_bw -c UD"}) {
    const std::string command = program + " -R -F -n 200 -s 2048 -p {port}";
    check_job({command, command + " 127.0.0.1"}, 200 * 2048);
  }
}

TEST_CASE("qperf") {
  for (const std::string tests : {"rc_bw rc_rdma_write_bw rc_rdma_read_bw uc_bw ud_lat",
                                  "-cm1 rc_bw rc_rdma_write_bw rc_rdma_read_bw"}) {
    const Outcome outcome = check_job(
        {"qperf -lp {port}", "qperf -lp {port} 127.0.0.1 -t 1 -m 2048 " + tests, {"--stop-server"}},
        100 * 2048);
    CHECK(outcome.counter("rx_write_requests") > 0);
    CHECK(outcome.counter("rx_read_requests") > 0);
  }
}

// fio connects with no RNR retries, so the server posts a receive for every block.
TEST_CASE("fio") {
  const std::string common = "fio --name=job --ioengine=rdma --port={port} --bs=64k --size=4m";
  const std::string client = common + " --rw=write --iodepth=4 --hostname=127.0.0.1 --verb=";
  for (const std::string verb : {"write", "read", "send"}) {
    check_job({common + " --rw=read --iodepth=64", client + verb}, 4 << 20);
  }
}

TEST_SUITE_END();

}  // namespace
}  // namespace sv::test
