// Rules, checks, reports and the search, against a peer that they do not control.
#include "lan.h"

namespace sv::test {
namespace {

TEST_SUITE_BEGIN("faults");

std::string trace_of(const std::string& rule) {
  return R"( --trace '{"version": 1, "time_scale": 0.02, "faults": [)" + rule + "]}' ";
}

TEST_CASE("a rule fails the peer's hundredth READ") {
  on_lan("serve" + trace_of(R"({"on": "packet", "match": {"direction": "in", "opcode": "RDMA_READ"},
                                "nth": 100, "do": "fail", "status": "REM_ACCESS_ERR"})") +
             "'wire_probe reads'; wired 2 -- wire_probe reads 192.0.2.1; wait $server",
         {"READ 100 failed"});
}

TEST_CASE("a rule on a WR gives its status, though the peer cannot be told to refuse") {
  on_lan("serve 'wire_probe reads'; wired 2" +
             trace_of(R"({"on": "wr", "nth": 7, "do": "fail", "status": "REM_ACCESS_ERR"})") +
             "-- wire_probe reads 192.0.2.1; wait $server",
         {"READ 7 failed"});
}

TEST_CASE("a connection is made though any one message is lost or repeated") {
  for (const auto& [message, direction] :
       {std::pair<std::string, std::string>{"req", "out"}, {"rep", "in"}, {"rtu", "out"}}) {
    for (const char* action : {"drop", "duplicate"}) {
      const std::string rule = R"({"on": "cm", "nth": 1, "match": {"message": ")" + message +
                               R"(", "direction": ")" + direction + R"("}, "do": ")" + action +
                               "\"}";
      on_lan("serve --time-scale 0.02 ucmatose; wired 2" + trace_of(rule) +
             "-- ucmatose -s 192.0.2.1; wait $server");
    }
  }
}

TEST_CASE("a rule rejects the peer's request") {
  on_lan(
      "serve" +
          trace_of(
              R"({"on": "cm", "match": {"message": "req", "direction": "in"}, "do": "reject", "reason": 3})") +
          "'rping -s'; ! wired 2 -- rping -c -a 192.0.2.1",
      {"RDMA_CM_EVENT_REJECTED, error 3"});
}

TEST_CASE("a port that is down stops the wire, and the explanation names the peer") {
  on_lan("serve 'wire_probe data'; ! wired 2" +
             trace_of(R"({"on": "wr", "nth": 3, "do": "port_down"})") +
             "-- wire_probe data 192.0.2.1",
         {"RETRY_EXC_ERR", "a port is down", "at 192.0.2.1, over the wire"});
}

TEST_CASE("correct programs pass --check on a strict device, and give reports") {
  on_lan(R"(serve --check --profile strict --report server.html 'ucmatose'
            wired 2 --check --profile strict --report client.json --timeline timeline.json -- ucmatose -s 192.0.2.1
            wait "$server"
            shadowverbs report client.json)",
         {"passed"});
}

TEST_CASE("explore searches one end") {
  on_lan(
      R"(serve --time-scale 0.05 'while true; do timeout 3 wire_probe reads; done' >/dev/null 2>&1
            status=0
            at 2 shadowverbs explore --wire eth0 --budget 10 --time-scale 0.05 -- sh -c 'sleep 0.1; exec wire_probe reads 192.0.2.1' || status=$?
            test $status -le 1)",
      {"runs"});
}

TEST_CASE("--pcap holds the real packets, MADs included") {
  SKIP_UNLESS(is_installed("tshark"), "tshark");
  on_lan(R"sh(for server_address in 192.0.2.1 2001:db8::1; do
              serve 'PROBE_LISTEN=:: wire_probe data'
              wired 2 --pcap wire.pcap -- wire_probe data $server_address
              wait "$server"
              dissect() { tshark -r wire.pcap --disable-protocol rpcordma "$@"; }
              test -z "$(dissect -Y '_ws.malformed || !infiniband')"
              dissect -Y infiniband.mad
            done)sh",
         {"192.0.2.2 → 192.0.2.1", "2001:db8::1 → 2001:db8::2", "ConnectRequest", "ConnectReply",
          "ReadyToUse"});
}

}  // namespace
}  // namespace sv::test
