// Which work completes, in what order, and when its slot in the queue is free again.
#include <random>

#include "conformance.h"

namespace sv::conformance {
namespace {

constexpr ibv_qp_type kTypes[] = {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD};

// Posts WRITEs with ids from 1 until the queue refuses, and says how many it took.
uint32_t fill_send_queue(const Pair& p, bool signaled) {
  const uint32_t limit = 2 * p.local.qp.capacity().max_send_wr;
  uint32_t taken = 0;
  while (taken < limit && p.local.qp.try_post(p.write(taken + 1).signaled(signaled)) == 0) ++taken;
  return taken;
}

TEST_CASE("F1: any mix of signaled and unsignaled sends keeps flowing") {
  constexpr uint32_t kDepth = 7;
  for (const ibv_qp_type type : kTypes) {
    CAPTURE(type);
    Pair p({.qp = {.type = type, .send_wr = kDepth}});
    // Every pattern of a full queue that ends in a signaled send; the ring wraps many times.
    for (uint32_t pattern = 1U << (kDepth - 1); pattern < 1U << kDepth; ++pattern) {
      CAPTURE(pattern);
      const uint64_t first = pattern * kDepth;
      Outcomes expected;
      p.remote.receive_slots(first, kDepth);
      for (uint32_t i = 0; i < kDepth; ++i) {
        const bool signaled = (pattern >> i & 1) != 0;
        p.local.qp.post(p.send(first + i).signaled(signaled));
        if (signaled) expected = expected + ok(first + i);
      }
      REQUIRE(p.remote.recv_cq.take(kDepth) == ok(first, kDepth));
      REQUIRE(p.local.send_cq.take(expected.list.size(), 1 + pattern % 3) == expected);
      p.expect_sent(first, kDepth);
    }
    CHECK(p.local.send_cq.stays_empty());
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE_FIXTURE(Pair, "F2: an unsignaled run yields one completion, with its last opcode") {
  remote.receive_slots(2);
  local.qp.post({write(1).unsignaled(), send(2).unsignaled(), read(3)});
  const ibv_wc first = local.send_cq.success();
  CHECK(first.wr_id == 3);
  CHECK(first.opcode == IBV_WC_RDMA_READ);
  CHECK(first.byte_len == kMessageBytes);

  remote.receive_slots(6);
  local.qp.post({read(4).unsignaled(), write(5).unsignaled(), send(6)});
  const ibv_wc second = local.send_cq.success();
  CHECK(second.wr_id == 6);
  CHECK(second.opcode == IBV_WC_SEND);
  CHECK(local.send_cq.stays_empty());
}

TEST_CASE("F3: two unsignaled WRITEs and a SEND need three slots a message") {
  constexpr uint32_t kMessages = 4;
  const auto post_messages = [](const Pair& p) {
    p.remote.receive_slots(0, kMessages);
    std::vector<Wr> list;
    for (uint64_t id = 0; id < kMessages; ++id) {
      list.insert(list.end(), {p.write(20).unsignaled(), p.write(21).unsignaled(), p.send(id)});
    }
    return p.local.qp.try_post(list);
  };

  const Pair enough({.qp = {.send_wr = 3 * kMessages, .recv_wr = kMessages}});
  CHECK(post_messages(enough).error == 0);
  CHECK(enough.local.send_cq.take(kMessages) == ok(0, kMessages));
  CHECK(enough.remote.recv_cq.take(kMessages) == ok(0, kMessages));

  const Pair cramped({.qp = {.send_wr = kMessages}});
  NEEDS(cramped.local.qp.capacity().max_send_wr < 3 * kMessages, "queues of the size asked for");
  const Posted posted = post_messages(cramped);
  CHECK(posted.error == ENOMEM);
  CHECK(posted.bad_index == cramped.local.qp.capacity().max_send_wr);
}

TEST_CASE("F3: an exactly sized receive queue that is refilled late meets RNR") {
  const Pair p({.qp = {.recv_wr = 2}, .path = {.rnr_retry = 1, .rnr_timer = 1}});
  p.remote.receive_slots(1, 2);
  p.local.qp.post({p.send(1), p.send(2)});
  CHECK(p.local.send_cq.take(2) == ok(1, 2));
  p.local.qp.post({p.write(3), p.send(4)});
  CHECK(p.local.send_cq.take(2) == ok(3) + failed(4, IBV_WC_RNR_RETRY_EXC_ERR));
}

TEST_CASE("sq_sig_all signals every WR") {
  const Pair p({.qp = {.signal_all = true}});
  p.local.qp.post({p.write(1).unsignaled(), p.read(2).unsignaled(), p.write(3)});
  CHECK(p.local.send_cq.take(3) == ok(1, 3));
}

TEST_CASE_FIXTURE(Pair, "all 64 bits of wr_id come back, repeated ids too") {
  for (const uint64_t id : {uint64_t{0}, ~uint64_t{0}, uint64_t{0x8000000100000002}}) {
    remote.qp.receive(id, {});
    remote.qp.receive(id, {});
    local.qp.post({Wr::send(id, {}), Wr::send(id, {})});
    CHECK(local.send_cq.take(2) == ok(id) + ok(id));
    CHECK(remote.recv_cq.take(2) == ok(id) + ok(id));
  }
}

TEST_CASE("completions keep their order while PSNs wrap") {
  // The WRs take 1, 3, 1, 4, 2 and 1 PSNs, so the wrap falls on and inside each in turn.
  for (uint32_t before_wrap = 0; before_wrap <= 12; ++before_wrap) {
    CAPTURE(before_wrap);
    Pair p({.path = {.psn = (0x1000000 - before_wrap) & 0xffffff, .mtu = IBV_MTU_256}});
    Buffer& near = p.local.buffer;
    Buffer& far = p.remote.buffer;
    p.remote.qp.receive(1, far.sge(0, 600));
    p.local.qp.post({Wr::write(1, {}, far.remote()), Wr::send(2, near.sge(0, 513)),
                     Wr::write(0, near.sge(1000, 256), far.remote(1000)).unsignaled(),
                     Wr::read(3, near.sge(2000, 1024), far.remote(2000)),
                     Wr::write(4, near.sge(4000, 257), far.remote(4000)),
                     Wr::read(5, {}, far.remote())});
    CHECK(p.local.send_cq.take(5, 2) == ok(1, 5));
    CHECK(p.remote.recv_cq.take(1) == ok(1));
    far.expect(0, near.bytes(0, 513));
    far.expect(1000, near.bytes(1000, 256));
    near.expect(2000, far.bytes(2000, 1024));
    far.expect(4000, near.bytes(4000, 257));
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE("an error just past the PSN wrap retires the work before it") {
  const Pair p({.path = {.psn = 0xfffffe}});
  p.local.qp.post({p.write(1), p.write(2), p.write(3), Wr::write(4, message(p.local.buffer, 4), {}),
                   p.write(5)});
  CHECK(p.local.send_cq.take(5) == ok(1, 3) + failed(4, IBV_WC_REM_ACCESS_ERR) + flushed(5));
}

TEST_CASE_FIXTURE(Pair, "unsignaled successes cost no poll budget") {
  local.send_cq.arm();
  std::vector<Wr> list(10, write(1).unsignaled());
  list.push_back(write(2));
  local.qp.post(list);
  REQUIRE(local.send_cq.fires());
  ibv_wc wc{};
  CHECK(ibv_poll_cq(local.send_cq.get(), 0, &wc) == 0);
  CHECK(ibv_poll_cq(local.send_cq.get(), 1, &wc) == 1);
  CHECK(wc.wr_id == 2);
}

TEST_CASE("U1: a queue of unsignaled WRs stays full, and the QP stays well") {
  const Pair p({.qp = {.send_wr = 5}});
  CHECK(fill_send_queue(p, false) == p.local.qp.capacity().max_send_wr);
  CHECK(p.local.send_cq.stays_empty());
  const Posted posted = p.local.qp.try_post(std::vector{p.write(99)});
  CHECK(posted.error == ENOMEM);
  CHECK(posted.bad_index == 0);
  CHECK(p.local.qp.state() == IBV_QPS_RTS);
}

TEST_CASE("a send slot is free only once its completion has been polled") {
  const Pair p({.qp = {.send_wr = 5}});
  p.local.send_cq.arm();
  REQUIRE(fill_send_queue(p, true) == p.local.qp.capacity().max_send_wr);
  REQUIRE(p.local.send_cq.fires());
  CHECK(p.local.qp.try_post(p.write(50)) == ENOMEM);

  CHECK(p.local.send_cq.take(1) == ok(1));
  CHECK(p.local.qp.try_post(p.write(50)) == 0);
  CHECK(p.local.qp.try_post(p.write(51)) == ENOMEM);
}

TEST_CASE("polling one completion frees the unsignaled slots before it") {
  for (const ibv_qp_type type : kTypes) {
    CAPTURE(type);
    const Pair p({.qp = {.type = type, .send_wr = 5, .recv_wr = 64}});
    const uint32_t depth = p.local.qp.capacity().max_send_wr;
    p.remote.receive_slots(0, 64);
    std::vector<Wr> list(depth, p.send(0).unsignaled());
    list[2] = p.send(1);
    p.local.qp.post(list);
    CHECK(p.local.send_cq.take(1) == ok(1));
    CHECK(p.local.qp.try_post(std::vector(4, p.send(2))).bad_index == 3);
  }
}

TEST_CASE("a list stops at its first bad WR; those before stand and the rest leave no trace") {
  Pair p({.qp = {.sges = 1, .inline_bytes = 16}});
  const ibv_qp_cap& capacity = p.local.qp.capacity();
  Sges too_many;
  too_many.list.assign(capacity.max_send_sge + 1, p.local.buffer.sge(0, 1));
  const Remote far = p.remote.buffer.remote(4000);
  const ibv_sge too_long = p.local.buffer.sge(0, capacity.max_inline_data + 1);
  const std::vector<Wr> bad_ones{Wr::write(99, too_many, far),
                                 Wr::write(99, too_long, far).with_flags(IBV_SEND_INLINE),
                                 Wr(99, static_cast<ibv_wr_opcode>(14), {})};
  for (size_t kind = 0; kind < bad_ones.size(); ++kind) {
    CAPTURE(kind);
    const Posted posted = p.local.qp.try_post({p.write(1), p.write(2), bad_ones[kind], p.write(3)});
    CHECK((posted.error == EINVAL || posted.error == ENOMEM));
    CHECK(posted.bad_index == 2);
    CHECK(p.local.send_cq.take(2) == ok(1, 2));
    p.local.qp.post(p.write(4));
    CHECK(p.local.send_cq.take(1) == ok(4));
  }
  p.expect_written(1, 2);
  p.expect_written(4);
  CHECK(p.memory_as_expected());
}

TEST_CASE("a list of receives stops where the queue is full, and those before stand") {
  const Pair p({.qp = {.recv_wr = 3}});
  const uint32_t depth = p.remote.qp.capacity().max_recv_wr;
  std::vector<ibv_recv_wr> list(depth + 2);
  for (size_t i = 0; i < list.size(); ++i) {
    list[i] = {.wr_id = i, .next = i + 1 < list.size() ? &list[i + 1] : nullptr};
  }
  ibv_recv_wr* bad = nullptr;
  CHECK(ibv_post_recv(p.remote.qp.get(), list.data(), &bad) == ENOMEM);
  CHECK(bad == &list[depth]);

  p.local.qp.post(Wr::send(0, {}));
  CHECK(p.remote.recv_cq.take(1) == ok(0));
  CHECK(p.remote.qp.try_receive(depth, {}) == 0);
  p.remote.qp.move_to(IBV_QPS_ERR);
  CHECK(p.remote.recv_cq.take(depth) == flushed(1, depth));
  CHECK(p.remote.recv_cq.stays_empty());
}

TEST_CASE_FIXTURE(Pair, "a receive with too many entries is refused and leaves no trace") {
  Sges too_many;
  too_many.list.assign(remote.qp.capacity().max_recv_sge + 1, remote.buffer.sge(0, 100));
  CHECK(remote.qp.try_receive(9, too_many) == EINVAL);
  remote.receive_slots(1);
  local.qp.post(send(1));
  CHECK(remote.recv_cq.take(1) == ok(1));
}

TEST_CASE("random work, signaling and budgets give each completion once and in order") {
  std::minstd_rand random(1);
  Pair p({.qp = {.send_wr = 13, .recv_wr = 13}, .path = {.psn = 0xffff00}});
  uint64_t id = 0;
  for (int round = 0; round < 100; ++round) {
    const uint64_t first = id;
    const uint64_t end = id + 1 + random() % 13;
    std::vector<Wr> list;
    Outcomes sends;
    Outcomes receives;
    for (; id < end; ++id) {
      const bool signaled = id + 1 == end || random() % 3 == 0;
      const auto kind = random() % 3;
      p.local.buffer.store(slot_offset(p.local.buffer, id), noise(kMessageBytes));
      list.push_back((kind == 0   ? p.send(id)
                      : kind == 1 ? p.write(id)
                                  : p.read(id))
                         .signaled(signaled));
      kind == 2 ? p.expect_read(id) : p.expect_written(id);
      if (signaled) sends = sends + ok(id);
      if (kind != 0) continue;
      p.remote.receive_slots(id);
      receives = receives + ok(id);
    }
    CAPTURE(first);
    p.local.qp.post(list);
    const int budget = 1 + static_cast<int>(random() % 5);
    REQUIRE(p.local.send_cq.take(sends.list.size(), budget) == sends);
    REQUIRE(p.remote.recv_cq.take(receives.list.size(), budget) == receives);
    REQUIRE(p.memory_as_expected());
  }
}

}  // namespace
}  // namespace sv::conformance
