#include <nlohmann/json.hpp>

#include "lab.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("hosts");

TEST_CASE("a host sees its own devices, in verbs and in sysfs") {
  const std::string trace =
      trace_with(R"("hosts": ["small", {"name": "large", "devices": ["left", "right"]}])");
  for (const std::string& network : kNetworks) {
    CHECK(output_in({"--trace", trace, "--network", network}, R"(
      for host in small large; do
        on $host 'echo $SHADOWVERBS_HOST $(ls /sys/class/infiniband) $(ibv_devinfo -l | tail -n +2)'
      done
      echo $SHADOWVERBS_HOST $(cat $SHADOWVERBS_HOSTFILE))") ==
          "small shadow0 shadow0\nlarge left right left right\nsmall small large\n");
  }
}

TEST_CASE("stock pairs run between two hosts, through the NICs of both") {
  const Words programs{"ibv_rc_pingpong -n 50 -g 1", "ibv_ud_pingpong -n 50 -s 512 -g 1",
                       "ib_write_bw -F -n 50", "ib_send_lat -F -R -n 50"};
  const std::string counters = R"sh(
    cd /sys/class/infiniband/shadow0/ports/1/counters
    test "$(cat port_xmit_packets)" -ge 50
    test $(on node1 cat /sys/class/infiniband/shadow0/ports/1/counters/port_rcv_packets) -ge 50)sh";
  for (const std::string& network : kNetworks) {
    const Words options{"--hosts", "2", "--network", network, "--profile", "roce"};
    for (const std::string& program : programs) {
      const Result result =
          run_pair(options, program + " -p {port}", program + " -p {port} {server}" + counters);
      INFO(result);
      CHECK(result.status == 0);
    }
    const Result result = run_pair(options, kRpingServer, kRpingClient + counters);
    INFO(result);
    CHECK(result.status == 0);
  }
}

TEST_CASE("each host has a port space, and a name that resolves") {
  for (const std::string& network : kNetworks) {
    output_in({"--hosts", "3", "--network", network}, R"(
      on node2 rping -s -C 1 -p 7174 & two=$!
      on node3 rping -s -C 1 -p 7174 & three=$!
      until rping -c -C 1 -p 7174 -a node3; do sleep 0.05; done
      wait $three
      kill -0 $two
      until rping -c -C 1 -p 7174 -a node2; do sleep 0.05; done
      wait $two)");
  }
}

