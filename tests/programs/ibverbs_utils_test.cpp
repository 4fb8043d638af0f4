// The programs of Debian's ibverbs-utils, unmodified and unprivileged.
#include <doctest/doctest.h>

#include "stock_program.h"

namespace sv::test {
namespace {

const Launch kUnprivileged{.unprivileged = true};

void check_pingpongs(const Words& options, const Words& flags = {}) {
  const std::vector<Words> commands{
      {"ibv_rc_pingpong", "-c"},  {"ibv_rc_pingpong", "-c", "-e"},  {"ibv_rc_pingpong", "-c", "-N"},
      {"ibv_ud_pingpong", "-c"},  {"ibv_ud_pingpong", "-c", "-e"},  {"ibv_uc_pingpong", "-c"},
      {"ibv_srq_pingpong", "-c"}, {"ibv_srq_pingpong", "-c", "-e"}, {"ibv_xsrq_pingpong"},
      {"ibv_xsrq_pingpong", "-e"}};
  for (Words command : commands) {
    command.insert(command.end(), flags.begin(), flags.end());
    check_pingpong(command, options);
  }
}

TEST_CASE("ibv_devices lists the device") {
  const Result result = run(on_device({"ibv_devices"}), kUnprivileged);
  INFO(result);
  CHECK(result.status == 0);
  CHECK(result.printed("shadow0"));
}

TEST_CASE("ibv_devinfo -v shows an active port with a GID") {
  for (const auto& [profile, link_layer] :
       {std::pair{"default", "InfiniBand\n"}, {"roce", "Ethernet\n"}}) {
    const Result result =
        run(on_device({"ibv_devinfo", "-v"}, {"--profile", profile}), kUnprivileged);
    INFO(result);
    CHECK(result.status == 0);
    CHECK(result.printed("PORT_ACTIVE"));
    CHECK(result.printed(std::string("link_layer:\t\t") + link_layer));
    CHECK(result.printed("GID[  0]"));
    CHECK(result.err.empty());
  }
}

TEST_CASE("the pingpong programs pass") { check_pingpongs({}); }

TEST_CASE("the pingpong programs pass on RoCE, given a GID") {
  check_pingpongs({"--profile", "roce"}, {"-g", "0"});
}

TEST_CASE("ibv_rc_pingpong passes with on-demand paging, time stamps and device memory") {
  for (const Words& flags : {Words{"-o"}, {"-o", "-O", "-P"}, {"-t"}, {"-j"}, {"-s", "1048576"}}) {
    Words command{"ibv_rc_pingpong", "-c"};
    command.insert(command.end(), flags.begin(), flags.end());
    check_pingpong(command);
  }
}

TEST_CASE("ibv_rc_pingpong passes with libibverbs' fork protection, on each kind of memory") {
  for (const char* flag : {"-c", "-o", "-j"}) {
    check_pingpong({"env", "RDMAV_FORK_SAFE=1", "ibv_rc_pingpong", flag});
  }
}

// The suppressed note is true: they destroy their QPs with receives still posted.
TEST_CASE("--check finds nothing false in the pingpong programs") {
  check_pingpongs({"--check", "--suppress", "qp-destroyed-busy,buffer-shared"});
}

TEST_CASE("the pingpong programs pass under every schedule and under strict" *
          doctest::test_suite("slow")) {
  check_pingpongs({"--schedule", "lazy"});
  check_pingpongs({"--schedule", "random"});
  check_pingpongs({"--profile", "strict"});
}

TEST_CASE("ibv_asyncwatch sees the port go down and come back") {
  const std::string fabric = unique_fabric_name();
  const Process watcher(on_device({"ibv_asyncwatch"}, {"--fabric", fabric}), kUnprivileged);
  REQUIRE(watcher.wait_for_output("async event FD"));
  const Result injected =
      run(shadowverbs({"inject", "--fabric", fabric,
                       R"({"on": "time", "at": "0ms", "do": "port_down", "for": "10ms"})"}),
          kUnprivileged);
  INFO(injected);
  REQUIRE(injected.status == 0);
  CHECK(watcher.wait_for_output("IBV_EVENT_PORT_ERR"));
  CHECK(watcher.wait_for_output("IBV_EVENT_PORT_ACTIVE"));
}

}  // namespace
}  // namespace sv::test
