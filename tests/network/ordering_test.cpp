// The freedoms of ordering: what each reorders, and what it must leave in order.
#include "fixture/peer_process.h"
#include "inside.h"

namespace sv::test {
namespace {

using namespace fixture;

// Each word of the local buffer holds its own index, and the target's word holds 100.
struct Counting : Pair {
  explicit Counting(const Setup& setup = {}) : Pair(setup) {
    for (size_t index = 0; index < 32; ++index) local.buffer.store_word(8 * index, index);
    remote.buffer.store_word(0, 100);
    relaxed.store_word(0, 100);
  }

  ibv_sge word(size_t index) const { return local.buffer.sge(8 * index, 8); }
  uint64_t fetched(size_t index) const { return local.buffer.word(8 * index); }
  Wr get(uint64_t id) const { return Wr::read(id, word(id), remote.buffer.remote()); }
  Wr add(uint64_t id) const { return Wr::fetch_add(id, word(id), remote.buffer.remote(), 10); }
  Wr put(uint64_t id) const { return Wr::write(id, word(id), remote.buffer.remote()); }
  Wr put_relaxed(uint64_t id) const { return Wr::write(id, word(id), relaxed.remote()); }
  void run(const std::vector<Wr>& list) const {
    local.qp.post(list);
    REQUIRE(local.send_cq.take(list.size()) == ok(1, list.size()));
  }

