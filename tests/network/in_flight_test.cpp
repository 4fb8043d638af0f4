// What becomes of packets on their way, and what is said of those that never arrive.
#include "fixture/peer_process.h"
#include "inside.h"

namespace sv::test {
namespace {

using namespace fixture;

const Setup kDatagrams{.qp = {.type = IBV_QPT_UD, .send_wr = 64}};

// A process that sends `count` datagrams to the QP that it is told of, sees them complete, and then
// calls `after`.
PeerProcess datagram_sender(uint64_t count, void (*after)(Endpoint&, const Line&)) {
  return PeerProcess([=](const Line& line) {
    Endpoint own(kDatagrams);
    own.qp.connect(0);
    const auto target = line.hear<uint32_t>();
    for (uint64_t id = 0; id < count; ++id) {
      own.buffer.store_word(slot_offset(own.buffer, id), id);
      own.qp.post(Wr::send(id, message(own.buffer, id)).to(own.ah.get(), target, kQkey));
    }
    if (own.send_cq.take(count) != ok(0, count)) return false;
    after(own, line);
    return true;
  });
}

void leave(Endpoint& /*own*/, const Line& /*line*/) {}

void stay(Endpoint& /*own*/, const Line& line) {
  line.signal();
  line.await();
}

void stay_without_qp(Endpoint& own, const Line& line) {
  own.qp.destroy();
  stay(own, line);
}

CASE_INSIDE("a delayed datagram arrives once, whatever becomes of its sender",
            with_fault(R"({"on": "packet", "do": "delay", "for": "100ms"})")) {
  for (const auto after : {leave, stay, stay_without_qp}) {
    PeerProcess sender = datagram_sender(3, after);
    const Endpoint own(kDatagrams);
    own.qp.connect(0);
    own.receive_slots(0, 6);
    sender.line().tell(own.qp.number());
    if (after != leave) sender.line().await();
    if (after == stay) sender.kill();
    REQUIRE(own.recv_cq.take(3) == ok(0, 3));
    for (uint64_t id = 0; id < 3; ++id)
      CHECK(own.buffer.word(slot_offset(own.buffer, id) + kGrhBytes) == id);
    CHECK(own.recv_cq.stays_empty());
  }
}

CASE_INSIDE("under strict, datagrams that find no receive are lost", {"--profile", "strict"},
            {"a message was lost"}) {
  PeerProcess sender = datagram_sender(40, leave);
  const Endpoint own(kDatagrams);
  own.qp.connect(0);
  own.receive_slots(0, 2);
  sender.line().tell(own.qp.number());
  REQUIRE(sender.succeeds());
  CHECK(own.recv_cq.take(2) == ok(0, 2));
  own.receive_slots(2);
  CHECK(own.recv_cq.stays_empty());
}

CASE_INSIDE("by default a datagram waits for a late receive, and --check says so", {"--check"},
            {"the allowance late_receive let it pass"}) {
  PeerProcess sender = datagram_sender(10, leave);
  const Endpoint own(kDatagrams);
  own.qp.connect(0);
  own.receive_slots(0);
  sender.line().tell(own.qp.number());
  for (uint64_t id = 0; id < 10; ++id) {
    REQUIRE(own.recv_cq.take(1) == ok(id));
    pause_for(kQuietMs);
    if (id != 9) own.receive_slots(id + 1);
  }
  CHECK(sender.succeeds());
}

void write_in_vain() {
  setenv("PMI_RANK", "3", 1);
  const Pair pair({.path = kImpatient});
  pair.local.qp.post(pair.write(1));
  CHECK(pair.local.send_cq.take(1) == failed(1, IBV_WC_RETRY_EXC_ERR));
}

CASE_INSIDE("a packet's loss names the device, the peer and the rule",
            with_fault(R"({"name": "sieve", "on": "packet", "do": "drop"})"),
            {"sieve\" dropped it", "from shadow0 port 1 to rank 3", "QP 2"}) {
  write_in_vain();
}

CASE_INSIDE("so does a loss to a partition",
            with_fault(R"({"name": "wall", "on": "wr", "nth": 1, "do": "partition"})"),
            {"cuts the path, by rule", "wall", "from shadow0 port 1 to rank 3"}) {
  write_in_vain();
}

}  // namespace
}  // namespace sv::test
