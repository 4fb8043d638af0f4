#include <doctest/doctest.h>

#include "stack.h"
#include "support/files.h"

namespace sv::test {
namespace {

constexpr uint64_t kIterations = 200;

// rc_verbs connects through ud_verbs.
Job perftest(const std::string& transport, const std::string& test, uint64_t size,
             const Words& options = {}) {
  const std::string command = "ucx_perftest -p {port} -w 10 -n " + std::to_string(kIterations) +
                              " -s " + std::to_string(size) + " -t " + test;
  return {command,
          command + " 127.0.0.1",
          options,
          {"UCX_TLS=" + transport + ",ud_verbs:aux", "UCX_NET_DEVICES=shadow0:1"}};
}

TEST_SUITE_BEGIN("ucx");

TEST_CASE("ucx_info lists both transports") {
  const Outcome outcome = check_job({.client = "ucx_info -d"}, 0);
  CHECK(outcome.printed("Device: shadow0:1"));
  CHECK(outcome.printed("Transport: rc_verbs"));
  CHECK(outcome.printed("Transport: ud_verbs"));
}

TEST_CASE("ucx_perftest") {
  for (const std::string transport : {"rc_verbs", "ud_verbs"}) {
    const bool is_one_sided = transport == "rc_verbs";
    check_job(perftest(transport, "tag_lat", 64), 2 * kIterations * 64);
    check_job(perftest(transport, "tag_bw", 1 << 18), kIterations << 18);
    const Outcome put = check_job(perftest(transport, "ucp_put_bw", 8192), kIterations * 8192);
    const Outcome get = check_job(perftest(transport, "ucp_get", 8192), kIterations * 8192);
    CHECK((put.counter("rx_write_requests") >= kIterations) == is_one_sided);
    CHECK((get.counter("rx_read_requests") >= kIterations) == is_one_sided);
    for (const std::string atomic : {"ucp_fadd", "ucp_cswap"}) {
      check_job(perftest(transport, atomic, 8), kIterations * 8);
    }
  }
}

// UCP wants more atomic operations than verbs have, so above it sends messages in their place.
TEST_CASE("ucx_perftest uses the device's atomics through UCT") {
  for (const std::string atomic : {"fadd", "cswap"}) {
    const Outcome outcome =
        check_job(perftest("rc_verbs", atomic + " -x rc_verbs -d shadow0:1", 8), 0);
    CHECK(outcome.counter("rx_atomic_requests") >= kIterations);
  }
}

TEST_CASE("ucx_perftest on RoCE") {
  for (const std::string transport : {"rc_verbs", "ud_verbs"}) {
    check_job(perftest(transport, "tag_bw", 65536, {"--profile", "roce"}), kIterations * 65536);
  }
}

TEST_CASE("UCX survives the loss of 1% of packets") {
  const Words lossy{"--trace", R"({"version": 1, "time_scale": 0.01, "faults": [
    {"on": "packet", "probability": 0.01, "do": "drop"}]})"};
  for (const std::string transport : {"rc_verbs", "ud_verbs"}) {
    check_job(perftest(transport, "tag_bw", 16384, lossy), kIterations * 16384);
  }
}

TEST_CASE("UCX reports a partition") {
  const Outcome outcome = run_job(perftest("rc_verbs", "tag_bw", 1024, {"--trace", R"({"version": 1,
    "time_scale": 0.01, "faults": [
    {"on": "wr", "match": {"qp_type": "RC"}, "nth": 50, "per": "run", "do": "partition"}]})"}));
  INFO(static_cast<const Result&>(outcome));
  CHECK(outcome.status != kTimedOut);
  CHECK(outcome.status != 0);
  CHECK(outcome.printed("retry counter exceeded"));
}

TEST_SUITE_END();

// Debian's configuration turns the UCX layer off, so it is named here.
TEST_CASE("Open MPI over UCX" * doctest::test_suite("mpi")) {
  const Outcome outcome = check_job(
      {.client = "mpirun --allow-run-as-root --oversubscribe -np 4 --mca pml ucx --mca btl self "
                 "--mca pml_ucx_tls any --mca pml_ucx_devices any --mca mpi_yield_when_idle 1 " +
                 build_path("tests/stacks/mpi_collectives"),
       .environment = {"UCX_TLS=rc_verbs,ud_verbs:aux,self", "UCX_NET_DEVICES=shadow0:1"}},
      12 << 20);
  for (const std::string rank : {"0", "1", "2", "3"}) {
    CHECK(outcome.printed("rank " + rank + " of 4: 0 wrong"));
  }
}

}  // namespace
}  // namespace sv::test
