// What threads and processes share of a rule, while it fires and once it is disarmed.
#include <doctest/doctest.h>

#include <atomic>
#include <thread>

#include "armed.h"
#include "fixture/pair.h"
#include "fixture/peer_process.h"
#include "fixture/threads.h"

namespace sv::test {
namespace {

using namespace fixture;

// Arming a rule that is due at once waits for it.
void wait_for_the_device_thread() {
  const Armed rule(R"({"on": "time", "match": {"qp": 9999}, "do": "qp_error"})");
}

TEST_CASE("a time rule with no time has acted when it is armed, and never acts again") {
  const Pair pair;
  const Armed placeholder(R"({"on": "time", "at": "1000s", "do": "qp_error"})");
  {
    const Armed rule(R"({"on": "time", "do": "qp_error"})");
    CHECK(pair.local.qp.state() == IBV_QPS_ERR);
    pair.reconnect();
    // So that the next rule takes another slot.
    shadowverbs_disarm(placeholder.id());
  }
  wait_for_the_device_thread();
  CHECK(pair.local.qp.state() == IBV_QPS_RTS);
}

TEST_CASE("a rule can count QPs from its arming") {
  const Pair earlier;
  const Armed rule(R"({"on": "call", "do": "errno", "errno": "EIO",
                       "match": {"verb": "ibv_post_send", "qp": 1, "qp_since": "arming"}})");
  const Pair later;
  CHECK(earlier.local.qp.try_post(earlier.write(1)) == 0);
  CHECK(later.local.qp.try_post(later.write(1)) == EIO);
}

TEST_CASE("a rule that loses its match says to which, and with \"also\" it fires too") {
  const Pair pair;
  const std::string second = R"({"on": "call", "match": {"verb": "ibv_post_send"}, "nth": 1,
                                 "do": "qp_error")";
  const Armed first(R"({"name": "refusal", "on": "call", "match": {"verb": "ibv_post_send"},
                        "do": "errno", "errno": "EIO"})");
  const Armed beaten(second + "}");
  CHECK(pair.local.qp.try_post(pair.write(1)) == EIO);
  CHECK(shadowverbs_wait(beaten.id(), 0) == -1);
  CHECK(std::string(shadowverbs_error()).find("refusal") != std::string::npos);
  CHECK(pair.local.qp.state() == IBV_QPS_RTS);

  const Armed beside(second + R"(, "also": true})");
  CHECK(pair.local.qp.try_post(pair.write(1)) == EIO);
  CHECK(beside.fired() == 1);
  while (pair.local.qp.state() != IBV_QPS_ERR) std::this_thread::yield();
}

TEST_CASE("a rule can tell ibv_modify_qp's states apart, and takes a list of devices") {
  const Pair pair;
  const Armed rule(R"({"on": "call", "do": "delay", "for": "1us",
                       "match": {"verb": "ibv_modify_qp", "qp_state": "RTR", "device": ["shadow0", 0]}})");
  pair.reconnect();
  CHECK(rule.fired() == 2);
}

TEST_CASE("what a disarmed rule did is not put down to the next") {
  const Pair busy;
  std::jthread poster([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) busy.local.qp.try_post(busy.write(1));
  });
  int64_t strays = 0;
  for (int round = 0; round < 2000; ++round) {
    {
      const Armed firing(
          R"({"on": "call", "match": {"verb": "ibv_post_send"}, "do": "errno", "errno": "EIO"})");
    }
    const Armed idle(R"({"on": "wr", "match": {"opcode": "RDMA_READ"}, "do": "qp_error"})");
    std::this_thread::yield();
    strays += idle.fired();
  }
  CHECK(strays == 0);
}

TEST_CASE("a port that a rule takes down while it is being disarmed comes up") {
  const Pair pair;
  std::atomic<uint64_t> calls = 0;
  std::jthread caller([&](const std::stop_token& stop) {
    for (ibv_device_attr device{}; !stop.stop_requested(); ++calls) {
      ibv_query_device(pair.local.device.context(), &device);
    }
  });
  for (int round = 0; round < 300; ++round) {
    {
      const Armed rule(
          R"({"on": "call", "match": {"verb": "ibv_query_device"}, "do": "port_down"})");
      while (rule.fired() == 0) std::this_thread::yield();
    }
    for (const uint64_t then = calls; calls == then;) std::this_thread::yield();
    ibv_port_attr port{};
    REQUIRE(ibv_query_port(pair.local.device.context(), 1, &port) == 0);
    REQUIRE(port.state == IBV_PORT_ACTIVE);
  }
}

TEST_CASE("a firing that a whole run shares goes to one thread") {
  const Device device;
  for (int round = 0; round < 200; ++round) {
    const Armed rule(
        R"({"on": "call", "match": {"verb": "ibv_query_device"}, "per": "run", "after": 200,
                         "times": 1, "do": "errno", "errno": "EIO"})");
    in_parallel(2, [&](int) {
      ibv_device_attr limits{};
      for (int call = 0; call < 200; ++call) ibv_query_device(device.context(), &limits);
    });
    REQUIRE(rule.fired() == 1);
  }
}

TEST_CASE("a host_down rule keeps each process that has fired it cut off") {
  const Pair pair({.path = kImpatient});
  const Armed rule(R"({"on": "call", "match": {"verb": "ibv_query_device"}, "do": "host_down"})");
  const auto fire = [](const Device& device) {
    ibv_device_attr limits{};
    return ibv_query_device(device.context(), &limits) == 0;
  };
  REQUIRE(fire(pair.local.device));
  REQUIRE(PeerProcess([&](const Line&) { return fire(Device()); }).succeeds());
  REQUIRE(rule.fired() >= 2);
  pair.local.qp.post(pair.write(1));
  CHECK(pair.local.send_cq.take(1) == failed(1, IBV_WC_RETRY_EXC_ERR));
}

TEST_CASE("the senders to a UD QP share its counts, however many rules have come and gone") {
  const Pair first({.qp = {.type = IBV_QPT_UD}});
  const Endpoint second({.qp = {.type = IBV_QPT_UD}});
  second.qp.connect(0);
  first.remote.qp.receive(0, first.remote.buffer.whole());
  for (uint64_t round = 0; round < 8; ++round) {
    const Armed rule(R"({"on": "recv", "nth": 2, "do": "rnr"})");
    first.remote.qp.receive(round + 1, first.remote.buffer.whole());
    first.local.qp.post(first.send(1));
    second.qp.post(Wr::send(1, message(second.buffer, 1))
                       .to(second.ah.get(), first.remote.qp.number(), kQkey));
    REQUIRE(first.local.send_cq.take(1) == ok(1));
    REQUIRE(second.send_cq.take(1) == ok(1));
    REQUIRE(first.remote.recv_cq.take(1) == ok(round));
    CHECK(rule.fired() == 1);
  }
}

}  // namespace
}  // namespace sv::test
