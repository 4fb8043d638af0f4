#include "lab.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("outages");

// A command that injects a rule which acts at once.
std::string now(const std::string& members) {
  return R"(inject '{"name": "it", "on": "time", )" + members + "}'\n";
}

const std::string kPing = R"sh(
  ping() {
    on node2 rping -s -C 3 &
    until rping -c -C 3 -a node2 2>/dev/null; do sleep 0.05; done
    wait $!
  }
  )sh";

TEST_CASE("a crash kills all that runs on a host, and the host comes back") {
  for (const std::string& network : kNetworks) {
    const TempFolder folder;
    CHECK(output_in({"--hosts", "2", "--network", network}, kPing + "cd " + folder.path() + R"(
      on node2 'touch began; sleep 60' & bystander=$!
      until [ -e began ]; do sleep 0.01; done
      )" + now(R"("match": {"host": "node2"}, "do": "host_crash")") +
                                                                R"(
      wait $bystander || echo $?
      on node2 true || echo $?
      inject --remove it
      ping)") == "137\n255\n");
  }
}

TEST_CASE("a frozen host's processes stand still, and then go on") {
  const TempFolder folder;
  CHECK(output_in({"--hosts", "2"}, "cd " + folder.path() + R"(
    mkfifo pipe
    on node2 'echo $$ > pid; read word < pipe; echo $word' &
    until [ -s pid ]; do sleep 0.01; done
    )" + now(R"("match": {"host": "node2"}, "do": "host_freeze")") +
                                        R"(
    until grep -q stopped /proc/$(cat pid)/status; do sleep 0.01; done
    echo ended > pipe &
    echo thawing
    inject --remove it
    wait)") == "thawing\nended\n");
}

TEST_CASE("a device that has failed works after a reset") {
  output_in({"--hosts", "2"}, kPing + now(R"("do": "device_fatal")") + "inject --remove it\n" +
                                  now(R"("do": "device_reset", "for": "1ms")") + "sleep 0.1; ping");
}

TEST_CASE("a device that is removed leaves its host's list, until it is added") {
  CHECK(
      output_in({"--hosts", "2", "--nics", "2"},
                kPing + now(R"("match": {"device": "node2/shadow0"}, "do": "device_remove")") + R"(
    list() { on $1 'echo $(ls /sys/class/infiniband) $(ibv_devinfo -l | tail -n +2)'; }
    list node1
    list node2
    inject '{"on": "time", "do": "device_add"}'
    list node2
    ping)") ==
      "shadow0 shadow1 shadow0 shadow1\nshadow1 shadow1\nshadow0 shadow1 shadow0 shadow1\n");
}

TEST_CASE("an address that goes and comes has another index") {
  CHECK(output_in({"--hosts", "2", "--profile", "roce-dual"}, kPing + R"sh(
    indexes() { echo $(on node2 ibv_devinfo -v | grep '::ffff:' | cut -d] -f1 | tr -dc '0-9\n'); }
    indexes
    )sh" + now(R"("match": {"host": "node2"}, "do": "address_remove")") +
                                                                  R"(
    indexes
    inject --remove it
    indexes
    ping)") == "3\n\n5\n");
}

TEST_CASE("a port flaps as often as it is told to") {
  const std::string trace = trace_with(
      R"("faults": [{"name": "flap", "on": "time", "period": "40ms", "times": 3, "do": "port_down", "for": "10ms"}])");
  const Result result =
      run_pair({"--trace", trace, "--stop-server", "--wait-for", "nothing"}, "ibv_asyncwatch", R"(
    downed=/sys/class/infiniband/shadow0/ports/1/counters/link_downed
    until [ $(cat $downed) -ge 3 ]; do sleep 0.01; done
    sleep 0.2
    test $(cat $downed) = 3)");
  INFO(result);
  CHECK(result.status == 0);
}

TEST_CASE("a port changes its speed, and gets it back") {
  CHECK(output_in({}, now(R"("do": "link_change", "speed": "QDR")") + R"(
    cat /sys/class/infiniband/shadow0/ports/1/rate
    inject --remove it
    cat /sys/class/infiniband/shadow0/ports/1/rate)") ==
        "40 Gb/sec (4X QDR)\n100 Gb/sec (4X EDR)\n");
}

TEST_CASE("a rule matches by the peer") {
  const auto status_with = [](const std::string& peer) {
    const std::string trace = trace_with(
        R"("hosts": 3, "faults": [{"on": "wr", "match": {"host": "node2", "port": 1, "peer": ")" +
        peer + R"("}, "nth": 3, "do": "fail", "status": "LOC_PROT_ERR", "optional": true}])");
    const std::string program = "ibv_rc_pingpong -n 5 -p {port}";
    return run_pair({"--trace", trace}, program, program + " {server}").status;
  };
  CHECK(status_with("node1") == 1);
  CHECK(status_with("node3") == 0);
}

TEST_SUITE_END();

}  // namespace
}  // namespace sv::test
