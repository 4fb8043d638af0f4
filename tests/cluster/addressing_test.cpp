#include "lab.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("addressing");

// Each end is a device's number and a GID's index. Those of roce-dual are link-local v1 and v2,
// then IPv4 v1 and v2.
Result pingpong(const std::string& rails, const std::string& server, const std::string& client) {
  const auto end = [](const std::string& words) {
    return "ibv_rc_pingpong -n 5 -p {port} -d shadow" + words;
  };
  return run_pair({"--hosts", "2", "--nics", "2", "--rails", rails, "--profile", "roce-dual",
                   "--time-scale", "0.01"},
                  end(server), end(client) + " {server}");
}

TEST_CASE("a GID reaches as far as its kind does") {
  struct Path {
    const char* rails;
    const char* server;
    const char* client;
    const char* obstacle;  // null: it works
  };
  const Path paths[] = {
      {"separate", "0 -g 0", "0 -g 0", nullptr},
      {"separate", "1 -g 2", "1 -g 2", nullptr},
      {"separate", "1 -g 3", "1 -g 3", nullptr},
      {"routed", "0 -g 3", "1 -g 3", nullptr},
      {"separate", "0 -g 3", "1 -g 3", "Failed to modify QP to RTR"},
      {"routed", "0 -g 1", "1 -g 1", "link-local"},
      {"routed", "0 -g 2", "1 -g 2", "v1"},
  };
  for (const Path& path : paths) {
    const Result result = pingpong(path.rails, path.server, path.client);
    INFO(result);
    CHECK((result.status == 0) == (path.obstacle == nullptr));
    if (path.obstacle != nullptr) CHECK(result.printed(path.obstacle));
  }
}

TEST_CASE("a client's source is its own NIC on the server's rail") {
  for (const std::string& network : kNetworks) {
    CHECK(
        output_in({"--hosts", "2", "--nics", "2", "--profile", "roce", "--network", network}, R"sh(
      on node2 rping -s -C 3 &
      gid=$(on node2 cat /sys/class/infiniband/shadow1/ports/1/gids/1)
      address=$(printf %d.%d.%d.%d $(echo $gid | cut -d: -f7,8 | tr -d : | sed 's/../0x& /g'))
      until rping -c -C 3 -a $address; do sleep 0.05; done
      wait
      grep -vx 0 /sys/class/infiniband/*/ports/1/counters/port_xmit_packets | cut -d/ -f5)sh") ==
        "shadow1\n");
  }
}

TEST_CASE("rping fails across a partition between its hosts") {
  const std::string trace = trace_with(R"("hosts": 2, "time_scale": 0.001,
    "faults": [{"on": "time", "do": "partition", "from": "node1", "to": "node2"}])");
  for (const std::string& network : kNetworks) {
    const Result result =
        run_pair({"--trace", trace, "--network", network}, kRpingServer, kRpingClient);
    INFO(result);
    CHECK(result.status != 0);
    CHECK(result.printed("RDMA_CM_EVENT_"));
    CHECK_FALSE(result.printed("ESTABLISHED"));
  }
}

TEST_CASE("hosts can keep an IPv6 address at different indexes") {
  SKIP_UNLESS(has_namespaces(), "network namespaces");
  const std::string trace = trace_with(R"("profile": "roce", "hosts": [
    {"devices": [{"gids": ["link_local", "ipv6", "ipv4"]}]},
    {"devices": [{"gids": ["link_local", "empty", "empty", "ipv6", "ipv4"]}]}])");
  const Result result = run_pair({"--trace", trace}, "ibv_rc_pingpong -n 5 -p {port} -g 1",
                                 "ibv_rc_pingpong -n 5 -p {port} -g 3 {server}");
  INFO(result);
  CHECK(result.printed("GID fd00:1::2"));
  CHECK(result.status == 0);
}

TEST_SUITE_END();

}  // namespace
}  // namespace sv::test
