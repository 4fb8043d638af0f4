// The programs that come with librdmacm.
#include <doctest/doctest.h>
#include "stack.h"
#include "support/files.h"

namespace sv::test {
namespace {

Job rping(const std::string& host, const Words& options) {
  const std::string common = " -V -C 100 -S 16384 -p {port} -a " + host;
  return {.server = "rping -s" + common,
          .client = "rping -c" + common,
          .options = options,
          .true_findings = {"send-buffer-changed"}};
}

constexpr uint64_t kRpingBytes = 2 * 100 * 16384;

TEST_SUITE_BEGIN("librdmacm");

TEST_CASE("rping") {
  for (const Job& job : {rping("127.0.0.1", {}), rping("::1", {"--profile", "roce"}),
                         rping("127.0.0.1", {"--schedule", "random"})}) {
    const Outcome outcome = check_job(job, kRpingBytes);
    CHECK(outcome.counter("rx_read_requests") >= 100);
    CHECK(outcome.counter("rx_write_requests") >= 100);
  }
}

TEST_CASE("rping survives the loss of 1% of packets") {
  check_job(rping("127.0.0.1", {"--trace", R"({"version": 1, "time_scale": 0.05, "faults": [
    {"on": "packet", "probability": 0.01, "do": "drop"}]})"}),
            kRpingBytes);
}

TEST_CASE("rping reports a partition") {
  Job job = rping("127.0.0.1",
                  {"--stop-server", "--trace", R"({"version": 1, "time_scale": 0.02, "faults": [
    {"on": "wr", "match": {"process": 2}, "nth": 20, "do": "partition"}]})"});
  const Outcome outcome = run_job(job);
  INFO(static_cast<const Result&>(outcome));
  CHECK(outcome.status != kTimedOut);
  CHECK(outcome.printed("cq completion failed status 12"));
}

TEST_CASE("ucmatose") {
  for (const std::string flags : {"", " -m", " -P ib"}) {
    const std::string command = "ucmatose -c 4 -C 20 -S 1000 -p {port}" + flags;
    check_job({command, command + " -s 127.0.0.1"}, 2 * 4 * 20 * 1000);
  }
}

TEST_CASE("udaddy") {
  for (const std::string profile : {"default", "roce"}) {
    const std::string command = "udaddy -c 2 -C 20 -S 1000";
    check_job(
        {.server = command, .client = command + " -s 127.0.0.1", .options = {"--profile", profile}},
        2 * 2 * 20 * 1000);
  }
}

TEST_CASE("rdma_server and rdma_client") {
  check_job({"rdma_server -p {port}", "rdma_client -s 127.0.0.1 -p {port}"}, 2 * 16);
}

TEST_CASE("rstream") {
  for (const std::string mode : {"blocking", "nonblocking"}) {
    const std::string command = "rstream -T verify -I 2 -C 10 -S 65536 -p {port} -T " + mode;
    check_job({command, command + " -s 127.0.0.1"}, 2 * 2 * 10 * 65536);
  }
}

// Only the server polls: a client that did would take the server's shutdown for an error, if that
// came before it had read the last bytes.
TEST_CASE("rstream with rpoll") {
  const std::string command = "rstream -T verify -I 2 -C 10 -S 65536 -p {port}";
  check_job({command + " -T async", command + " -T blocking -s 127.0.0.1"}, 2 * 2 * 10 * 65536);
}

TEST_CASE("rcopy") {
  const TempFolder folder;
  std::string contents;
  for (int line = 0; contents.size() < 3'000'000; ++line) contents += std::to_string(line) + "\n";
  const std::string source = folder.write("source", contents);
  check_job({"rcopy -p {port}",
             "rcopy " + source + " 127.0.0.1:" + folder / "copy" + " -p {port}",
             {"--stop-server"}},
            contents.size());
  CHECK((read_file(folder / "copy") == contents));
}

TEST_SUITE_END();

// Both sides sleep for three seconds after joining, and the receiver listens on no port.
TEST_CASE("mckey" * doctest::test_suite("multicast")) {
  for (const std::string profile : {"default", "roce"}) {
    const std::string command = "mckey -m 239.1.2.3 -b 127.0.0.1 -C 20 -S 1000";
    const Outcome outcome = check_job({.server = command,
                                       .client = command + " -s -o",
                                       .options = {"--wait-for", "nothing", "--profile", profile}},
                                      20 * 1000);
    CHECK(outcome.counter("multicast_rcv_packets") >= 20);
  }
}

}  // namespace
}  // namespace sv::test