TEST_CASE("on stands in for ssh") {
  CHECK(output_in({"--hosts", "2"}, R"(
    $SHADOWVERBS_SSH -x -o BatchMode=yes me@node2 echo '$SHADOWVERBS_HOST' '&&' echo more
    on node2 -- echo '$SHADOWVERBS_HOST' -n
    on node2 exit 7 || echo $?)") == "node2\nmore\n$SHADOWVERBS_HOST -n\n7\n");
}

TEST_CASE("hosts connect all to all") {
  const std::string script =
      source_path("tests/cluster/all_to_all.sh") + " " + build_path("tests/cluster/all_to_all");
  CHECK(output_in({"--hosts", "8", "--nics", "8"}, script).starts_with("448 QPs"));
}

TEST_CASE("status and the report show hosts, and the traffic of each link") {
  const TempFolder folder;
  const Result result = run_pair({"--hosts", "2", "--report", folder / "report.json"}, kRpingServer,
                                 kRpingClient + std::string(" && $0 status"));
  INFO(result);
  CHECK(result.status == 0);
  CHECK(result.printed("node1"));
  CHECK(result.printed("node2"));
  const auto hosts = nlohmann::json::parse(read_file(folder / "report.json"))["hosts"];
  REQUIRE(hosts.size() == 2);
  CHECK(hosts[1]["name"] == "node2");
  CHECK(hosts[1]["links"][0]["bytes_sent"] > 0);
}

TEST_CASE("a mistake in a topology is refused, with its cause") {
  const std::pair<std::string, std::string> mistakes[] = {
      {R"("hosts": ["a", "a"])", R"(two hosts are named "a")"},
      {R"("hosts": 2, "devices": [{"addresses": ["10.0.0.1"]}])",
       "the address 10.0.0.1 is used twice: by node1/shadow0 and by node2/shadow0"},
      {R"("hosts": 129)", "128"},
      {R"("hosts": 128, "nics": 5)", "512 devices at most"},
      {R"("hosts": ["../up"])", "cannot name a host"},
      {R"("hosts": 2, "faults": [{"on": "time", "match": {"host": "node3"}, "do": "host_crash"}])",
       R"(unknown host "node3")"},
      {R"("faults": [{"on": "time", "do": "host_crash"}])", "needs hosts"},
      {R"("devices": [{"link": {"rate": "fast"}}])", "expected a rate"},
      {R"("devices": [{"pci": "3b:00.0"}])", "is not a PCI address"},
  };
  for (const auto& [members, cause] : mistakes) {
    const Result result = in_cluster({"--trace", trace_with(members)}, "true");
    INFO(result);
    CHECK(result.status == 125);
    CHECK(result.printed(cause));
  }
  CHECK(in_cluster({"--hosts", "2"}, "on node3 true").printed(R"(unknown host "node3")"));
  CHECK(in_cluster({}, "on node1 true").printed("made without --hosts"));
}

TEST_SUITE_END();

TEST_CASE("in namespaces, each host has a name, and a netdev for each port" *
          doctest::test_suite("namespaces")) {
  SKIP_UNLESS(has_namespaces(), "network namespaces");
  CHECK(output_in({"--hosts", "3", "--nics", "2", "--profile", "roce-dual"}, R"sh(
    on node3 'uname -n
      ip -4 -o address show scope global | while read -r _ name _ address _; do echo $name $address; done
      rdma link | grep -o "shadow.*ACTIVE\|netdev eth."
      cd /sys/class/infiniband/shadow1
      ls device/net
      cat ports/1/gids/3 ports/1/gid_attrs/types/3 ports/1/gid_attrs/ndevs/3')sh") ==
        "node3\neth0 10.1.0.3/24\neth1 10.1.1.3/24\n"
        "shadow0/1 state ACTIVE\nnetdev eth0\nshadow1/1 state ACTIVE\nnetdev eth1\n"
        "eth1\n0000:0000:0000:0000:0000:ffff:0a01:0103\nRoCE v2\neth1\n");
}

// Two network namespaces that are joined by a veth pair stand for the containers.
TEST_CASE("containers join a fabric under their own names and addresses" *
          doctest::test_suite("containers")) {
  SKIP_UNLESS(has_namespaces(), "network namespaces");
  const std::string script = R"sh(PATH=$PATH:/usr/sbin:/sbin
    unshare --net sleep 60 & far=$!
    trap 'kill $far' EXIT
    while [ "$(readlink /proc/$far/ns/net)" = "$(readlink /proc/self/ns/net)" ]; do sleep 0.01; done
    there() { nsenter --target $far --net "$@"; }
    ip link add eth0 type veth peer name eth0 netns $far
    ip address add 198.51.100.1/24 dev eth0
    ip link set eth0 up
    there ip address add 198.51.100.2/24 dev eth0
    there ip link set eth0 up
    "$0" run --fabric lab-$$ --host server --profile roce --timeout 30 -- rping -s -C 5 & server=$!
    until there "$0" run --fabric lab-$$ --host client --profile roce -- sh -c \
        'cat /sys/class/infiniband/shadow0/ports/1/gids/1 && rping -c -C 5 -a 198.51.100.1'; do
      kill -0 $server
    done
    wait $server
    "$0" run --fabric lab-$$ --host one -- "$0" run --fabric lab-$$ --host two -- true)sh";
  const Result result = run(
      {"unshare", "--user", "--map-root-user", "--net", "sh", "-ec", script, shadowverbs_path()});
  INFO(result);
  CHECK(result.printed("ffff:c633:6402"));
  CHECK(result.printed(
      "the address 198.51.100.1 is used twice: by one/shadow0 port 1 and by eth0 of two"));
}

}  // namespace
}  // namespace sv::test