  Buffer relaxed{remote.device.pd(), 4096, kAllAccess | IBV_ACCESS_RELAXED_ORDERING};
};

CASE_INSIDE("work with no fence overtakes a READ or an atomic", with_freedom("overtake_fetches"),
            {"RDMA_WRITE (wr_id 0x2) overtook RDMA_READ (wr_id 0x1)", "IBV_SEND_FENCE",
             "overtake_fetches"}) {
  for (const auto fetch : {&Counting::get, &Counting::add}) {
    for (const unsigned fence : {0U, unsigned{IBV_SEND_FENCE}}) {
      const Counting target;
      target.run({(target.*fetch)(1), target.put(2).with_flags(fence)});
      CHECK(target.fetched(1) == (fence != 0 ? 100 : 2));

      const Counting source;
      source.remote.receive_slots(1);
      source.run({(source.*fetch)(1), Wr::send(2, source.word(1)).with_flags(fence)});
      REQUIRE(source.remote.recv_cq.take(1) == ok(1));
      CHECK(source.remote.buffer.word(kSlotBytes) == (fence != 0 ? 100 : 1));
    }
  }
}

CASE_INSIDE("atomics keep their order, and nothing overtakes a WRITE", {"--profile", "strict"}) {
  const Counting ordered;
  ordered.run({ordered.put(1), ordered.add(2), ordered.add(3), ordered.get(4), ordered.get(5)});
  CHECK(std::vector{ordered.fetched(2), ordered.fetched(3), ordered.fetched(4),
                    ordered.fetched(5)} == std::vector<uint64_t>{1, 11, 21, 21});
  const Counting overtaken;
  overtaken.run({overtaken.get(1), overtaken.add(2)});
  CHECK(overtaken.fetched(1) == 110);
}

CASE_INSIDE("a READ that was overtaken completes before its overtaker fails",
            with_freedom("overtake_fetches")) {
  const Counting pair;
  pair.local.qp.post({pair.get(1), Wr::write(2, pair.word(2), {0, 0xbad00}), pair.get(3)});
  CHECK(pair.local.send_cq.take(3) == ok(1) + failed(2, IBV_WC_REM_ACCESS_ERR) + flushed(3));
  CHECK(pair.fetched(1) == 100);
}

CASE_INSIDE("READs in flight count against the target's depth", with_freedom("overtake_fetches"),
            {"max_dest_rd_atomic is 2"}) {
  const Counting pair({.path = {.dest_rd_atomic = 2}});
  pair.local.qp.post({pair.get(1), pair.get(2), pair.get(3)});
  CHECK(pair.local.send_cq.take(3) == ok(1, 2) + failed(3, IBV_WC_REM_INV_REQ_ERR));
}

CASE_INSIDE("WRITEs to a relaxed region land out of order, up to any other work",
            with_freedom("relaxed_ordering"), {"overtook", "IBV_ACCESS_RELAXED_ORDERING"}) {
  const Counting pair;
  pair.run({pair.put_relaxed(1), pair.put_relaxed(2)});
  CHECK(pair.relaxed.word(0) == 1);
  pair.run({pair.put(1), pair.put(2)});
  CHECK(pair.remote.buffer.word(0) == 2);
  pair.remote.receive_slots(1);
  for (const Wr& barrier : {pair.put(2), pair.send(2), pair.add(2), pair.get(2)}) {
    pair.run({pair.put_relaxed(1), barrier, pair.put_relaxed(3)});
    CHECK(pair.relaxed.word(0) == 3);
  }
}

// Both halves of the message go to the same place, so the one that stays is the one that came last.
CASE_INSIDE("the end of a message can land first", with_freedom("bytes_out_of_order"),
            {"landed before the rest", "custom"}) {
  const Counting pair;
  const size_t line = 64 - pair.remote.buffer.address() % 64;
  const ibv_sge place = pair.remote.buffer.sge(line, 64);
  pair.remote.qp.receive(1, {place, place});
  pair.run({Wr::send(1, pair.local.buffer.sge(0, 128))});
  CHECK(pair.remote.buffer.bytes(line, 64) == pair.local.buffer.bytes(0, 64));
  pair.run({Wr::write(1, pair.local.buffer.sge(0, 3000), pair.remote.buffer.remote(1))});
  CHECK(pair.remote.buffer.bytes(1, 3000) == pair.local.buffer.bytes(0, 3000));
}

CASE_INSIDE("a WRITE can complete before it lands, but a READ finds it there",
            with_freedom("early_completion"), {"completed before its bytes", "custom"}) {
  Counting pair;
  int early = 0;
  for (int round = 0; round < 100; ++round) {
    pair.local.buffer.store(1024, noise(3000));
    pair.run({pair.put(1),
              Wr::write(2, pair.local.buffer.sge(1024, 3000), pair.remote.buffer.remote())});
    early += pair.remote.buffer.bytes(0, 3000) != pair.local.buffer.bytes(1024, 3000) ? 1 : 0;
    pair.run({Wr::read(1, pair.local.buffer.sge(4096, 3000), pair.remote.buffer.remote())});
    REQUIRE(pair.local.buffer.bytes(4096, 3000) == pair.local.buffer.bytes(1024, 3000));
  }
  CHECK(early > 0);
  pair.local.qp.post(Wr::write(1, pair.word(1), {0, 0xbad00}));
  CHECK(pair.local.send_cq.take(1) == failed(1, IBV_WC_REM_ACCESS_ERR));
}

CASE_INSIDE("a WRITE that completed early lands though its sender is gone",
            with_freedom("early_completion")) {
  PeerProcess sender([](const Line& line) {
    Endpoint own;
    line.tell(own.qp.number());
    own.qp.connect(line.hear<uint32_t>());
    own.buffer.store_word(0, 7);
    own.qp.post(Wr::write(1, own.buffer.sge(0, 8), line.hear<Remote>()));
    own.send_cq.success();
    _exit(0);
    return false;
  });
  const Endpoint own;
  own.qp.connect(sender.line().hear<uint32_t>());
  sender.line().tell(own.qp.number());
  sender.line().tell(own.buffer.remote());
  REQUIRE(sender.succeeds());
  for (const Stopwatch watch; own.buffer.word(0) != 7;) REQUIRE(watch.within(kPatienceMs));
}

}  // namespace
}  // namespace sv::test
