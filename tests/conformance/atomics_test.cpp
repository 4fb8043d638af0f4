// Fetch-and-add, compare-and-swap and atomic write, and the depth of READs and atomics.
#include <atomic>

#include "conformance.h"
#include "fixture/flawed_memory.h"
#include "fixture/threads.h"

namespace sv::conformance {
namespace {

constexpr ibv_wr_opcode kAtomics[] = {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP};

// Either kind, made so that it would change the word at the remote buffer's start.
Wr changing(const Pair& p, ibv_wr_opcode opcode, const Sges& old_value, Remote word) {
  return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD
             ? Wr::fetch_add(1, old_value, word, 1)
             : Wr::compare_swap(1, old_value, word, p.remote.buffer.word(0), 1);
}

TEST_CASE_FIXTURE(Pair, "fetch-and-add returns the old value, and carries through all 64 bits") {
  NEEDS(local.device.has_atomics(), "atomics");
  remote.buffer.store_word(8, 0xffffffff);
  uint64_t value = 0xffffffff;
  for (const uint64_t addend : {uint64_t{1}, uint64_t{0}, ~uint64_t{0}, uint64_t{1} << 63}) {
    local.qp.post(Wr::fetch_add(1, local.buffer.sge(16, 8), remote.buffer.remote(8), addend));
    const ibv_wc wc = local.send_cq.success();
    CHECK(wc.opcode == IBV_WC_FETCH_ADD);
    CHECK(wc.byte_len == 8);
    local.buffer.expect_word(16, value);
    remote.buffer.expect_word(8, value += addend);
    CHECK(memory_as_expected());
  }
  CHECK(remote.recv_cq.stays_empty());
}

TEST_CASE_FIXTURE(Pair, "compare-and-swap swaps only when all 64 bits match") {
  NEEDS(local.device.has_atomics(), "atomics");
  constexpr uint64_t kOld = 0x0123456789abcdef;
  const Remote last_word = remote.buffer.remote(8184);
  remote.buffer.store_word(8184, kOld);
  local.qp.post({Wr::compare_swap(1, local.buffer.sge(0, 8), last_word, kOld ^ 1ULL << 63, 5),
                 Wr::compare_swap(2, local.buffer.sge(8, 8), last_word, kOld, 6),
                 Wr::compare_swap(3, local.buffer.sge(17, 8), last_word, kOld, 7)});
  for (int i = 0; i < 3; ++i) CHECK(local.send_cq.success().opcode == IBV_WC_COMP_SWAP);
  local.buffer.expect_word(0, kOld);
  local.buffer.expect_word(8, kOld);
  local.buffer.expect_word(17, 6);
  remote.buffer.expect_word(8184, 6);
  CHECK(memory_as_expected());
}

TEST_CASE("an atomic on bad remote memory is REM_ACCESS_ERR") {
  NEEDS(Device().has_atomics(), "atomics");
  for (const Flaw flaw : kFlaws) {
    for (const ibv_wr_opcode opcode : kAtomics) {
      INFO(name_of(flaw));
      const Pair p;
      const FlawedMemory target(p.remote.device, flaw, 8, IBV_ACCESS_REMOTE_ATOMIC, 8);
      p.local.qp.post(changing(p, opcode, p.local.buffer.sge(0, 8), target.remote()));
      CHECK(p.local.send_cq.take(1) == failed(1, IBV_WC_REM_ACCESS_ERR));
      CHECK(p.remote.qp.reaches(IBV_QPS_ERR));
      CHECK(target.untouched());
      CHECK(p.memory_as_expected());
    }
  }
}

TEST_CASE_FIXTURE(Pair, "an atomic on a word that ends one byte past its region is refused") {
  NEEDS(local.device.has_atomics(), "atomics");
  const Buffer target(remote.device.pd(), 15);
  local.qp.post(Wr::fetch_add(1, local.buffer.sge(0, 8), target.remote(8), 1));
  CHECK(local.send_cq.take(1) == failed(1, IBV_WC_REM_ACCESS_ERR));
  CHECK(target.as_expected());
}

TEST_CASE("an atomic with bad local memory is LOC_PROT_ERR, but has been executed") {
  NEEDS(Device().has_atomics(), "atomics");
  for (const Flaw flaw : kFlaws) {
    INFO(name_of(flaw));
    Pair p;
    const FlawedMemory into(p.local.device, flaw, 8, IBV_ACCESS_LOCAL_WRITE);
    p.remote.buffer.store_word(0, 10);
    p.local.qp.post(Wr::fetch_add(1, into.sge(), p.remote.buffer.remote(), 5));
    CHECK(p.local.send_cq.take(1) == failed(1, IBV_WC_LOC_PROT_ERR));
    CHECK(p.remote.qp.state() == IBV_QPS_RTS);
    p.remote.buffer.expect_word(0, 15);
    CHECK(p.memory_as_expected());
    CHECK(into.untouched());
  }
}

TEST_CASE("a misaligned atomic is REM_INV_REQ_ERR, with QP_REQ_ERR at the responder") {
  NEEDS(Device().has_atomics(), "atomics");
  for (const ibv_wr_opcode opcode : kAtomics) {
    const Pair p;
    p.local.qp.post(changing(p, opcode, p.local.buffer.sge(0, 8), p.remote.buffer.remote(4)));
    CHECK(p.local.send_cq.take(1) == failed(1, IBV_WC_REM_INV_REQ_ERR));
    CHECK(p.remote.device.raises(IBV_EVENT_QP_REQ_ERR, p.remote.qp.get()));
    CHECK(p.remote.qp.state() == IBV_QPS_ERR);
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE("an atomic that qp_access_flags lacks is REM_INV_REQ_ERR") {
  NEEDS(Device().has_atomics(), "atomics");
  for (const ibv_wr_opcode opcode : kAtomics) {
    const Pair p({.path = {.access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE}});
    p.local.qp.post(changing(p, opcode, p.local.buffer.sge(0, 8), p.remote.buffer.remote()));
    CHECK(p.local.send_cq.take(1) == failed(1, IBV_WC_REM_INV_REQ_ERR));
    CHECK(p.remote.qp.reaches(IBV_QPS_ERR));
    CHECK(p.memory_as_expected());
  }
}

TEST_CASE_FIXTURE(Pair, "an atomic with less than 8 local bytes fails and overruns nothing") {
  NEEDS(local.device.has_atomics(), "atomics");
  const int error =
      local.qp.try_post(Wr::fetch_add(1, local.buffer.sge(0, 7), remote.buffer.remote(), 0));
  if (error == 0) {
    CHECK(local.send_cq.take(1) == failed(1, IBV_WC_LOC_LEN_ERR));
  } else {
    CHECK(error == EINVAL);
  }
  CHECK(memory_as_expected());
}

TEST_CASE("a repeated atomic is answered from memory, not executed again") {
  NEEDS(Device().has_atomics(), "atomics");
  Pair p;
  p.remote.buffer.store_word(0, 10);
  for (const size_t offset : {0, 8}) {
    p.local.qp.post(Wr::fetch_add(1, p.local.buffer.sge(offset, 8), p.remote.buffer.remote(), 5));
    CHECK(p.local.send_cq.take(1) == ok(1));
    p.local.buffer.expect_word(offset, 10);
    // Starting again from the first PSN makes the next request a duplicate.
    p.local.qp.move_to(IBV_QPS_RESET);
    p.local.qp.connect(p.remote.qp.number());
  }
  p.remote.buffer.expect_word(0, 15);
  CHECK(p.memory_as_expected());
}

TEST_CASE("READs and atomics beyond max_rd_atomic wait their turn") {
  NEEDS(Device().has_atomics(), "atomics");
  Pair p({.path = {.rd_atomic = 1, .dest_rd_atomic = 1}});
  p.remote.buffer.store_word(0, 0);
  std::vector<Wr> list;
  for (uint64_t n = 0; n < 8; ++n) {
    list.push_back(
        Wr::fetch_add(2 * n + 1, p.local.buffer.sge(8 * n, 8), p.remote.buffer.remote(), 1));
    list.push_back(p.read(2 * n + 2));
    p.local.buffer.expect_word(8 * n, n);
    p.expect_read(2 * n + 2);
  }
  p.local.qp.post(list);
  CHECK(p.local.send_cq.take(16) == ok(1, 16));
  p.remote.buffer.expect_word(0, 8);
  CHECK(p.memory_as_expected());
}

TEST_CASE("with max_dest_rd_atomic 0 a READ is REM_INV_REQ_ERR") {
  Pair p({.path = {.dest_rd_atomic = 0}});
  p.local.qp.post({p.write(1), p.read(2)});
  CHECK(p.local.send_cq.take(2) == ok(1) + failed(2, IBV_WC_REM_INV_REQ_ERR));
  p.expect_written(1);
  CHECK(p.memory_as_expected());
}

TEST_CASE("with max_rd_atomic 0 a READ is never sent") {
  const Pair p({.path = {.rd_atomic = 0}});
  const int error = p.local.qp.try_post(p.read(1));
  pause_for(kQuietMs);
  p.local.qp.move_to(IBV_QPS_ERR);
  if (error == 0) CHECK(p.local.send_cq.collect(1).at(0).status != IBV_WC_SUCCESS);
  CHECK(p.memory_as_expected());
}

TEST_CASE("compare-and-swap from several threads has one winner for each value") {
  constexpr uint64_t kSteps = 100;
  NEEDS(Device().has_atomics(), "atomics");
  Endpoint target;
  target.buffer.store_word(0, 0);
  std::atomic<uint64_t> wins{0};
  in_parallel(4, [&](int) {
    const Endpoint self;
    const Qp responder(target.device, target.send_cq.get(), target.recv_cq.get());
    connect(self.qp, responder);
    for (uint64_t n = 0; n < kSteps; ++n) {
      self.qp.post(Wr::compare_swap(1, self.buffer.sge(0, 8), target.buffer.remote(), n, n + 1));
      self.send_cq.success();
      if (self.buffer.word(0) == n) ++wins;
    }
  });
  CHECK(wins == kSteps);
  target.buffer.expect_word(0, kSteps);
  CHECK(target.buffer.as_expected());
}

}  // namespace
}  // namespace sv::conformance
