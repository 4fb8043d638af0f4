// A sender loses its processor at each moment of a post, and its peer answers meanwhile.
#include <doctest/doctest.h>

#include "fixture/pair.h"
#include "require.h"
#include "skip.h"
#include "steps/stepper.h"

namespace sv::stress {
namespace {

using namespace fixture;

constexpr uint64_t kRequest = 1;
constexpr uint64_t kReply = 2;

// Both of its queues complete on one CQ. Its first message takes it past what is done only once.
bool ask(const Line& line, uint32_t length) {
  const Device device;
  const Cq cq(device);
  const Buffer buffer(device.pd(), 1024);
  const Qp qp(device, cq.get(), cq.get());
  line.tell(qp.number());
  qp.connect(line.hear<uint32_t>());
  qp.receive(kReply, slot(buffer, kReply));
  Wr request = Wr::send(kRequest, buffer.sge(0, length));
  qp.post(request);
  cq.success();
  ibv_send_wr* bad = nullptr;
  run_marked(line, [&] { must(ibv_post_send(qp.get(), request.get(), &bad), "ibv_post_send"); });
  return cq.take(2) == ok(kRequest) + ok(kReply);
}

struct Exchange {
  explicit Exchange(uint32_t length)
      : client([length](const Line& line) { return ask(line, length); }) {
    server.qp.connect(client.line().hear<uint32_t>());
    server.receive_slots(0, 2);
    client.line().tell(server.qp.number());
    server.recv_cq.success();
  }

  PeerProcess client;
  Endpoint server;
};

TEST_CASE("a reply does not complete before the SEND that caused it" *
          doctest::test_suite("steps")) {
  SKIP_UNLESS(Stepper::is_possible(), "x86-64 and ptrace");
  for (const uint32_t length : {16, 100}) {
    const std::vector<Moment> moments = [&] {
      Exchange exchange(length);
      return Stepper(exchange.client).find_moments(is_soak());
    }();
    int answered_meanwhile = 0;
    for (const Moment& moment : moments) {
      CAPTURE(moment.step);
      Exchange exchange(length);
      Endpoint& server = exchange.server;
      Stepper(exchange.client).stop_at(moment);
      ibv_wc wc{};
      const bool has_come = ibv_poll_cq(server.recv_cq.get(), 1, &wc) == 1;
      if (!has_come) {
        exchange.client.resume();
        server.recv_cq.success();
      }
      server.qp.post(Wr::send(kReply, message(server.buffer, kReply)));
      server.send_cq.success();
      exchange.client.resume();
      answered_meanwhile += has_come ? 1 : 0;
      CHECK(exchange.client.succeeds());
    }
    CHECK(answered_meanwhile > 1);
  }
}

}  // namespace
}  // namespace sv::stress
