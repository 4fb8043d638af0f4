// Two runs on two machines.
#include "lan.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("transport");

TEST_CASE("the device has its interface's MTU and addresses") {
  on_lan("wired 1 -- ibv_devinfo -v",
         {"active_mtu:\t\t1024", "GID[  0]:\t\tfe80::", "GID[  1]:\t\t::ffff:192.0.2.1, RoCE v2",
          "GID[  2]:\t\t2001:db8::1, RoCE v2"},
         2, {"MTU=1500"});
}

TEST_CASE("every type of QP carries checked data, from each GID") {
  on_lan(R"(for program in rc uc ud srq; do for gid in 0 1 2; do
              command="ibv_${program}_pingpong -c -e -n 50 -g $gid"
              pair "$command" "$command 192.0.2.1"
            done; done
            pair 'ibv_xsrq_pingpong -e -g 1 -n 50' 'ibv_xsrq_pingpong -e -g 1 -n 50 192.0.2.1')");
}

TEST_CASE("every opcode carries checked data") {
  for (const std::string mtu : {"MTU=400", "MTU=1500", "MTU=9000"})
    on_lan("pair 'wire_probe data' 'wire_probe data 192.0.2.1'", {}, 2, {mtu});
  on_lan("pair 'PROBE_LISTEN=:: wire_probe data' 'wire_probe data 2001:db8::1'");
  on_lan(R"(for scenario in invalidate atomic-write; do
              pair "wire_probe $scenario" "wire_probe $scenario 192.0.2.1"
            done)");
}

TEST_CASE("RC bears packets that are lost, repeated and out of order, at either end") {
  on_lan(
      R"(rule() { echo "{\"on\": \"packet\", \"do\": \"$1\", \"probability\": 0.005, \"match\": {\"direction\": \"$2\"}}"; }
            trace="{\"version\": 1, \"time_scale\": 0.1, \"faults\": [$(rule drop in), $(rule drop out),
              $(rule duplicate in), $(rule duplicate out), $(rule reorder in), $(rule reorder out)]}"
            serve --trace "$trace" 'wire_probe data'
            wired 2 --trace "$trace" -- wire_probe data 192.0.2.1
            wait "$server")");
}

TEST_CASE("the connection manager's programs run") {
  on_lan(R"(pair 'rping -s -V -C 50' 'rping -c -V -C 50 -a 192.0.2.1'
            pair 'ucmatose -c 20' 'ucmatose -c 20 -s 192.0.2.1'
            pair udaddy 'udaddy -s 192.0.2.1')");
}

TEST_CASE("errors cross the wire") {
  on_lan(R"(for scenario in bad-key rnr reject; do
              pair "wire_probe $scenario" "wire_probe $scenario 192.0.2.1"
            done
            pair 'rping -s -C 1' 'wire_probe nobody 192.0.2.1 && rping -c -C 1 -a 192.0.2.1'
            pair 'wire_probe dead; test $? = 137' 'wire_probe dead 192.0.2.1')");
}

TEST_CASE("a machine that does not answer is named") {
  on_lan("! wired 2 --time-scale 0.002 -- rping -c -a 192.0.2.1",
         {"RDMA_CM_EVENT_UNREACHABLE", "192.0.2.1:7174", "UDP port 4791"});
  on_lan("! wired 2 -- rping -c -a 198.51.100.1", {"ADDR_ERROR", "cannot find a route on eth0"});
}

TEST_CASE("one-sided work completes while its target is stopped") {
  on_lan(R"(serve 'wire_probe stopped'
            wired 2 -- wire_probe stopped 192.0.2.1
            pkill -CONT -x wire_probe
            wait "$server")");
}

TEST_CASE("runs share a port, reach each other, and free it when the last ends") {
  on_lan(R"sh(serve 'rping -s -C 5 -p 1111'
            first=$server
            serve 'rping -s -C 5 -p 2222'
            wired 1 -- rping -c -V -C 5 -p 1111 -a 192.0.2.1
            wait "$first"
            wired 2 -- rping -c -V -C 5 -p 2222 -a 192.0.2.1
            wait "$server"
            test -z "$(at 1 ss -Hlun)$(find /run/shm1 -name fabric)")sh");
}

TEST_CASE("a run that is killed frees the port") {
  on_lan(R"(serve 'exec rping -s'
            pkill -KILL -x 'shadowverbs|rping'
            timeout 20 bash -c 'while at 1 ss -Hlun | grep -q 4791; do sleep 0.1; done')");
}

TEST_CASE("eight machines write to one") {
  on_lan(R"(for host in 2 3 4 5 6 7 8 9; do
              serve "ib_write_bw -F -x 1 -n 200 -u 18 -p 180$host" >/dev/null
              servers+=("$server")
            done
            for host in 2 3 4 5 6 7 8 9; do
              wired $host -- ib_write_bw -F -x 1 -n 200 -u 18 -p 180$host 192.0.2.1 &
              servers+=($!)
            done
            for each in "${servers[@]}"; do wait "$each"; done)",
         {}, 9);
}

}  // namespace
}  // namespace sv::test
