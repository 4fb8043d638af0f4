// Errors, flushing within a poll's budget, and what RESET and destroy leave behind.
#include <deque>
#include <map>

#include "conformance.h"

namespace sv::conformance {
namespace {

Wr with_bad_rkey(const Pair& p, uint64_t id) {
  return Wr::write(id, message(p.local.buffer, id), {p.remote.buffer.address(), 0x7fffff01});
}

// Connected pairs of QPs, whose near ends share one CQ for both their queues.
struct Pool {
  explicit Pool(size_t count) : cq(device, 512), far_cq(device, 512), buffer(device.pd(), 8192) {
    for (size_t i = 0; i < count; ++i) {
      near.emplace_back(device, cq.get(), cq.get());
      far.emplace_back(device, far_cq.get(), far_cq.get());
      connect(near.back(), far.back());
    }
  }

  // Returns once a completion of `near[index]` is in the CQ, unpolled.
  void complete_one(size_t index, uint64_t id) const {
    cq.arm();
    near[index].post(Wr::write(id, {}, {}));
    REQUIRE(cq.fires());
  }

  Device device;
  Cq cq;
  Cq far_cq;
  Buffer buffer;
  std::deque<Qp> near;
  std::deque<Qp> far;
};

TEST_CASE("successes, then the failing WR, then flushes, whatever the poll budget") {
  for (const int budget : {1, 2, 3, 5, 16}) {
    CAPTURE(budget);
    Pair p;
    p.local.qp.post({p.write(1), p.write(2), p.write(3), with_bad_rkey(p, 4), p.write(5), p.read(6),
                     p.send(7), p.write(8)});
    const std::vector<ibv_wc> completions = p.local.send_cq.collect(8, budget);
    CHECK(outcomes_of(completions) == ok(1, 3) + failed(4, IBV_WC_REM_ACCESS_ERR) + flushed(5, 4));
    for (const ibv_wc& wc : completions) CHECK(wc.qp_num == p.local.qp.number());
    CHECK(p.local.send_cq.stays_empty());
    p.expect_written(1, 3);
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE_FIXTURE(Pair, "an unsignaled WR that fails or is flushed yields a completion") {
  local.qp.post({write(1).unsignaled(), with_bad_rkey(*this, 2).unsignaled(), write(3).unsignaled(),
                 write(4), write(5).unsignaled()});
  CHECK(local.send_cq.take(4) == failed(2, IBV_WC_REM_ACCESS_ERR) + flushed(3, 3));
  CHECK(local.send_cq.stays_empty());
}

TEST_CASE_FIXTURE(Pair, "a local error waits for the work before it") {
  local.qp.post({send(1), Wr::send(2, ibv_sge{local.buffer.address(), 8, 0x7fffff01}), write(3)});
  CHECK(local.send_cq.stays_empty());
  remote.receive_slots(1);
  CHECK(local.send_cq.take(3) == ok(1) + failed(2, IBV_WC_LOC_PROT_ERR) + flushed(3));
}

TEST_CASE_FIXTURE(Pair, "unsignaled WRs that ran, but that no completion covered, are flushed") {
  remote.receive_slots(1, 3);
  local.qp.post(send(1));
  CHECK(local.send_cq.take(1) == ok(1));
  local.qp.post({send(2).unsignaled(), send(3).unsignaled()});
  CHECK(remote.recv_cq.take(3) == ok(1, 3));
  local.qp.move_to(IBV_QPS_ERR);
  local.qp.post(send(4));
  CHECK(local.send_cq.take(3) == flushed(2, 3));
}

TEST_CASE_FIXTURE(Pair, "an RC error flushes both queues on both sides") {
  local.receive_slots(10, 3);
  remote.receive_slots(20, 2);
  local.qp.post({with_bad_rkey(*this, 1), send(2)});
  CHECK(local.send_cq.take(2) == failed(1, IBV_WC_REM_ACCESS_ERR) + flushed(2));
  CHECK(local.recv_cq.take(3) == flushed(10, 3));
  CHECK(remote.recv_cq.take(2) == flushed(20, 2));
  CHECK(memory_as_expected());
}

TEST_CASE_FIXTURE(Pair, "an error that the peer causes flushes the victim's waiting sends") {
  remote.qp.post({Wr::send(30, {}), Wr::send(31, {}).unsignaled()});
  local.qp.post(with_bad_rkey(*this, 1));
  CHECK(remote.send_cq.take(2) == flushed(30, 2));
}

TEST_CASE_FIXTURE(Pair, "U4: moving to ERR flushes all in order, then a marker posted in ERR") {
  local.receive_slots(10, 2);
  local.qp.post({send(1), write(2).unsignaled(), read(3)});
  local.qp.move_to(IBV_QPS_ERR);
  local.qp.post(send(4).unsignaled());
  local.receive_slots(12);
  CHECK(local.send_cq.take(4, 3) == flushed(1, 4));
  CHECK(local.recv_cq.take(3, 2) == flushed(10, 3));
  CHECK(memory_as_expected());
  CHECK(remote.qp.state() == IBV_QPS_RTS);
}

TEST_CASE("a drained QP flushes each later post, of any type") {
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}) {
    CAPTURE(type);
    const Pair p({.qp = {.type = type, .send_wr = 2, .recv_wr = 2}});
    p.remote.receive_slots(1);
    p.local.qp.move_to(IBV_QPS_ERR);
    p.local.qp.move_to(IBV_QPS_ERR);
    CHECK(p.local.send_cq.stays_empty());
    for (uint64_t id = 1; id <= 9; ++id) {
      p.local.qp.post(p.send(id));
      p.local.receive_slots(id);
      REQUIRE(p.local.send_cq.take(1) == flushed(id));
      REQUIRE(p.local.recv_cq.take(1) == flushed(id));
    }
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE("F4: the marker that drains a full queue needs a spare slot") {
  const Pair p({.qp = {.send_wr = 4}});
  const uint32_t depth = p.local.qp.capacity().max_send_wr;
  for (uint64_t id = 1; id <= depth; ++id) p.local.qp.post(p.send(id));
  p.local.qp.move_to(IBV_QPS_ERR);
  CHECK(p.local.qp.try_post(p.send(99)) == ENOMEM);
  CHECK(p.local.send_cq.take(1) == flushed(1));
  p.local.qp.post(p.send(depth + 1));
  CHECK(p.local.send_cq.take(depth) == flushed(2, depth));
}

TEST_CASE_FIXTURE(Pair, "completions that were made before ERR keep their status") {
  remote.receive_slots(1, 4);
  local.qp.post({send(1), send(2)});
  CHECK(local.send_cq.take(2) == ok(1, 2));
  remote.qp.move_to(IBV_QPS_ERR);
  CHECK(remote.recv_cq.take(4, 3) == ok(1, 2) + flushed(3, 2));
  expect_sent(1, 2);
  CHECK(memory_as_expected());
}

TEST_CASE("F1: many QPs on one CQ are flushed within each poll's budget, each queue in order") {
  constexpr size_t kQps = 6;
  constexpr uint64_t kEach = 5;
  for (const int budget : {1, 3, 7, 100}) {
    CAPTURE(budget);
    const Pool pool(kQps);
    for (size_t i = 0; i < kQps; ++i) {
      for (uint64_t n = 0; n < kEach; ++n) {
        pool.near[i].post(Wr::send(200 * i + n, {}).signaled(n % 2 == 0));
        pool.near[i].receive(200 * i + 100 + n, {});
      }
      if (i != 0) pool.near[i].move_to(IBV_QPS_ERR);
    }
    std::map<uint64_t, std::vector<ibv_wc>> by_queue;
    for (const ibv_wc& wc : pool.cq.collect((kQps - 1) * 2 * kEach, budget)) {
      CHECK(wc.qp_num == pool.near.at(wc.wr_id / 200).number());
      by_queue[wc.wr_id / 100].push_back(wc);
    }
    for (uint64_t queue = 2; queue < 2 * kQps; ++queue) {
      CHECK(outcomes_of(by_queue[queue]) == flushed(100 * queue, kEach));
    }
    CHECK(pool.cq.stays_empty());
  }
}

TEST_CASE("a healthy QP's completions get through while another's flushes are half done") {
  const Pool pool(2);
  for (uint64_t id = 10; id < 20; ++id) pool.near[0].receive(id, {});
  pool.near[0].move_to(IBV_QPS_ERR);
  CHECK(pool.cq.take(3) == flushed(10, 3));
  pool.complete_one(1, 1);

  std::vector<ibv_wc> rest = pool.cq.collect(8, 1);
  CHECK(std::erase_if(rest, [](const ibv_wc& wc) {
          return wc.wr_id == 1 && wc.status == IBV_WC_SUCCESS;
        }) == 1);
  CHECK(outcomes_of(rest) == flushed(13, 7));
}

TEST_CASE_FIXTURE(Pair, "RESET drops outstanding work without completions") {
  local.receive_slots(10, 3);
  local.qp.post({send(1), send(2)});
  reconnect({.psn = 77});
  CHECK(local.send_cq.stays_empty());
  CHECK(local.recv_cq.stays_empty());

  remote.receive_slots(3);
  local.qp.post(send(3));
  CHECK(local.send_cq.take(1) == ok(3));
  CHECK(remote.recv_cq.take(1) == ok(3));
  local.receive_slots(13);
  remote.qp.post(Wr::send(4, {}));
  CHECK(local.recv_cq.take(1) == ok(13));
  expect_sent(3);
  CHECK(memory_as_expected());
}

TEST_CASE("RESET gives back every slot of both queues") {
  const Pair p({.qp = {.send_wr = 3, .recv_wr = 3}});
  const ibv_qp_cap& capacity = p.local.qp.capacity();
  for (int round = 0; round < 3; ++round) {
    CHECK(p.local.qp.try_post(std::vector(capacity.max_send_wr, p.send(1))).error == 0);
    for (uint32_t i = 0; i < capacity.max_recv_wr; ++i) CHECK(p.local.qp.try_receive(i, {}) == 0);
    p.reconnect();
  }
}

TEST_CASE("RESET and destroy purge a QP's unpolled completions and keep the others' in order") {
  for (const bool destroy : {false, true}) {
    CAPTURE(destroy);
    Pool pool(3);
    pool.complete_one(0, 1);
    pool.complete_one(1, 91);
    pool.complete_one(2, 2);
    pool.near[1].receive(92, {});
    pool.far[1].post(Wr::send(0, {}));
    CHECK(pool.far_cq.take(1) == ok(0));
    pool.complete_one(0, 3);
    destroy ? pool.near[1].destroy() : pool.near[1].move_to(IBV_QPS_RESET);
    CHECK(pool.cq.take(3) == ok(1, 3));
    CHECK(pool.cq.stays_empty());
  }
}

TEST_CASE("RESET and destroy end a half-polled batch and a half-done flush") {
  for (const bool destroy : {false, true}) {
    CAPTURE(destroy);
    Pair p;
    p.local.receive_slots(10, 4);
    p.local.qp.post({p.write(1), p.write(2), p.write(3), with_bad_rkey(p, 4), p.write(5)});
    REQUIRE(p.local.qp.reaches(IBV_QPS_ERR));
    CHECK(p.local.send_cq.take(1) == ok(1));
    CHECK(p.local.recv_cq.take(2) == flushed(10, 2));
    destroy ? p.local.qp.destroy() : p.local.qp.move_to(IBV_QPS_RESET);
    CHECK(p.local.send_cq.stays_empty());
    CHECK(p.local.recv_cq.stays_empty());
  }
}

TEST_CASE("a new QP never gets the completions of a destroyed one") {
  Pool pool(0);
  for (uint64_t id = 0; id < 20; id += 2) {
    pool.near.clear();
    const Qp& qp = pool.near.emplace_back(pool.device, pool.cq.get(), pool.cq.get());
    qp.connect(qp.number());
    pool.complete_one(0, id);
    REQUIRE(pool.cq.take(1) == ok(id));
    pool.complete_one(0, id + 1);
  }
}

TEST_CASE_FIXTURE(Pair, "a QP works again after ERR and RESET, time after time") {
  for (uint64_t id = 0; id < 12; id += 3) {
    local.qp.post({write(id), with_bad_rkey(*this, id + 1), write(id + 2)});
    REQUIRE(local.send_cq.take(3) ==
            ok(id) + failed(id + 1, IBV_WC_REM_ACCESS_ERR) + flushed(id + 2));
    expect_written(id);
    REQUIRE(remote.qp.reaches(IBV_QPS_ERR));
    reconnect({.psn = static_cast<uint32_t>(1000 * id)});
  }
  CHECK(memory_as_expected());
}

}  // namespace
}  // namespace sv::conformance
