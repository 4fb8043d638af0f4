#include <csignal>

#include "programs.h"
#include "support/pair.h"
#include "tools/trace/json/node.h"

namespace sv::test {
namespace {

using tools::json::Node;

const Node& at(const Node& object, const char* key) {
  REQUIRE_MESSAGE(object.find(key) != nullptr, key);
  return object.find(key)->value;
}

TEST_CASE("status lists a live fabric, even while its process is stopped") {
  const std::string fabric = unique_fabric_name();
  const Process stalled(on_device(traffic({"stall"}), {"--fabric", fabric}));
  REQUIRE(stalled.wait_for_output("posted"));

  const Result table = run(shadowverbs({"status", "--fabric", fabric}));
  INFO(table);
  CHECK(table.printed("fabric " + fabric + ": 1 process, 2 QPs"));
  CHECK(table.printed("pd=1 mr=2 cq=2 qp=2"));
  CHECK(table.printed("1/8   3/8"));
  CHECK(table.printed("the peer to post a receive"));
  CHECK(table.printed("out_of_buffer="));

  const auto process_now = [&] {
    const Node root =
        tools::json::parse(run(shadowverbs({"status", "--fabric", fabric, "--json"})).out);
    return at(at(root, "fabrics").items.at(0), "processes").items.at(0);
  };
  const pid_t pid = std::stoi(at(process_now(), "pid").text);
  REQUIRE(kill(pid, SIGSTOP) == 0);
  const Node process = process_now();
  kill(pid, SIGKILL);
  CHECK(at(process, "program").text == "report_traffic");
  const std::vector<Node>& qps = at(process, "qps").items;
  REQUIRE(qps.size() == 2);
  CHECK(at(qps[0], "state").text == "RTS");
  CHECK(at(qps[0], "peer_qpn").text == at(qps[1], "qpn").text);
  CHECK(at(at(qps[0], "send"), "pending").text == "1");
  CHECK(at(at(qps[0], "receive"), "pending").text == "3");
}

TEST_CASE("status finds the fabric that it runs in, and names one that is missing") {
  const Result inside = run(on_device(shadowverbs({"status"})));
  CHECK(inside.printed(": 0 processes, 0 QPs"));
  CHECK(inside.printed("shadow0/1  ACTIVE"));

  const TempFolder store;
  const Launch alone{.environment = {"SHADOWVERBS_TMPDIR=" + store.path()}};
  CHECK(run(shadowverbs({"status"}), alone).out == "no fabric is in use\n");
  const Result missing = run(shadowverbs({"status", "--fabric", "lab"}), alone);
  CHECK(missing.status == 125);
  CHECK(missing.printed("unknown fabric \"lab\""));
}

}  // namespace
}  // namespace sv::test
